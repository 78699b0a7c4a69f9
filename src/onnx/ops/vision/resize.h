#pragma once

#include "onnx/ops/support.h"

namespace kiln::onnx::ops {

/// Resizes one axis as Pillow's bilinear filter does: in shrinking, every element counts. Integers become float32.
Tensor smoothly_resized(const Tensor& x, int axis, const Expr& size);

}  // namespace kiln::onnx::ops
