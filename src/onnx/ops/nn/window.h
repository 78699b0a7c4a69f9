#pragma once

#include "onnx/ops/support.h"
#include "tensor/products.h"

// The attributes that convolutions and pools share.
namespace kiln::onnx::ops {

enum class AutoPad : uint8_t { None, Valid, SameUpper, SameLower };

AutoPad auto_pad_attr(const Node& node);

/// A list of `count` sizes, each at least `least`, which is also the default.
Ints sizes_attr(const Node& node, std::string_view name, size_t count, int64_t least);

/// The strides, dilations and explicit pads. The outputs are left undefined.
Window window_attrs(const Node& node, const Shape& input, const Shape& kernel);

/// The same with automatic pads, ceil_mode and the output sizes worked out.
Window sliding_window(const Node& node, const Shape& input, const Shape& kernel);

/// The window of a convolution, after checking that the data, the weights and the groups agree.
Window convolution_window(const Node& node, const Tensor& x, const Tensor& weights);

/// These move the channels from the last axis to the second, and back.
Tensor channels_first(const Tensor& x);
Tensor channels_last(const Tensor& x);

}  // namespace kiln::onnx::ops
