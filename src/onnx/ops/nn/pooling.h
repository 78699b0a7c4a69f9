#pragma once

#include "onnx/ops/support.h"

namespace kiln::onnx::ops {

/// The means of the windows that the node's attributes describe.
Tensor pooled_means(const Node& node, const Tensor& x);

}  // namespace kiln::onnx::ops
