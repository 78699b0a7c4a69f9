#pragma once

#include "tensor/ops.h"

namespace kiln::graph {

/// sin(2π · step / period + quarters · π / 2), within a period of step 0 and for 0 to 2 quarters. The angle is folded
/// in integers to within π / 2 of 0, so zeros and ones come out exact.
Expr sine_of_step(Type type, const Expr& step, const Expr& period, const Expr& quarters);

/// Angles are counted in 32 bits.
constexpr int64_t kLongestFourier = 1 << 27;

/// The sums of a discrete Fourier transform along one axis, without a scale.
struct Fourier {
  int axis = 0;
  /// No less than the axis, which counts as padded with zeros.
  Expr length;
  /// How many of the first results are wanted.
  Expr outputs;
  bool inverse = false;
  /// 1 for only their real parts.
  int parts = 2;
};

/// `x` ends in an axis of one real or two complex parts. Takes O(n log n) at any length.
Tensor fourier(DType dtype, const Tensor& x, const Fourier& transform);

}  // namespace kiln::graph
