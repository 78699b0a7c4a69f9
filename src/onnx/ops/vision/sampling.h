#pragma once

#include "onnx/ops/support.h"

// Interpolation between elements, one axis at a time.
namespace kiln::onnx::ops {

/// A real position as an Index and a fraction in [0, 1).
struct Position {
  Expr whole;
  Expr fraction;
};

struct Tap {
  Expr index;
  Expr weight = 1;
  Expr valid = true;  // an invalid tap reads as zero
};

using Taps = std::vector<Tap>;

Position split_position(const Expr& position);

Taps exactly(const Expr& index);
Taps linear_taps(const Position& position);
/// Keys' cubic convolution with the coefficient `a`.
Taps cubic_taps(const Position& position, double a);
Expr cubic_weight(const Expr& distance, double a);

/// Taps past an edge read the edge.
Taps edge_padded(Taps taps, const Expr& size);
Taps zero_padded(Taps taps, const Expr& size);

/// The weighted sum over every combination of taps, given for each axis of `x`. Integers are summed as float32.
Expr interpolate(const Tensor& x, const std::vector<Taps>& axes);

}  // namespace kiln::onnx::ops
