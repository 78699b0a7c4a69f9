#include "onnx/ops/vision/resize.h"

#include <algorithm>
#include <cmath>

#include "ir/expr/evaluate.h"
#include "onnx/ops/families.h"
#include "onnx/ops/vision/resize_axis.h"

namespace kiln::onnx::ops {
namespace {

using Geometries = std::vector<ResizeAxis::Geometry>;

enum class Mode : uint8_t { Nearest, Linear, Cubic };

/// How the inputs around a position are weighted.
struct Filter {
  Filter() = default;
  explicit Filter(const Node& node)
      : mode(node.string_attr("mode", "") == "bilinear"
                 ? Mode::Linear
                 : enum_attr<Mode>(node, "mode", {"nearest", "linear", "cubic"})),
        cubic_a(node.float_attr("cubic_coeff_a", -0.75)),
        exclude_outside(flag_attr(node, "exclude_outside")) {}

  Mode mode = Mode::Linear;
  double cubic_a = 0;
  bool exclude_outside = true;
};

/// Shrinks one axis with the filter stretched over all the inputs that an output stands for.
Tensor antialiased(const Tensor& x, int axis, const ResizeAxis& resize, const Filter& filter) {
  Graph& graph = x.graph();
  const Expr reach = resize.reach(filter.mode == Mode::Cubic ? 2 : 1);
  const auto source = [&](const Expr& place, const Expr& tap) {
    return resize.position(place).whole + tap + 1 - reach;
  };
  const Tensor weights = graph.map(DType::Float32, {resize.output(), reach * 2}, [&](const Index& at) {
    const Expr distance = abs(at[1] + 1 - reach - cast(Type::F32, resize.position(at[0]).fraction)) * resize.scale();
    const Expr weight = filter.mode == Mode::Cubic ? cubic_weight(distance, filter.cubic_a) : max(1 - distance, 0);
    return filter.exclude_outside ? select(is_inside(source(at[0], at[1]), resize.input()), weight, 0) : weight;
  });
  const Tensor totals = reduce(Reducer::Sum, weights, {1});
  const DType dtype = is_float(x.dtype()) ? widened(x.dtype()) : DType::Float32;
  const auto term = [&](const Index& at, const Index& tap) {
    const Expr index = clamp(source(at[axis], tap[0]), 0, resize.input() - 1);
    const Expr weight = weights({at[axis], tap[0]}) / totals({at[axis], 0});
    return cast(compute_type(dtype), x(replaced(at, axis, index))) * cast(compute_type(dtype), weight);
  };
  return graph.reduce(Reducer::Sum, dtype, replaced(x.shape(), axis, resize.output()), {reach * 2}, term);
}

Taps filter_taps(const ResizeAxis& resize, const Filter& filter, const Expr& place) {
  const Position position = resize.position(place);
  if (filter.mode == Mode::Linear) return edge_padded(linear_taps(position), resize.input());
  Taps taps = cubic_taps(position, filter.cubic_a);
  if (filter.exclude_outside && taps.size() > 1) {
    Expr total = 0;
    for (Tap& tap : taps) {
      tap.weight = select(is_inside(tap.index, resize.input()), tap.weight, 0);
      total = total + tap.weight;
    }
    for (Tap& tap : taps) tap.weight = tap.weight / total;
  }
  return edge_padded(taps, resize.input());
}

Rounding rounding_of(const Node& node, const ResizeAxis& resize) {
  if (node.opset() < 11) return resize.shrinks() ? Rounding::Ceil : Rounding::Floor;
  return enum_attr<Rounding>(node, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

Tensor resample(const Node& node, const Geometries& geometries) {
  const Filter filter(node);
  Tensor x = typed_input(node, 0, filter.mode == Mode::Nearest ? Types::NumbersOrBool : Types::Numbers);
  const DType dtype = x.dtype();
  Shape shape;
  for (const auto& geometry : geometries) shape.push_back(geometry.output);
  if (is_now(node.symbols(), product(shape), 0)) return filled(node.graph(), dtype, shape, 0);
  if (!node.symbols().decide(x.size() > 0)) fail("expected elements to resize, got ", describe(x));
  std::vector<ResizeAxis> axes;
  for (const auto& geometry : geometries) axes.emplace_back(node.graph(), geometry);
  if (std::all_of(axes.begin(), axes.end(), [](const ResizeAxis& axis) { return axis.is_identity(); })) return x;

  const bool antialias = flag_attr(node, "antialias") && filter.mode != Mode::Nearest;
  const auto is_filtered = [&](int axis) { return antialias && axes[axis].shrinks(); };
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_filtered(axis)) x = antialiased(x, axis, axes[axis], filter);
  }
  return node.graph().map(dtype, shape, [&](const Index& at) {
    std::vector<Taps> taps;
    Expr covered = true;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const ResizeAxis& resize = axes[axis];
      covered = covered && resize.is_covered(at[axis]);
      if (resize.is_identity() || is_filtered(axis)) {
        taps.push_back(exactly(at[axis]));
      } else if (filter.mode == Mode::Nearest) {
        taps.push_back(exactly(resize.nearest(at[axis], rounding_of(node, resize))));
      } else {
        taps.push_back(filter_taps(resize, filter, at[axis]));
      }
    }
    Expr value = interpolate(x, taps);
    if (is_real(value.type()) && is_integer(dtype) && bits_of(dtype) < 32) {
      value = clamp(antialias || filter.mode == Mode::Cubic ? round(value) : value, range_of(dtype).min,
                    range_of(dtype).max);
    }
    return select(covered, value, cast(value.type(), node.float_attr("extrapolation_value", 0)));
  });
}

Geometries unchanged(const Tensor& x, Transform transform) {
  Geometries geometries;
  for (const Expr& size : x.shape()) geometries.push_back({.transform = transform, .input = size, .output = size});
  return geometries;
}

void apply_scales(const Node& node, const Exprs& scales, const Axes& axes, Geometries& geometries) {
  require(scales.size() == axes.size(), "expected ", axes.size(), " scales, got ", scales.size());
  Symbols& symbols = node.symbols();
  std::vector<double> now;
  for (const Expr& scale : scales) now.push_back(evaluate(cast(Type::F32, scale), symbols.hints()).real);
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizeAxis::Geometry& geometry = geometries[axes[i]];
    geometry.scale = cast(Type::F32, scales[i]);
    // Where sizes give a power of two, they probably always do.
    int exponent = 0;
    if (std::frexp(now[i], &exponent) == 0.5 && symbols.equal(geometry.scale, now[i]))
      geometry.scale = cast(Type::F32, now[i]);
    require(symbols.decide(geometry.scale > 0), "expected positive scales, got ", now);
    geometry.output = ResizeAxis::scaled_size(symbols, geometry.input, geometry.scale);
  }
}

