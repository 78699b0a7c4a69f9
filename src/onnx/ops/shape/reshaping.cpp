// Operators that keep every element and rearrange or repeat them.
#include <algorithm>

#include "onnx/ops/families.h"

namespace kiln::onnx::ops {
namespace {

Value identity(const Node& node) { return node.value(0); }

/// The size that -1 stands for. Sizes on both sides cancel first, which keeps symbolic ones simple.
Expr inferred_size(Shape given, const Shape& others) {
  Expr divisor = 1;
  for (const Expr& size : others) {
    const auto same = std::find(given.begin(), given.end(), size);
    if (same == given.end()) {
      divisor = divisor * size;
    } else {
      given.erase(same);
    }
  }
  return product(given) / divisor;
}

Tensor reshape_op(const Node& node) {
  const Tensor x = node.input(0);
  Symbols& symbols = node.symbols();
  const Shape wanted = dims_attr_or_input(node, "shape", 1);
  Shape shape = wanted;
  int open = -1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis < x.rank() && shape[axis] == x.dim(axis)) continue;
    if (symbols.decide(shape[axis] > 0)) continue;
    const int64_t size = symbols.pin(shape[axis]);
    const bool copies = size == 0 && !flag_attr(node, "allowzero");
    if (size < -1 || (size == -1 && open >= 0) || (copies && axis >= x.rank())) {
      fail("expected a shape for ", describe(x), " with at most one -1, got ", sizes_now(symbols, wanted));
    }
    shape[axis] = copies ? x.dim(axis) : size;
    if (size == -1) open = axis;
  }
  if (open >= 0) {
    shape[open] = inferred_size(x.shape(), removed(shape, open));
    if (symbols.hint(product(shape)) != symbols.hint(x.size())) shape[open] = -1;
  }
  return reshape(x, shape);
}

Tensor flatten(const Node& node) {
  const Tensor x = node.input(0);
  const int axis = node.int_attr("axis", 1) == x.rank() ? x.rank() : axis_attr(node, std::max(x.rank(), 1), 1);
  return reshape(x, {product(head(x.shape(), axis)), product(tail(x.shape(), axis))});
}

Tensor squeeze(const Node& node) {
  const Tensor x = node.input(0);
  const Axes axes = resolve_axes(ints_attr_or_input(node, "axes", 1), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((axes.empty() || contains(axes, axis)) && node.symbols().equal(x.dim(axis), 1)) continue;
    if (contains(axes, axis)) fail("expected size 1 along axis ", axis, ", got ", describe(x));
    shape.push_back(x.dim(axis));
  }
  return reshape(x, shape);
}

Tensor unsqueeze_op(const Node& node) {
  const Tensor x = node.input(0);
  require(node.has_input(1) || node.has_attr("axes"), "expected axes, got none");
  const Ints given = ints_attr_or_input(node, "axes", 1);
  const int rank = x.rank() + static_cast<int>(given.size());
  const Axes axes = resolve_axes(given, rank);
  Shape shape;
  for (int axis = 0, next = 0; axis < rank; ++axis) shape.push_back(contains(axes, axis) ? 1 : x.dim(next++));
  return reshape(x, shape);
}

Tensor transpose_op(const Node& node) {
  const Tensor x = node.input(0);
  Ints reversed;
  for (int axis = x.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  const Ints order = node.ints_attr("perm", reversed);
  require(std::ssize(order) == x.rank(), "expected a permutation of ", x.rank(), " axes, got ", order);
  return transpose(x, resolve_axes(order, x.rank()));
}

Tensor expand_op(const Node& node) {
  const Tensor x = node.input(0);
  return broadcast_to(x, broadcast_shapes(node.symbols(), x.shape(), shape_input(node, 1)));
}

Tensor tile(const Node& node) {
  const Tensor x = node.input(0);
  shaped_input(node, 1, Types::Integers, {x.rank()});
  const Shape repeats = shape_input(node, 1);
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape.push_back(x.dim(axis) * repeats[axis]);
  return moved(x, shape, [&](Index at) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!repeats[axis].is(1)) at[axis] = at[axis] % x.dim(axis);
    }
    return at;
  });
}

Tensor concat(const Node& node) {
  const auto fallback = node.opset() < 4 ? std::optional<int64_t>(1) : std::nullopt;
  return concatenate(node.inputs(), axis_attr(node, node.input(0).rank(), fallback));
}

Tensor depth_to_space(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Any, 4);
  const int64_t block = positive_attr(node, "blocksize");
  const bool depth_first = choice_attr(node, "mode", {"DCR", "CRD"}) == 0;
  const Expr channels = divide_exactly(node, "the channel count", x.dim(1), block * block);
  return moved(x, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block}, [&](const Index& at) {
    const Expr cell = at[2] % block * block + at[3] % block;
    const Expr channel = depth_first ? cell * channels + at[1] : at[1] * (block * block) + cell;
    return Index{at[0], channel, at[2] / block, at[3] / block};
  });
}

Tensor space_to_depth(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Any, 4);
  const int64_t block = positive_attr(node, "blocksize");
  const Shape shape{x.dim(0), x.dim(1) * (block * block), divide_exactly(node, "the height", x.dim(2), block),
                    divide_exactly(node, "the width", x.dim(3), block)};
  const bool depth_first = choice_attr(node, "mode", {"DCR", "CRD"}) == 0;
  return moved(x, shape, [&](const Index& at) {
    const Expr cell = depth_first ? at[1] / x.dim(1) : at[1] % (block * block);
    const Expr channel = depth_first ? at[1] % x.dim(1) : at[1] / (block * block);
    return Index{at[0], channel, at[2] * block + cell / block, at[3] * block + cell % block};
  });
}

Tensor reverse_sequence(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Any, 2);
  const Axes axes = resolve_axes({node.int_attr("batch_axis", 1), node.int_attr("time_axis", 0)}, 2);
  const int time = axes[1];
  const Tensor lengths = shaped_input(node, 1, Types::Indices, {x.dim(axes[0])});
  node.check_range(lengths, "lengths", 0, x.dim(time));
  return moved(x, x.shape(), [&](const Index& at) {
    const Expr length = clamp(cast(Type::Index, lengths({at[axes[0]]})), 0, x.dim(time));
    return replaced(at, time, select(at[time] < length, length - 1 - at[time], at[time]));
  });
}

constexpr Operator kOperators[] = {
    {"Concat", op<concat>},
    {"DepthToSpace", op<depth_to_space>},
    {"Expand", op<expand_op>},
    {"Flatten", op<flatten>},
    {"Identity", op<identity>},
    {"Reshape", op<reshape_op>},
    {"ReverseSequence", op<reverse_sequence>},
    {"SpaceToDepth", op<space_to_depth>},
    {"Squeeze", op<squeeze>},
    {"Tile", op<tile>},
    {"Transpose", op<transpose_op>},
    {"Unsqueeze", op<unsqueeze_op>},
};

}  // namespace

Family reshaping_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
