#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/dtype.h"

// Text is built by appending, since iostreams and std::format would add about 200 kB to the browser build.
// A type becomes printable by an overload of append_text in its own namespace.
namespace kiln {

inline void append_text(std::string& text, std::string_view part) { text += part; }
inline void append_text(std::string& text, char part) { text += part; }
inline void append_text(std::string& text, DType dtype) { text += name_of(dtype); }
void append_text(std::string& text, double number);

/// With control characters escaped, so that a name from a model cannot start a line of its own.
std::string one_line(std::string_view name);

template <std::integral T>
void append_text(std::string& text, T number) {
  text += std::to_string(number);
}

template <class Range>
std::string join(const Range& parts, std::string_view separator);

template <class T>
void append_text(std::string& text, const std::vector<T>& list) {
  text += '[' + join(list, ",") + ']';
}

/// So that literals of all lengths share one instance of a template.
template <class T>
using TextPart = std::conditional_t<std::is_array_v<T>, const char*, const T&>;

template <class... Parts>
std::string text_of_parts(Parts... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

template <class... Parts>
[[gnu::always_inline]] inline std::string cat(const Parts&... parts) {
  return text_of_parts<TextPart<Parts>...>(parts...);
}

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& part : parts) {
    text += before;
    append_text(text, part);
    before = separator;
  }
  return text;
}

}  // namespace kiln