void apply_sizes(const Node& node, const Axes& axes, Geometries& geometries) {
  shaped_input(node, 3, Types::Integers, {axes.size()});
  const Shape sizes = shape_input(node, 3);
  enum class Policy : uint8_t { Stretch, NotLarger, NotSmaller };
  const auto policy = enum_attr<Policy>(node, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == Policy::Stretch) {
    for (size_t i = 0; i < axes.size(); ++i) geometries[axes[i]].output = sizes[i];
    return;
  }
  Expr scale;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr own = cast(Type::F32, sizes[i]) / cast(Type::F32, max(geometries[axes[i]].input, 1));
    scale = i == 0 ? own : policy == Policy::NotLarger ? min(scale, own) : max(scale, own);
  }
  for (const int axis : axes) {
    ResizeAxis::Geometry& geometry = geometries[axis];
    geometry.scale = scale;
    const Expr scaled = cast(Type::F64, scale * cast(Type::F32, geometry.input)) + 0.5;
    geometry.output = max(cast(Type::Index, min(scaled, 0x1p62)), 0);
  }
}

/// Those that are computed from sizes stay formulas.
Exprs scales_input(const Node& node, int position) {
  if (std::optional<Exprs> known = node.known_elements(typed_input(node, position, Types::Floats))) return *known;
  const std::vector<double> scales = node.input_floats(position);
  return {scales.begin(), scales.end()};
}

/// Upsample, and Resize before opset 11.
Tensor upsample(const Node& node) {
  const Tensor x = node.input(0);
  Exprs scales;
  if (node.has_attr("height_scale")) {
    scales = {1, 1, node.float_attr("height_scale"), node.float_attr("width_scale")};
  } else if (node.has_attr("scales")) {
    for (const double scale : node.floats_attr("scales")) scales.emplace_back(scale);
  } else {
    scales = scales_input(node, 1);
  }
  Geometries geometries = unchanged(x, Transform::Asymmetric);
  apply_scales(node, scales, axes_between(0, x.rank()), geometries);
  return resample(node, geometries);
}

Tensor resize(const Node& node) {
  if (node.opset() < 11) return upsample(node);
  const Tensor x = node.input(0);
  const auto transform =
      enum_attr<Transform>(node, "coordinate_transformation_mode",
                           {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                            "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  const Axes axes = node.has_attr("axes") ? resolve_axes(node.ints_attr("axes"), x.rank()) : axes_between(0, x.rank());
  const auto is_given = [&](int position) { return node.has_input(position) && !node.input(position).size().is(0); };
  require(is_given(2) != is_given(3), "expected either scales or sizes, got ", is_given(2) ? "both" : "neither");
  Geometries geometries = unchanged(x, transform);
  if (transform == Transform::CropAndResize && is_given(1)) {
    typed_input(node, 1, Types::Floats);
    const std::vector<double> region = node.input_floats(1);
    require(region.size() == 2 * axes.size(), "expected a roi of ", 2 * axes.size(), " values, got ", region.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      geometries[axes[i]].crop_start = static_cast<float>(region[i]);
      geometries[axes[i]].crop_end = static_cast<float>(region[axes.size() + i]);
    }
  }
  if (is_given(2)) {
    apply_scales(node, scales_input(node, 2), axes, geometries);
  } else {
    apply_sizes(node, axes, geometries);
  }
  return resample(node, geometries);
}

constexpr Operator kOperators[] = {
    {"Resize", op<resize>},
    {"Upsample", op<upsample>},
};

}  // namespace

Tensor smoothly_resized(const Tensor& x, int axis, const Expr& size) {
  const ResizeAxis resize(x.graph(), {.transform = Transform::HalfPixel, .input = x.dim(axis), .output = size});
  if (resize.is_identity()) return x;
  if (resize.shrinks()) return antialiased(x, axis, resize, {});
  return x.graph().map(DType::Float32, replaced(x.shape(), axis, size), [&](const Index& at) {
    std::vector<Taps> taps;
    for (const Expr& place : at) taps.push_back(exactly(place));
    taps[axis] = filter_taps(resize, {}, at[axis]);
    return interpolate(x, taps);
  });
}

Family resize_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
