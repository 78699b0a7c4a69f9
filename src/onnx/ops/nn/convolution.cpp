#include "onnx/ops/families.h"
#include "onnx/ops/math/activation.h"
#include "onnx/ops/nn/window.h"
#include "onnx/ops/vision/sampling.h"

namespace kiln::onnx::ops {
namespace {

/// The type of the sums: the operator's own, unless a bias follows.
DType sum_dtype(const Node& node, int bias_position) {
  const DType dtype = node.input(0).dtype();
  return node.has_input(bias_position) ? widened(dtype) : dtype;
}

Tensor with_bias(const Node& node, const Tensor& sums, int position) {
  if (!node.has_input(position)) return sums;
  const Tensor bias = input_like(node, position, node.input(0));
  shaped_input(node, position, Types::Any, {sums.dim(1)});
  return node.graph().map(bias.dtype(), sums.shape(), [&](const Index& at) { return sums(at) + bias({at[1]}); });
}

Tensor convolve_with_bias(const Node& node, const Tensor& x, const Tensor& weights) {
  const Window window = convolution_window(node, x, weights);
  return with_bias(node, convolve(sum_dtype(node, 2), x, weights, window, node.int_attr("group", 1)), 2);
}

Tensor conv(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  return convolve_with_bias(node, x, input_like(node, 1, x));
}

Tensor fused_conv(const Node& node) {
  Tensor y = conv(node);
  if (node.has_input(3)) {
    input_like(node, 3, y);
    y = elementwise(y.dtype(), {y, shaped_input(node, 3, Types::Any, y.shape())},
                    [](const Exprs& v) { return v[0] + v[1]; });
  }
  if (!node.has_attr("activation")) return y;
  const std::vector<double> parameters = node.floats_attr("activation_params", std::vector<double>{});
  return elementwise(y.dtype(), y, find_activation(node.string_attr("activation"), parameters));
}

Tensor nhwc_conv(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 3);
  const Tensor weights = channels_first(input_like(node, 1, x, x.rank()));
  return channels_last(convolve_with_bias(node, channels_first(x), weights));
}

Window transposed_window(const Node& node, const Tensor& x, const Tensor& weights) {
  Window window = window_attrs(node, tail(x.shape(), 2), tail(weights.shape(), 2));
  const AutoPad auto_pad = auto_pad_attr(node);
  const Ints extra = sizes_attr(node, "output_padding", window.rank(), 0);
  Ints wanted = node.ints_attr("output_shape", Ints{});
  if (std::ssize(wanted) == x.rank()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  require(wanted.empty() || wanted.size() == extra.size(), "expected an output_shape of ", extra.size(), " sizes, got ",
          wanted);
  for (int axis = 0; axis < window.rank(); ++axis) {
    Slide& slide = window.slides[axis];
    const Expr full = (slide.input - 1) * slide.stride + slide.span() + extra[axis];
    if (wanted.empty() && auto_pad != AutoPad::SameUpper && auto_pad != AutoPad::SameLower) {
      slide.output = full - slide.pad_begin - slide.pad_end;
    } else {
      slide.output = wanted.empty() ? min(slide.input * slide.stride, full) : wanted[axis];
      const Expr total = max(full - slide.output, 0);
      slide.pad_begin = (auto_pad == AutoPad::SameUpper ? total : total + 1) / 2;
    }
    require(node.symbols().decide(slide.output > 0), "expected a positive output size, got ",
            node.symbols().hint(slide.output));
  }
  return window;
}

Tensor conv_transpose(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 3);
  const Tensor weights = input_like(node, 1, x, x.rank());
  const int64_t groups = positive_attr(node, "group", 1);
  if (!node.symbols().equal(x.dim(1), weights.dim(0))) {
    fail("expected weights [channels,outputs/group,...] for ", describe(x), ", got ", describe(weights));
  }
  divide_exactly(node, "the channel count", x.dim(1), groups);
  const Window window = transposed_window(node, x, weights);
  return with_bias(node, convolve_transposed(sum_dtype(node, 2), x, weights, window, groups), 2);
}

Tensor deform_conv(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  const Tensor weights = input_like(node, 1, x);
  const Window window = convolution_window(node, x, weights);
  const int64_t offset_groups = positive_attr(node, "offset_group", 1);
  const Expr channels_per_group = divide_exactly(node, "the channel count", x.dim(1), offset_groups);
  const Expr tap_count = product(window.kernel());
  const auto per_tap = [&](int position, int values) {
    input_like(node, position, x);
    const Shape shape = joined({x.dim(0), tap_count * offset_groups * values}, window.output());
    return shaped_input(node, position, Types::Any, shape);
  };
  const Tensor offsets = per_tap(2, window.rank());
  const Tensor mask = node.has_input(4) ? per_tap(4, 1) : Tensor();
  const auto sample = [&](const Index& at, const Index& taps, const Expr& channel) {
    const Expr tap = channel / channels_per_group * tap_count + flatten_index(taps, window.kernel());
    const Index centre = window.position(tail(at, 2), taps);
    std::vector<Taps> axes{exactly(at[0]), exactly(channel)};
    for (int axis = 0; axis < window.rank(); ++axis) {
      const Expr position = centre[axis] + offsets(replaced(at, 1, tap * window.rank() + axis));
      axes.push_back(zero_padded(linear_taps(split_position(position)), x.dim(2 + axis)));
    }
    return mask ? interpolate(x, axes) * mask(replaced(at, 1, tap)) : interpolate(x, axes);
  };
  return with_bias(node, convolve(sum_dtype(node, 3), x, weights, window, node.int_attr("group", 1), sample), 3);
}

Tensor col_to_image(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Numbers, 3);
  const Shape image = shape_input(node, 1);
  shaped_input(node, 2, Types::Integers, {image.size()});
  const Shape block = shape_input(node, 2);
  const Window window = sliding_window(node, image, block);
  const Expr channels = divide_exactly(node, "the size of axis 1", x.dim(1), product(block));
  shaped_input(node, 0, Types::Any, replaced(x.shape(), 2, product(window.output())));
  const auto term = [&](const Index& at, const Index& taps) {
    Index place;
    Expr inside = true;
    for (int axis = 0; axis < window.rank(); ++axis) {
      const Slide& slide = window.slides[axis];
      const Expr spread = at[2 + axis] - slide.position(0, taps[axis]);
      place.push_back(spread / slide.stride);
      inside = inside && eq(spread % slide.stride, 0) && is_inside(place.back(), slide.output);
    }
    const Expr row = at[1] * product(block) + flatten_index(taps, block);
    return select(inside, x({at[0], row, flatten_index(place, window.output())}), 0);
  };
  return node.graph().reduce(Reducer::Sum, x.dtype(), joined({x.dim(0), channels}, image), block, term);
}

constexpr Operator kOperators[] = {
    {"Col2Im", op<col_to_image>},
    {"Conv", op<conv>},
    {"ConvTranspose", op<conv_transpose>},
    {"DeformConv", op<deform_conv>},
    {"com.microsoft.FusedConv", op<fused_conv>},
    {"com.microsoft.NhwcConv", op<nhwc_conv>},
};

}  // namespace

Family convolution_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
