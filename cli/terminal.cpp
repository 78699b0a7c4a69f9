#include "terminal.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <locale>

namespace kiln::cli {
namespace {

/// The length of the UTF-8 character that `text` starts with, or 0 if it is malformed or no printable one.
size_t printable_length(std::string_view text) {
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* rest = bytes;
  std::mbstate_t state{};
  char32_t code = 0;
  char32_t* decoded = &code;
  utf8.in(state, bytes, bytes + text.size(), rest, &code, &code + 1, decoded);
  const bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
  const bool reorders_text = code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
                             (code >= 0x2066 && code <= 0x2069);
  return is_control || reorders_text ? 0 : rest - bytes;
}

void write_line(std::FILE* stream, std::string_view line) {
  std::fprintf(stream, "%s\n", escaped(line).c_str());
  std::fflush(stream);
}

}  // namespace

std::string format(const char* pattern, ...) {
  std::va_list arguments;
  va_start(arguments, pattern);
  std::string text(static_cast<size_t>(std::vsnprintf(nullptr, 0, pattern, arguments)), '\0');
  va_end(arguments);
  va_start(arguments, pattern);
  std::vsnprintf(text.data(), text.size() + 1, pattern, arguments);
  va_end(arguments);
  return text;
}

std::string escaped(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result += length == 0 ? format("\\x%02x", static_cast<unsigned char>(text.front())) : text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

void print(std::string_view line) { write_line(stdout, line); }

void print(const Lines& lines) {
  for (const std::string& line : lines) print(line);
}

void print_lines(std::string_view text) {
  do {
    const size_t end = std::min(text.find('\n'), text.size());
    print(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  } while (!text.empty());
}

void print_error(std::string_view message) { write_line(stderr, "kiln: " + std::string(message)); }

std::string type_text(const Tensor& tensor) { return std::string(name_of(tensor.dtype())) + list_text(tensor.shape()); }

std::string list_text(const std::vector<int64_t>& numbers) {
  std::string text;
  for (const int64_t number : numbers) text += (text.empty() ? "" : ",") + std::to_string(number);
  return '[' + text + ']';
}

std::string joined(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

std::string first_few(std::vector<std::string> parts) {
  constexpr size_t kListed = 3;
  if (parts.size() <= kListed) return joined(parts);
  const std::string rest = format(" and %zu more", parts.size() - kListed);
  parts.resize(kListed);
  return joined(parts) + rest;
}

std::string backend_line(const Report& report) {
  const std::optional<AdapterInfo>& adapter = report.adapter;
  if (report.backend == "cpu")
    return format("back end: cpu, on %d thread%s", report.threads, report.threads == 1 ? "" : "s");
  if (!adapter) return "back end: reference, on the host";
  return "adapter: " + adapter->name + (adapter->software ? ", a software adapter: no GPU is in use" : "");
}

std::string size_text(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e3) return format("%.0f B", size);
  return size < 1e6 ? format("%.1f kB", size / 1e3) : format("%.1f MB", size / 1e6);
}

std::string memory_line(const Report::Memory& memory) {
  return "GPU memory: weights " + size_text(memory.weights) + "; activations " + size_text(memory.activations) + " (" +
         size_text(memory.live) + " alive at once); spare cache " + size_text(memory.spare_cache) + "; staging " +
         size_text(memory.staging) + "; held " + size_text(memory.held) + "; peak " + size_text(memory.peak);
}

}  // namespace kiln::cli
