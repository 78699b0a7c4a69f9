#include "base/text.h"
#include "kiln/report.h"

// Written by hand, since a JSON library would not earn its bytes in the browser build.
namespace kiln {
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

std::string json(std::string_view text) {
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

std::string json(int64_t number) { return cat(number); }
std::string json(DType dtype) { return json(name_of(dtype)); }
std::string json(const AdapterInfo& adapter);
std::string json(const Dimension& dimension);
std::string json(const ValueInfo& value);
std::string json(const Report::Note& note);
std::string json(const Report::Kernel& kernel);

template <class T>
std::string json(const std::vector<T>& list) {
  std::vector<std::string> items;
  items.reserve(list.size());
  for (const T& item : list) items.push_back(json(item));
  return cat(items);
}

template <class T>
std::string json(const std::optional<T>& value) {
  return value ? json(*value) : "null";
}

std::string object(std::initializer_list<std::pair<std::string_view, std::string>> members) {
  std::vector<std::string> items;
  for (const auto& [key, value] : members) items.push_back(cat(json(key), ':', value));
  return cat('{', join(items, ","), '}');
}

std::string json(const AdapterInfo& adapter) {
  return object({{"name", json(adapter.name)},
                 {"software", adapter.software ? "true" : "false"},
                 {"max_binding_bytes", json(adapter.max_binding_bytes)}});
}

std::string json(const Dimension& dimension) {
  return object({{"size", json(dimension.size)}, {"name", json(dimension.name)}});
}

std::string json(const ValueInfo& value) {
  return object({{"name", json(value.name)}, {"dtype", json(value.dtype)}, {"shape", json(value.shape)}});
}

std::string json(const Report::Note& note) {
  return object({{"node", json(note.node)}, {"reason", json(note.reason)}});
}

std::string json(const Report::Kernel& kernel) {
  return object({{"kind", json(kernel.kind)},
                 {"nodes", json(kernel.nodes)},
                 {"pipeline", json(kernel.pipeline)},
                 {"workgroups", json(kernel.workgroups)},
                 {"bytes", json(kernel.bytes)},
                 {"flops", json(kernel.flops)},
                 {"wgsl", json(kernel.wgsl)}});
}

}  // namespace

std::string to_json(const Report& report) {
  const Report::Memory& memory = report.memory;
  return object({{"backend", json(report.backend)},
                 {"adapter", json(report.adapter)},
                 {"inputs", json(report.inputs)},
                 {"outputs", json(report.outputs)},
                 {"host_nodes", json(report.host_nodes)},
                 {"read_backs", json(report.read_backs)},
                 {"refusals", json(report.refusals)},
                 {"kernels", json(report.kernels)},
                 {"pipelines", json(report.pipelines)},
                 {"compilations", json(report.compilations)},
                 {"memory", object({{"weights", json(memory.weights)},
                                    {"activations", json(memory.activations)},
                                    {"held", json(memory.held)},
                                    {"peak", json(memory.peak)}})},
                 {"plan", json(report.plan)}});
}

}  // namespace kiln
