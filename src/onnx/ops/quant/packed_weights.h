#pragma once

#include "onnx/ops/support.h"

// Reading inputs whose bytes hold several quantised weights each.
namespace kiln::onnx::ops {

/// 2, 4 or 8.
int bits_attr(const Node& node, std::string_view name = "bits", int fallback = 4);

/// An input in any shape that has as many elements.
Tensor input_as(const Node& node, int position, Types types, const Shape& shape);

/// The fields in rows of bytes, low bits first. A constant is read in place as a tensor of the narrow type.
Tensor fields_input(const Node& node, int position, const Shape& shape, int bits);

}  // namespace kiln::onnx::ops
