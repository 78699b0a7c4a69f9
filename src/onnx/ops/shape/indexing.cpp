// Gathers and scatters: operators whose positions come from data.
#include "onnx/ops/shape/indexing.h"

#include "onnx/ops/families.h"
#include "onnx/ops/shape/overwriting.h"

namespace kiln::onnx::ops {
namespace {

void check_positions(const Node& node, const Tensor& indices, const Expr& extent) {
  require(node.symbols().decide(extent > 0 || eq(indices.size(), 0)), "expected no indices into an empty axis");
  node.check_indices(indices, extent);
}

Tensor gather_op(const Node& node) {
  const Tensor x = node.input(0);
  return gather(node, x, typed_input(node, 1, Types::Indices), axis_attr(node, x.rank(), 0));
}

/// Input 1 of GatherElements and ScatterElements: a position along `axis` for each element.
Tensor element_indices(const Node& node, const Tensor& x, int axis) {
  const Tensor indices = typed_input(node, 1, Types::Indices, x.rank());
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis && !node.symbols().decide(indices.dim(other) <= x.dim(other))) {
      fail("expected indices no larger than ", describe(x), " along axis ", other, ", got ", describe(indices));
    }
  }
  check_positions(node, indices, x.dim(axis));
  return indices;
}

Tensor gather_elements(const Node& node) {
  const Tensor x = node.input(0);
  const int axis = axis_attr(node, x.rank(), 0);
  const Tensor indices = element_indices(node, x, axis);
  return moved(x, indices.shape(),
               [&](const Index& at) { return replaced(at, axis, safe_position(indices(at), x.dim(axis))); });
}

/// Input 1 of GatherND and ScatterND: tuples that address the axes of `x` from `first_axis` on.
class Tuples {
 public:
  Tuples(const Node& node, const Tensor& x, int first_axis)
      : indices_(ranked_input(node, 1, Types::Indices, first_axis + 1)), rank_(indices_.rank() - 1) {
    const int64_t length = node.symbols().pin(indices_.dim(-1));
    if (first_axis + length > x.rank() ||
        !same_shape(node.symbols(), head(x.shape(), first_axis), head(indices_.shape(), first_axis))) {
      fail("expected index tuples that fit ", describe(x), " from axis ", first_axis, ", got ", describe(indices_));
    }
    extents_ = head(tail(x.shape(), first_axis), static_cast<int>(length));
    shape_ = joined(head(indices_.shape(), rank_), tail(x.shape(), first_axis + static_cast<int>(length)));
    for (int i = 0; i < length; ++i) check_positions(node, take(indices_, rank_, i), extents_[i]);
  }

  /// The shape of all the slices together.
  const Shape& shape() const { return shape_; }

  Index address(const Index& at, Expr (*resolve)(const Expr&, const Expr&)) const {
    Index result;
    for (size_t i = 0; i < extents_.size(); ++i) {
      result.push_back(resolve(indices_(joined(head(at, rank_), {i})), extents_[i]));
    }
    return joined(result, tail(at, rank_));
  }

 private:
  Tensor indices_;
  int rank_;
  Shape extents_;
  Shape shape_;
};

Tensor gather_nd(const Node& node) {
  const Tensor x = node.input(0);
  const int64_t given = node.int_attr("batch_dims", 0);
  require(given >= 0 && given < x.rank(), "expected batch_dims below the rank ", x.rank(), ", got ", given);
  const int batch_rank = static_cast<int>(given);
  const Tuples tuples(node, x, batch_rank);
  return moved(x, tuples.shape(),
               [&](const Index& at) { return joined(head(at, batch_rank), tuples.address(at, safe_position)); });
}

/// Not clamped, since a scatter drops what is out of range.
Expr wrapped_position(const Expr& value, const Expr& extent) {
  const Expr position = cast(Type::Index, value);
  return select(position < 0, position + extent, position);
}

/// The first value counts as one of the updates. The mean of integers is floored.
Tensor scatter_means(const Tensor& x, const Tensor& updates, FunctionRef<Index(const Index&)> target) {
  Graph& graph = x.graph();
  const bool is_real_mean = is_float(x.dtype());
  const DType wide = is_real_mean ? widened(x.dtype()) : x.dtype() == DType::Uint64 ? DType::Uint64 : DType::Int64;
  const Tensor sums = graph.scatter(retyped(x, wide), updates.shape(), target, updates, Reducer::Sum);
  const Tensor counts = graph.scatter(
      filled(graph, DType::Int32, x.shape(), 1), updates.shape(), target, [](const Index&) { return Expr(1); },
      Reducer::Sum);
  return elementwise(x.dtype(), {sums, counts}, [&](const Exprs& v) {
    const Expr count = cast(sums.type(), v[1]);
    return is_real_mean ? v[0] / count : select(v[0] % count < 0, v[0] / count - 1, v[0] / count);
  });
}

