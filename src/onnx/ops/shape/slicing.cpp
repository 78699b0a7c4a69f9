// Operators that cut tensors or extend their edges.
#include <algorithm>

#include "onnx/ops/families.h"

namespace kiln::onnx::ops {
namespace {

/// Guards on the side that a bound falls, so that sizes stay sums of symbols with no min or max in them, unless
/// it `clamps`.
Expr slice_bound(Symbols& symbols, const Expr& given, const Expr& size, const Expr& low, const Expr& high,
                 bool clamps) {
  if (given.is_constant() && given->range.min >= INT32_MAX) return high;
  if (given.is_constant() && given->range.max <= -INT32_MAX) return low;
  Expr bound = symbols.decide(given < 0) ? given + size : given;
  if (clamps) return clamp(bound, low, high);
  if (symbols.decide(bound < low)) bound = low;
  return symbols.decide(bound > high) ? high : bound;
}

Tensor slice_op(const Node& node) {
  const Tensor x = node.input(0);
  Symbols& symbols = node.symbols();
  const Exprs starts = dims_attr_or_input(node, "starts", 1);
  const Exprs ends = dims_attr_or_input(node, "ends", 2);
  const size_t count = starts.size();
  Ints given_axes = ints_attr_or_input(node, "axes", 3);
  if (given_axes.empty()) {
    for (size_t axis = 0; axis < count; ++axis) given_axes.push_back(static_cast<int64_t>(axis));
  }
  const Axes axes = resolve_axes(given_axes, x.rank());
  const Ints steps = node.has_input(4) ? ints_attr_or_input(node, "steps", 4) : Ints(count, 1);
  require(ends.size() == count && axes.size() == count && steps.size() == count, "expected ", count,
          " ends, axes and steps, got ", ends.size(), ", ", axes.size(), " and ", steps.size());
  Shape shape = x.shape();
  Exprs firsts(x.rank(), Expr(0));
  Ints strides(x.rank(), 1);
  for (size_t i = 0; i < count; ++i) {
    const int64_t step = std::clamp<int64_t>(steps[i], -INT32_MAX, INT32_MAX);
    require(step != 0, "expected steps other than 0, got ", steps);
    const Expr& size = x.dim(axes[i]);
    const Expr high = step > 0 ? size : size - 1;
    const bool clamps = step > 0 && node.is_counted(size);
    const Expr first = slice_bound(symbols, starts[i], size, 0, high, clamps);
    const Expr end = slice_bound(symbols, ends[i], size, step > 0 ? 0 : -1, high, clamps);
    const Expr length = step > 0 ? ceil_div(end - first, step) : ceil_div(first - end, -step);
    shape[axes[i]] = clamps ? max(length, 0) : symbols.decide(length >= 0 && size > 0) ? length : 0;
    firsts[axes[i]] = first;
    strides[axes[i]] = step;
  }
  return moved(x, shape, [&](Index at) {
    for (int axis = 0; axis < x.rank(); ++axis) at[axis] = firsts[axis] + at[axis] * strides[axis];
    return at;
  });
}

Tensors split_op(const Node& node) {
  const Tensor x = node.input(0);
  Symbols& symbols = node.symbols();
  const int axis = axis_attr(node, x.rank(), 0);
  const int count = node.output_count();
  require(count > 0 && node.int_attr("num_outputs", count) == count, "expected num_outputs to be the ", count,
          " outputs, got ", node.int_attr("num_outputs", 0));
  Exprs lengths = node.has_input(1) || node.has_attr("split") ? dims_attr_or_input(node, "split", 1) : Exprs{};
  if (lengths.empty()) {
    const Expr part = node.opset() >= 18 ? ceil_div(x.dim(axis), count)
                                         : divide_exactly(node, "the size of the axis", x.dim(axis), count);
    lengths = Exprs(count, part);
    if (!symbols.equal(part * count, x.dim(axis))) lengths.back() = x.dim(axis) - part * (count - 1);
  }
  require(std::ssize(lengths) == count, "expected a length for each of ", count, " outputs, got ", lengths.size());
  return split(x, axis, lengths);
}

enum class PadMode : uint8_t { Constant, Reflect, Edge, Wrap };

Expr reflected(Symbols& symbols, const Expr& position, const Expr& size, const Expr& widest_pad) {
  const Expr period = (size - 1) * 2;
  const Expr folded = symbols.decide(widest_pad < size) ? max(position, -position) : position % max(period, 1);
  return min(folded, period - folded);
}

/// Negative amounts crop.
Tensor padded(Tensor x, Exprs before, Exprs after, PadMode mode, const Expr& fill) {
  Symbols& symbols = x.graph().symbols;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(x.dim(axis) + before[axis] + after[axis]);
    if (symbols.decide(shape[axis] < 0)) fail("expected pads that crop no more than all of ", describe(x));
    if (mode == PadMode::Constant) continue;
    // The other modes repeat only what is left after cropping.
    const Expr start = symbols.decide(before[axis] < 0) ? -std::exchange(before[axis], 0) : 0;
    if (symbols.decide(after[axis] < 0)) after[axis] = 0;
    const Expr kept = shape[axis] - before[axis] - after[axis];
    if (!symbols.decide(kept > 0 || eq(kept, shape[axis]))) fail("expected elements to pad with, got ", describe(x));
    x = slice(x, axis, start, kept);
  }
  const auto is_zero = [](const Expr& amount) { return amount.is(0); };
  if (std::all_of(before.begin(), before.end(), is_zero) && std::all_of(after.begin(), after.end(), is_zero)) return x;
  if (is_now(symbols, x.size(), 0)) return filled(x.graph(), x.dtype(), shape, fill);
  return x.graph().map(x.dtype(), shape, [&](Index at) {
    Expr inside = true;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (before[axis].is(0) && after[axis].is(0)) continue;
      const Expr& size = x.dim(axis);
      Expr& position = at[axis] = at[axis] - before[axis];
      switch (mode) {
        case PadMode::Constant: inside = inside && position >= 0 && (after[axis] <= 0 || position < size); break;
        case PadMode::Reflect: position = reflected(symbols, position, size, max(before[axis], after[axis])); break;
        case PadMode::Edge: position = clamp(position, 0, size - 1); break;
        case PadMode::Wrap: position = position % size; break;
      }
    }
    return select(inside, x(at), cast(x.type(), fill));
  });
}

