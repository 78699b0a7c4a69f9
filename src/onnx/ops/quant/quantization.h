#pragma once

#include "onnx/ops/support.h"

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

/// The float32 values of an input of bytes, from one scale and one zero point, which may be left out.
Tensor real_input(const Node& node, int position, int scale_position, int zero_position);

/// Quantises by the scale at `position` and the zero point after it.
Tensor quantized_result(const Node& node, DType dtype, const Tensor& x, int position);

/// Positions among a node's inputs. The right matrix's scale and zero point follow those of the left.
struct ProductInputs {
  int scales;
  int zeros;
  int bias;
};

/// The product of the quantised matrices at inputs 0 and 1, plus a bias, in the type of the scales.
Tensor real_product(const Node& node, const ProductInputs& at);

}  // namespace kiln::onnx::ops
