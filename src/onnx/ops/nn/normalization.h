#pragma once

#include "onnx/ops/support.h"

namespace kiln::onnx::ops {

/// Over the last axis. `scale` broadcasts to `x`.
Tensor rms_normalized(DType dtype, const Tensor& x, const Tensor& scale, double epsilon);

}  // namespace kiln::onnx::ops
