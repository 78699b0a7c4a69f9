#pragma once

#include "support/sessions.h"

// y = x w for any number of rows, in small integers, so that every plan must give the same exact result.
namespace kiln::testing::dynamic_product {

constexpr int64_t kDepth = 128;
constexpr int64_t kColumns = 128;

inline Floats small_integers(int64_t count, int period) {
  Floats values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % period) - 2;
  return values;
}

inline Fields graph() {
  return float_input("x", {"n", std::to_string(kDepth)}) +
         weight("w", DType::Float32, {kDepth, kColumns}, small_integers(kDepth * kColumns, 7)) +
         node("MatMul", {"x", "w"}, {"y"}) + output("y");
}

inline Tensor input(int64_t rows) { return floats({rows, kDepth}, small_integers(rows * kDepth, 5)); }

inline Doubles expected(int64_t rows) {
  // The rows repeat after five.
  static const Doubles first = [] {
    const Floats x = small_integers(5 * kDepth, 5);
    const Floats w = small_integers(kDepth * kColumns, 7);
    Doubles y(5 * kColumns);
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      for (int64_t k = 0; k < kDepth; ++k) y[i] += x[i / kColumns * kDepth + k] * w[k * kColumns + i % kColumns];
    }
    return y;
  }();
  Doubles y(rows * kColumns);
  for (size_t i = 0; i < y.size(); ++i) y[i] = first[i % first.size()];
  return y;
}

}  // namespace kiln::testing::dynamic_product
