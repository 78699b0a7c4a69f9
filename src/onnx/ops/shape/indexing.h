#pragma once

#include "onnx/ops/support.h"

namespace kiln::onnx::ops {

Shape gathered_shape(const Tensor& x, const Tensor& indices, int axis);
/// The clamped index into `x` for an index of that shape.
Index gathered_index(const Tensor& x, const Tensor& indices, int axis, const Index& at);

/// ONNX's Gather, with the indices checked and clamped.
Tensor gather(const Node& node, const Tensor& x, const Tensor& indices, int axis);

}  // namespace kiln::onnx::ops
