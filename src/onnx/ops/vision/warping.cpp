// Operators that sample an image at positions given by data.
#include "onnx/ops/families.h"
#include "onnx/ops/nn/window.h"
#include "onnx/ops/vision/sampling.h"

namespace kiln::onnx::ops {
namespace {

Taps mirrored(Taps taps, const Expr& size, bool about_centres) {
  const Expr period = max((about_centres ? size - 1 : size) * 2, 1);
  for (Tap& tap : taps) tap.index = min(tap.index % period, (about_centres ? period : period - 1) - tap.index % period);
  return taps;
}

Tensor grid_sample(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Numbers, 3);
  const int rank = x.rank() - 2;
  const Shape places = head(tail(typed_input(node, 1, Types::Floats, x.rank()).shape(), 1), rank);
  const Tensor grid = shaped_input(node, 1, Types::Floats, joined(inserted(places, 0, x.dim(0)), {rank}));
  enum class Mode : uint8_t { Linear, Nearest, Cubic };
  enum class Padding : uint8_t { Zeros, Border, Reflection };
  const auto mode = static_cast<Mode>(
      choice_attr(node, "mode", {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"}) % 3);
  const auto padding = enum_attr<Padding>(node, "padding_mode", {"zeros", "border", "reflection"});
  const bool align_corners = flag_attr(node, "align_corners");
  if (is_now(node.symbols(), x.size(), 0))
    return filled(node.graph(), x.dtype(), joined(head(x.shape(), 2), places), 0);
  return node.graph().map(x.dtype(), joined(head(x.shape(), 2), places), [&](const Index& at) {
    std::vector<Taps> axes{exactly(at[0]), exactly(at[1])};
    for (int axis = 0; axis < rank; ++axis) {
      const Expr& size = x.dim(2 + axis);
      const Expr unit = grid(joined(removed(at, 1), {rank - 1 - axis})) + 1;
      const Expr position = align_corners ? unit * 0.5 * (size - 1) : (unit * size - 1) * 0.5;
      const Taps taps = mode == Mode::Nearest  ? exactly(split_position(round(position)).whole)
                        : mode == Mode::Linear ? linear_taps(split_position(position))
                                               : cubic_taps(split_position(position), -0.75);
      axes.push_back(padding == Padding::Zeros    ? zero_padded(taps, size)
                     : padding == Padding::Border ? edge_padded(taps, size)
                                                  : mirrored(taps, size, align_corners));
    }
    return interpolate(x, axes);
  });
}

Tensor affine_grid(const Node& node) {
  const Shape size = shape_input(node, 1);
  require(size.size() == 4 || size.size() == 5, "input 1: expected 4 or 5 sizes, got ", size.size());
  const int rank = static_cast<int>(size.size()) - 2;
  const Tensor theta = shaped_input(node, 0, Types::Floats, {size[0], rank, rank + 1});
  const bool align_corners = flag_attr(node, "align_corners");
  return node.graph().map(theta.dtype(), joined(removed(size, 1), {rank}), [&](const Index& at) {
    Expr sum = theta({at[0], at.back(), rank});
    for (int axis = 0; axis < rank; ++axis) {
      const Expr& length = size[2 + axis];
      const Expr span = align_corners ? max(length - 1, 1) : length;
      const Expr unit = cast(theta.type(), at[1 + axis] * 2 - (align_corners ? span : span - 1)) / span;
      sum = sum + theta({at[0], at.back(), rank - 1 - axis}) * unit;
    }
    return sum;
  });
}

/// How RoiAlign divides a region along one axis, 0 for y and 1 for x.
struct Bins {
  Bins(const Node& node, const Tensor& regions, const Expr& region, int axis) {
    const auto mode = node.opset() < 16
                          ? 1
                          : choice_attr(node, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
    const auto edge = [&](int corner) {
      return regions({region, corner * 2 + 1 - axis}) * node.float_attr("spatial_scale", 1) - (mode == 0 ? 0.5 : 0.0);
    };
    start = edge(0);
    const Expr length = mode == 0 ? edge(1) - start : max(edge(1) - start, 1);
    const int64_t count = positive_attr(node, axis == 0 ? "output_height" : "output_width", 1);
    size = length / count;
    // The quotient may be an ulp too large on a GPU, so the product decides.
    const Expr nearest = round(size);
    const int64_t ratio = node.int_attr("sampling_ratio", 0);
    samples = ratio > 0 ? positive_attr(node, "sampling_ratio")
                        : max(cast(Type::Index, select(nearest * count < length, nearest + 1, nearest)), 0);
  }

  Expr start;
  Expr size;
  Expr samples;
};

/// Passes the inputs on, with the most samples that a bin takes along each axis.
Tensors measure_regions(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats, 4);
  const Expr count = input_like(node, 1, x, 2).dim(0);
  const Tensor regions = shaped_input(node, 1, Types::Any, {count, 4});
  const Tensor images = shaped_input(node, 2, Types::Indices, {count});
  node.check_range(images, "batch indices", 0, x.dim(0) - 1);
  const auto samples = [&](const Index& at, const Index& step) {
    return choose(at[0], {Bins(node, regions, step[0], 0).samples, Bins(node, regions, step[0], 1).samples});
  };
  if (node.int_attr("sampling_ratio", 0) > 0) {
    return {x, regions, images, filled(node.graph(), DType::Int32, {2}, positive_attr(node, "sampling_ratio"))};
  }
  const Tensor most = node.graph().reduce(Reducer::Max, DType::Int32, {2}, {count}, samples);
  return {x, regions, images, elementwise(DType::Int32, most, [](const Expr& value) { return max(value, 1); })};
}

Tensor roi_align(const Node& node) {
  const Tensor x = node.input(0);
  const Tensor regions = node.input(1);
  const bool averages = choice_attr(node, "mode", {"avg", "max"}) == 0;
  const Shape shape{regions.dim(0), x.dim(1), positive_attr(node, "output_height", 1),
                    positive_attr(node, "output_width", 1)};
  const auto sample = [&](const Index& at, const Index& step) {
    std::vector<Taps> axes{exactly(safe_position(node.input(2)({at[0]}), x.dim(0))), exactly(at[1])};
    Expr is_sample = true;
    Expr is_near = true;
    for (int axis = 0; axis < 2; ++axis) {
      const Bins bins(node, regions, at[0], axis);
      const Expr& size = x.dim(2 + axis);
      const Expr position =
          bins.start + bins.size * at[2 + axis] + bins.size * (cast(x.type(), step[axis]) + 0.5) / bins.samples;
      is_sample = is_sample && step[axis] < max(bins.samples, averages ? 0 : 1);
      is_near = is_near && position >= -1 && position <= size && bins.samples > 0;
      axes.push_back(edge_padded(linear_taps(split_position(clamp(position, 0, size - 1))), size));
    }
    if (averages) return select(is_sample && is_near, interpolate(x, axes), 0);
    // The standard takes the largest weighted corner, not the largest interpolated value.
    Expr peak = -kInfinity;
    for (const Tap& row : axes[2]) {
      for (const Tap& column : axes[3]) peak = max(peak, interpolate(x, {axes[0], axes[1], {row}, {column}}));
    }
    return select(is_sample, select(is_near, peak, 0), -kInfinity);
  };
  const Tensor pooled = node.graph().reduce(averages ? Reducer::Sum : Reducer::Max, widened(x.dtype()), shape,
                                            node.input_dims(3), sample);
  return node.graph().map(x.dtype(), shape, [&](const Index& at) {
    const Expr count = Bins(node, regions, at[0], 0).samples * Bins(node, regions, at[0], 1).samples;
    return averages ? pooled(at) / max(count, 1) : pooled(at);
  });
}

Tensor max_roi_pool(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats, 4);
  const Expr count = input_like(node, 1, x, 2).dim(0);
  const Tensor regions = shaped_input(node, 1, Types::Any, {count, 5});
  const Ints bins = sizes_attr(node, "pooled_shape", 2, 1);
  const Tensor images = node.graph().map(DType::Int64, {count}, [&](const Index& at) { return regions({at[0], 0}); });
  node.check_range(images, "batch indices", 0, x.dim(0) - 1);
  const auto bin_of = [&](const Index& at, int axis) {
    const auto edge = [&](int corner) {
      const Expr scaled = regions({at[0], corner * 2 + 2 - axis}) * node.float_attr("spatial_scale", 1);
      return split_position(select(scaled < 0, ceil(scaled - 0.5), scaled + 0.5)).whole;
    };
    const Expr length = max(edge(1) - edge(0) + 1, 1);
    return std::pair(max(edge(0) + at[2 + axis] * length / bins[axis], 0),
                     min(edge(0) + ceil_div((at[2 + axis] + 1) * length, bins[axis]), x.dim(2 + axis)));
  };
  const auto term = [&](const Index& at, const Index& pixel) {
    const auto [top, bottom] = bin_of(at, 0);
    const auto [left, right] = bin_of(at, 1);
    const Expr value = x({safe_position(images({at[0]}), x.dim(0)), at[1], pixel[0], pixel[1]});
    return select(pixel[0] >= top && pixel[0] < bottom && pixel[1] >= left && pixel[1] < right, value,
                  select(top < bottom && left < right, cast(x.type(), -kInfinity), 0));
  };
  return node.graph().reduce(Reducer::Max, x.dtype(), {count, x.dim(1), bins[0], bins[1]}, tail(x.shape(), 2), term);
}

constexpr Operator kOperators[] = {
    {"AffineGrid", op<affine_grid>},
    {"GridSample", op<grid_sample>},
    {"MaxRoiPool", op<max_roi_pool>},
    {"RoiAlign", op<roi_align>, "", op<measure_regions>, 4},
    {"com.microsoft.GridSample", op<grid_sample>},
};

}  // namespace

Family warping_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
