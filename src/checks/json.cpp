#include "checks/json.h"

#include <cmath>
#include <locale>

namespace kiln::checks {
namespace {

/// How much of `text` can go into JSON before a byte that is no UTF-8.
#ifdef __EMSCRIPTEN__
size_t valid_length(std::string_view text) { return text.size(); }  // the page's TextDecoder replaces such bytes
#else
size_t valid_length(std::string_view text) {
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  std::mbstate_t state{};
  return utf8.length(state, bytes, bytes + text.size(), text.size());
}
#endif

std::string quoted(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result = "\"";
  for (;;) {
    const size_t valid = valid_length(text);
    for (const unsigned char byte : text.substr(0, valid)) {
      if (byte < ' ' || byte == 0x7f) {
        result += cat("\\u00", kHex[byte / 16], kHex[byte % 16]);
        continue;
      }
      if (byte == '"' || byte == '\\') result += '\\';
      result += static_cast<char>(byte);
    }
    if (valid == text.size()) return result + '"';
    result += "\\ufffd";
    text.remove_prefix(valid + 1);
  }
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

}  // namespace kiln::checks
