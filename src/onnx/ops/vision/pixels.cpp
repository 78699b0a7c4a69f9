// Kiln's own operators between a model's tensors and pixels, which are RGBA bytes: uint8[batch,height,width,4].
#include "kiln/image.h"
#include "onnx/ops/families.h"
#include "onnx/ops/vision/resize.h"
#include "onnx/ops/vision/sampling.h"

namespace kiln::onnx::ops {
namespace {

using Fit = ImageOptions::Fit;

constexpr int kAlpha = 3;

/// Between bytes and a model's values, whose channels these count.
class Normalisation {
 public:
  Normalisation(const Node& node, DType dtype)
      : bgr_(flag_attr(node, "bgr")),
        scale_(node.float_attr("scale", is_integer(dtype) ? 1 : 1 / 255.0)),
        mean_(node.floats_attr("mean", std::vector<double>(3, 0))),
        deviation_(node.floats_attr("deviation", std::vector<double>(3, 1))) {
    require(mean_.size() == 3 && deviation_.size() == 3, "expected three means and three deviations");
  }

  /// The same channel on the other side.
  Expr counterpart(const Expr& channel) const { return bgr_ ? (6 - channel) % 4 : channel; }
  Expr to_value(const Expr& byte, const Expr& channel) const {
    return (byte * scale_ - of(mean_, channel, 0)) / of(deviation_, channel, 1);
  }
  Expr to_byte(const Expr& value, const Expr& channel) const {
    return (value * of(deviation_, channel, 1) + of(mean_, channel, 0)) * (1 / scale_);
  }

 private:
  static Expr of(const std::vector<double>& colours, const Expr& channel, double alpha) {
    return cast(Type::F32, choose(channel, {colours[0], colours[1], colours[2], alpha}));
  }

