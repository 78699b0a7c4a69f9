#pragma once

#include <cstdint>

namespace kiln {

constexpr int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

}  // namespace kiln
