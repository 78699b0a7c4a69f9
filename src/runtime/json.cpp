#include "runtime/json.h"

#include <cmath>

namespace kiln::runtime {
namespace {

/// The length of the well-formed UTF-8 character that `text` starts with, or 0.
size_t character_length(std::string_view text) {
  const auto byte = [&](size_t i) -> unsigned { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + static_cast<size_t>(lead >= 0xe0) + static_cast<size_t>(lead >= 0xf0);
  unsigned code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

std::string quoted(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result = "\"";
  while (!text.empty()) {
    const size_t length = character_length(text);
    const char first = text.front();
    if (length == 0) {
      result += "\\ufffd";
    } else if (first == '"' || first == '\\') {
      result += cat('\\', first);
    } else if (length == 1 && (first < ' ' || first == 0x7f)) {
      result += cat("\\u00", kHex[first / 16], kHex[first % 16]);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result + '"';
}

}  // namespace

Json::Json(std::string_view string) : text(quoted(string)) {}

Json::Json(double number) : text(std::isfinite(number) ? cat(number) : "null") {}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json json;
  json.text = "{";
  for (const auto& [key, value] : members)
    json.text += cat(json.text.size() > 1 ? "," : "", quoted(key), ':', value.text);
  json.text += '}';
  return json;
}

}  // namespace kiln::runtime