  bool bgr_;
  double scale_;
  std::vector<double> mean_;
  std::vector<double> deviation_;
};

Expr saturated(DType dtype, const Expr& value) {
  if (!is_integer(dtype)) return value;
  return bits_of(dtype) < 32 ? clamp(round(value), range_of(dtype).min, range_of(dtype).max) : round(value);
}

Tensor pixels_input(const Node& node, DType dtype = DType::Uint8) {
  const Tensor x = node.input(0);
  Symbols& symbols = node.symbols();
  if (x.dtype() != dtype || x.rank() != 4 || !is_now(symbols, x.dim(3), 4) ||
      !symbols.decide(x.dim(1) > 0 && x.dim(2) > 0)) {
    fail("expected pixels, uint8[batch,height,width,4], got ", describe(x));
  }
  return x;
}

/// `side` times `to / from`, to the nearest whole number from 1 up.
int64_t in_proportion(int64_t side, int64_t to, int64_t from) {
  return std::max<int64_t>(((2 * side * to) + from) / (2 * from), 1);
}

Tensor stretched(const Tensor& x, const Expr& height, const Expr& width) {
  return smoothly_resized(smoothly_resized(x, 1, height), 2, width);
}

Tensor fitted(const Node& node, const Tensor& x) {
  const Expr height = node.has_attr("height") ? Expr(positive_attr(node, "height")) : x.dim(1);
  const Expr width = node.has_attr("width") ? Expr(positive_attr(node, "width")) : x.dim(2);
  const auto fit = static_cast<Fit>(node.int_attr("fit"));
  if (fit == Fit::Stretch) return stretched(x, height, width);

  Symbols& symbols = node.symbols();
  const Ints from{symbols.pin(x.dim(1)), symbols.pin(x.dim(2))};
  const Ints to{symbols.pin(height), symbols.pin(width)};
  const int longer = from[0] * to[1] > from[1] * to[0] ? 0 : 1;
  const int shorter = 1 - longer;
  if (fit == Fit::Crop) {
    const int64_t kept = in_proportion(to[longer], from[shorter], to[shorter]);
    return stretched(slice(x, 1 + longer, (from[longer] - kept) / 2, kept), to[0], to[1]);
  }
  Ints sizes = to;
  sizes[shorter] = in_proportion(from[shorter], to[longer], from[longer]);
  const Tensor picture = stretched(x, sizes[0], sizes[1]);
  const int axis = 1 + shorter;
  return node.graph().map(DType::Float32, replaced(picture.shape(), axis, to[shorter]), [&](const Index& at) {
    const Expr place = at[axis] - (to[shorter] - sizes[shorter]) / 2;
    const Expr byte = picture(replaced(at, axis, clamp(place, 0, sizes[shorter] - 1)));
    return select(is_inside(place, sizes[shorter]), cast(Type::F32, byte), node.float_attr("padding"));
  });
}

/// From 0 to 255.
Tensor levels_input(const Node& node) {
  if (node.input(0).dtype() != DType::Uint16) return pixels_input(node);
  return elementwise(DType::Float32, pixels_input(node, DType::Uint16),
                     [](const Expr& level) { return cast(Type::F32, level) / 257; });
}

Tensor from_pixels(const Node& node) {
  const int64_t channels = positive_attr(node, "channels");
  const int64_t rank = node.int_attr("rank");
  require(channels != 2 && channels <= 4 && rank >= 2 && rank <= 4, "expected 1, 3 or 4 channels, and 2 to 4 axes");
  const DType dtype = node.dtype_attr("to");
  const Normalisation normalisation(node, dtype);
  const Tensor bytes = fitted(node, slice(levels_input(node), 3, 0, std::max<int64_t>(channels, 3)));
  Tensor values = node.graph().map(dtype, replaced(bytes.shape(), 3, channels), [&](const Index& at) {
    const auto byte = [&](const Expr& channel) { return cast(Type::F32, bytes(replaced(at, 3, channel))); };
    const Expr grey = byte(0) * 0.299 + byte(1) * 0.587 + byte(2) * 0.114;
    return saturated(dtype,
                     normalisation.to_value(channels == 1 ? grey : byte(normalisation.counterpart(at[3])), at[3]));
  });
  if (!flag_attr(node, "channels_last")) values = transpose(values, {0, 3, 1, 2});
  return reshape(values, tail(values.shape(), 4 - static_cast<int>(rank)));
}

Tensor to_pixels(const Node& node) {
  const Tensor given = typed_input(node, 0, Types::NumbersOrBool);
  const auto refuse = [&] { fail("expected an image of 2 to 4 axes with 1, 3 or 4 channels, got ", describe(given)); };
  if (given.rank() < 2 || given.rank() > 4) refuse();
  Tensor x = reshape(given, joined(Shape(4 - given.rank(), 1), given.shape()));
  const auto channels_at = [&](int axis) {
    for (const int count : {1, 3, 4}) {
      if (node.symbols().decide(eq(x.dim(axis), count))) return count;
    }
    return 0;
  };
  const bool last =
      given.rank() > 2 && (node.has_attr("channels_last") ? flag_attr(node, "channels_last") : channels_at(1) == 0);
  if (!last) x = transpose(x, {0, 2, 3, 1});
  const int channels = channels_at(3);
  if (channels == 0) refuse();
  const Normalisation normalisation(node, x.dtype());
  return node.graph().map(DType::Uint8, replaced(x.shape(), 3, 4), [&](const Index& at) {
    const Expr channel = min(normalisation.counterpart(at[3]), channels - 1);
    const Expr byte = normalisation.to_byte(cast(Type::F32, x(replaced(at, 3, channel))), channel);
    return select(channels < 4 && eq(at[3], kAlpha), 255.0, saturated(DType::Uint8, byte));
  });
}

/// Each row of input 1 starts with a box's left, top, right and bottom, as fractions of the image.
Tensor crop_pixels(const Node& node) {
  const Tensor image = pixels_input(node);
  const Tensor boxes = typed_input(node, 1, Types::Floats, 2);
  if (!node.symbols().decide(eq(image.dim(0), 1) && boxes.dim(1) >= 4)) {
    fail("expected one image and boxes [count,4], got ", describe(image), " and ", describe(boxes));
  }
  const Shape shape{boxes.dim(0), positive_attr(node, "height"), positive_attr(node, "width"), 4};
  return node.graph().map(DType::Uint8, shape, [&](const Index& at) {
    const auto taps = [&](int axis) {
      const Expr start = cast(Type::F32, boxes({at[0], 2 - axis}));
      const Expr end = cast(Type::F32, boxes({at[0], 4 - axis}));
      const Expr along = (cast(Type::F32, at[axis]) + 0.5) / cast(Type::F32, shape[axis]);
      const Expr position = (start + (end - start) * along) * cast(Type::F32, image.dim(axis)) - 0.5;
      return edge_padded(linear_taps(split_position(position)), image.dim(axis));
    };
    return saturated(DType::Uint8, interpolate(image, {exactly(0), taps(1), taps(2), exactly(at[3])}));
  });
}

constexpr Operator kOperators[] = {
    {"kiln.CropPixels", op<crop_pixels>},
    {"kiln.FromPixels", op<from_pixels>},
    {"kiln.ToPixels", op<to_pixels>},
};

}  // namespace

Family pixel_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
