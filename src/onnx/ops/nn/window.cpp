#include "onnx/ops/nn/window.h"

#include <algorithm>

namespace kiln::onnx::ops {

AutoPad auto_pad_attr(const Node& node) {
  if (node.string_attr("auto_pad", "").empty()) return AutoPad::None;
  return enum_attr<AutoPad>(node, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Ints sizes_attr(const Node& node, std::string_view name, size_t count, int64_t least) {
  Ints sizes = node.ints_attr(name, Ints{});
  if (sizes.empty()) sizes.assign(count, least);
  const auto fits = [&](int64_t size) { return size >= least && size <= INT32_MAX; };
  require(sizes.size() == count && std::all_of(sizes.begin(), sizes.end(), fits), "attribute \"", name, "\": expected ",
          count, " sizes of at least ", least, ", got ", sizes);
  return sizes;
}

Window window_attrs(const Node& node, const Shape& input, const Shape& kernel) {
  const size_t rank = input.size();
  const Ints strides = sizes_attr(node, "strides", rank, 1);
  const Ints dilations = sizes_attr(node, "dilations", rank, 1);
  const Ints pads = auto_pad_attr(node) == AutoPad::None ? sizes_attr(node, "pads", 2 * rank, 0) : Ints(2 * rank);
  if (node.has_attr("kernel_shape") &&
      !same_shape(node.symbols(), to_exprs(sizes_attr(node, "kernel_shape", rank, 1)), kernel)) {
    fail("expected kernel_shape to be the weights' ", sizes_now(node.symbols(), kernel), ", got ",
         node.ints_attr("kernel_shape"));
  }
  Window window;
  for (size_t axis = 0; axis < rank; ++axis) {
    require(node.symbols().decide(kernel[axis] > 0), "expected a kernel with elements, got an empty one");
    window.slides.push_back({.input = input[axis],
                             .kernel = kernel[axis],
                             .stride = strides[axis],
                             .dilation = dilations[axis],
                             .pad_begin = pads[axis],
                             .pad_end = pads[rank + axis]});
  }
  return window;
}

Window sliding_window(const Node& node, const Shape& input, const Shape& kernel) {
  Symbols& symbols = node.symbols();
  const AutoPad auto_pad = auto_pad_attr(node);
  Window window = window_attrs(node, input, kernel);
  for (Slide& slide : window.slides) {
    if (auto_pad == AutoPad::SameUpper || auto_pad == AutoPad::SameLower) {
      slide.output = ceil_div(slide.input, slide.stride);
      const Expr total = max((slide.output - 1) * slide.stride + slide.span() - slide.input, 0);
      slide.pad_begin = (auto_pad == AutoPad::SameUpper ? total : total + 1) / 2;
      slide.pad_end = total - slide.pad_begin;
      continue;
    }
    const Expr room = slide.input + slide.pad_begin + slide.pad_end - slide.span();
    slide.overhangs = strict_flag_attr(node, "ceil_mode") && slide.stride > 1;
    slide.output = (slide.overhangs ? ceil_div(room, slide.stride) : room / slide.stride) + 1;
    // With ceil_mode, a window that would start past the input is dropped.
    if (strict_flag_attr(node, "ceil_mode") && !symbols.decide(slide.span() - slide.pad_end >= slide.stride)) {
      if (symbols.decide(slide.position(slide.output - 1, 0) >= slide.input)) slide.output = slide.output - 1;
    }
    if (!symbols.decide(slide.output > 0)) {
      fail("expected an input that holds a window of ", symbols.hint(slide.span()), " with its pads, got ",
           sizes_now(symbols, input));
    }
  }
  return window;
}

Window convolution_window(const Node& node, const Tensor& x, const Tensor& weights) {
  const int64_t groups = positive_attr(node, "group", 1);
  if (x.rank() < 3 || weights.rank() != x.rank() || !node.symbols().equal(x.dim(1), weights.dim(1) * groups)) {
    fail("expected data [batch,channels,...] and weights [outputs,channels/", groups, ",...] of one rank, got ",
         describe(x), " and ", describe(weights));
  }
  divide_exactly(node, "the number of output channels", weights.dim(0), groups);
  return sliding_window(node, tail(x.shape(), 2), tail(weights.shape(), 2));
}

Tensor channels_first(const Tensor& x) {
  Axes order = axes_between(0, x.rank() - 1);
  order.insert(order.begin() + 1, x.rank() - 1);
  return transpose(x, order);
}

Tensor channels_last(const Tensor& x) {
  Axes order = axes_between(1, x.rank());
  order.front() = 0;
  order.push_back(1);
  return transpose(x, order);
}

}  // namespace kiln::onnx::ops