Tensor scatter_updates(const Node& node, const Shape& shape, FunctionRef<Index(const Index&)> target) {
  constexpr std::optional<Reducer> kReducers[] = {std::nullopt, Reducer::Sum, Reducer::Product, Reducer::Min,
                                                  Reducer::Max};
  const int reduction = choice_attr(node, "reduction", {"none", "add", "mul", "min", "max", "mean"});
  const Tensor updates = shaped_like(node, 2, node.input(0), shape);
  if (reduction == std::ssize(kReducers)) return scatter_means(typed_input(node, 0, Types::Numbers), updates, target);
  const auto reducer = kReducers[reduction];
  const Tensor x = typed_input(node, 0, reducer ? Types::NumbersOrBool : Types::Any);
  if (!reducer) return overwritten(x, updates, target);
  const Tensor base = retyped(x, x.dtype() == DType::Bool ? DType::Int32 : widened(x.dtype()));
  return retyped(node.graph().scatter(base, shape, target, updates, reducer), x.dtype());
}

Tensor scatter_elements(const Node& node) {
  const Tensor x = node.input(0);
  const int axis = axis_attr(node, x.rank(), 0);
  const Tensor indices = element_indices(node, x, axis);
  return scatter_updates(node, indices.shape(), [&](const Index& at) {
    return replaced(at, axis, wrapped_position(indices(at), x.dim(axis)));
  });
}

Tensor scatter_nd(const Node& node) {
  const Tuples tuples(node, node.input(0), 0);
  return scatter_updates(node, tuples.shape(), [&](const Index& at) { return tuples.address(at, wrapped_position); });
}

Tensor tensor_scatter(const Node& node) {
  const Tensor cache = ranked_input(node, 0, Types::Any, 2);
  const int axis = axis_attr(node, cache.rank(), -2);
  require(axis > 0, "expected an axis other than the batch axis, got 0");
  const Expr length = input_like(node, 1, cache, cache.rank()).dim(axis);
  const Tensor update = shaped_input(node, 1, Types::Any, replaced(cache.shape(), axis, length));
  if (!node.symbols().decide(length <= cache.dim(axis))) {
    fail("expected an update no longer than the cache ", describe(cache), ", got ", describe(update));
  }
  const Tensor starts = optional_shaped_input(node, 2, Types::Indices, {cache.dim(0)});
  const bool circular = choice_attr(node, "mode", {"linear", "circular"}) == 1;
  if (starts && !circular) node.check_range(starts, "write indices", 0, cache.dim(axis) - length);
  const auto target = [&](const Index& at) {
    const Expr position = starts ? cast(Type::Index, starts({at[0]})) + at[axis] : at[axis];
    return replaced(at, axis, circular ? position % cache.dim(axis) : position);
  };
  return node.graph().scatter(cache, update.shape(), target, update);
}

Tensor one_hot(const Node& node) {
  const Tensor indices = typed_input(node, 0, Types::Numbers);
  const double real_depth = is_float(node.input(1).dtype()) ? float_input(node, 1) : -1;
  const bool is_real_size = real_depth >= 0 && real_depth <= INT32_MAX;
  const Expr depth = is_real_size ? static_cast<int64_t>(real_depth) : size_input(node, 1);
  require(node.symbols().decide(depth > 0), "expected a positive depth, got ", node.symbols().hint(depth));
  const Tensor values = shaped_input(node, 2, Types::Any, {2});
  const int axis = axis_attr(node, indices.rank() + 1, -1);
  return node.graph().map(values.dtype(), inserted(indices.shape(), axis, depth), [&](const Index& at) {
    return select(eq(wrapped_position(indices(removed(at, axis)), depth), at[axis]), values({1}), values({0}));
  });
}

constexpr Operator kOperators[] = {
    {"Gather", op<gather_op>},     {"GatherElements", op<gather_elements>}, {"GatherND", op<gather_nd>},
    {"OneHot", op<one_hot>},       {"Scatter", op<scatter_elements>},       {"ScatterElements", op<scatter_elements>},
    {"ScatterND", op<scatter_nd>}, {"TensorScatter", op<tensor_scatter>},
};

}  // namespace

Shape gathered_shape(const Tensor& x, const Tensor& indices, int axis) {
  return joined(joined(head(x.shape(), axis), indices.shape()), tail(x.shape(), axis + 1));
}

Index gathered_index(const Tensor& x, const Tensor& indices, int axis, const Index& at) {
  const Expr position = safe_position(indices(head(tail(at, axis), indices.rank())), x.dim(axis));
  return joined(joined(head(at, axis), {position}), tail(at, axis + indices.rank()));
}

Tensor gather(const Node& node, const Tensor& x, const Tensor& indices, int axis) {
  check_positions(node, indices, x.dim(axis));
  return moved(x, gathered_shape(x, indices, axis),
               [&](const Index& at) { return gathered_index(x, indices, axis, at); });
}

Family indexing_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
