#pragma once

#include "onnx/operators/support.h"

namespace kiln::onnx::ops {

/// Uint8 values that span the range of a float32 tensor.
struct Quantized {
  Tensor values;
  Tensor scale;
  Tensor zero;
};

/// The range is taken over `axes`, which the scale and the zero point keep with size 1.
Quantized quantize_dynamically(const Tensor& x, const Axes& axes);

/// Float32. The scale and the zero point broadcast against the values.
Tensor dequantize(const Quantized& x);

}  // namespace kiln::onnx::ops
