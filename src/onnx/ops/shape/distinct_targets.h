#pragma once

#include "onnx/ops/support.h"

namespace kiln::onnx::ops {

/// Whether it is proven that no two updates that may differ go to one place of a tensor of that `shape`. `target` is in
/// the Vars of the updates' axes. The proof may add guards.
bool is_order_immaterial(const Tensor& updates, const Index& target, const Shape& shape);

}  // namespace kiln::onnx::ops
