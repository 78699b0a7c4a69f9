#include "base/text.h"

#include <array>
#include <cstdio>

namespace kiln {

void append_text(std::string& text, double number) {
  std::array<char, 32> digits{};
  const int length = std::snprintf(digits.data(), digits.size(), "%.9g", number);
  text.append(digits.data(), static_cast<size_t>(length));
}

}  // namespace kiln
