#pragma once

#include "onnx/operators/support.h"

namespace kiln::onnx::ops {

/// ONNX's Gather, with the indices checked and clamped.
Tensor gather(const Node& node, const Tensor& x, const Tensor& indices, int axis);

}  // namespace kiln::onnx::ops