Tensor pad(const Node& node) {
  const Tensor x = node.input(0);
  const Exprs pads = dims_attr_or_input(node, node.opset() < 2 ? "paddings" : "pads", 1);
  const Axes axes =
      node.has_input(3) ? resolve_axes(ints_attr_or_input(node, "axes", 3), x.rank()) : axes_between(0, x.rank());
  require(pads.size() == 2 * axes.size(), "expected ", 2 * axes.size(), " pads, got ", pads.size());
  Exprs before(x.rank(), Expr(0));
  Exprs after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  const bool has_fill = node.has_input(2) && !input_like(node, 2, x).size().is(0);
  const Expr fill = has_fill ? scalar_input(node, 2, Types::Any) : node.float_attr("value", 0);
  return padded(x, before, after, enum_attr<PadMode>(node, "mode", {"constant", "reflect", "edge", "wrap"}), fill);
}

Tensor center_crop_pad(const Node& node) {
  const Tensor x = node.input(0);
  const Axes axes = node.has_attr("axes") ? resolve_axes(node.ints_attr("axes"), x.rank()) : axes_between(0, x.rank());
  shaped_input(node, 1, Types::Indices, {axes.size()});
  const Shape sizes = shape_input(node, 1);
  Exprs before(x.rank(), Expr(0));
  Exprs after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr growth = sizes[i] - x.dim(axes[i]);
    before[axes[i]] = node.symbols().decide(growth < 0) ? -(-growth / 2) : growth / 2;
    after[axes[i]] = growth - before[axes[i]];
  }
  return padded(x, before, after, PadMode::Constant, 0);
}

Tensor trilu(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Any, 2);
  const bool upper = flag_attr(node, "upper", true);
  const Expr diagonal = node.has_input(1) ? cast(Type::Index, scalar_input(node, 1, Types::Indices)) : 0;
  return node.graph().map(x.dtype(), x.shape(), [&](const Index& at) {
    const Expr offset = at[x.rank() - 1] - at[x.rank() - 2];
    return select(upper ? offset >= diagonal : offset <= diagonal, x(at), cast(x.type(), 0));
  });
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", op<center_crop_pad>},
    {"Pad", op<pad>},
    {"Slice", op<slice_op>},
    {"Split", op<split_op>},
    {"Trilu", op<trilu>},
    {"com.microsoft.Trilu", op<trilu>},
};

}  // namespace

Family slicing_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
