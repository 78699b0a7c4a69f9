#include "base/text.h"

#include <array>
#include <cstdio>

namespace kiln {

void append_text(std::string& text, double number) {
  std::array<char, 32> digits{};
  const int length = std::snprintf(digits.data(), digits.size(), "%.9g", number);
  text.append(digits.data(), static_cast<size_t>(length));
}

std::string one_line(std::string_view name) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string text;
  for (const char letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    text += code < ' ' || code == 0x7f ? cat("\\x", kHex[code / 16], kHex[code % 16]) : cat(letter);
  }
  return text;
}

}  // namespace kiln
