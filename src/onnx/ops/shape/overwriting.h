#pragma once

#include "onnx/ops/support.h"

namespace kiln::onnx::ops {

/// `base` with each of the `updates` at its `target`. Of several updates to one place, the last in row-major order
/// wins.
Tensor overwritten(const Tensor& base, const Tensor& updates, FunctionRef<Index(const Index&)> target);

}  // namespace kiln::onnx::ops
