#include "ir/graph/graph.h"

#include <algorithm>

#include "base/error.h"
#include "ir/expr/rewrite.h"

namespace kiln::graph {
namespace {

Expr held_as(DType dtype, const Expr& value) {
  return is_float(dtype) ? cast(compute_type(dtype), value) : narrow(dtype, value);
}

Shape as_sizes(Shape shape) {
  for (Expr& size : shape) size = cast(Type::Index, size);
  return shape;
}

Definition over(Kind kind, DType dtype, Shape shape, Shape extents = {}) {
  return {.kind = kind, .dtype = dtype, .shape = as_sizes(std::move(shape)), .extents = as_sizes(std::move(extents))};
}

// An expression has few Vars, so where a tensor of high rank is reduced along many axes, one Var counts through them
// all.
Index steps_of(Definition& definition) {
  constexpr size_t kMostVars = 40;
  const int rank = static_cast<int>(definition.shape.size());
  if (rank + definition.extents.size() <= kMostVars) return vars_over(definition.extents, rank);
  const Shape extents = std::exchange(definition.extents, {product(definition.extents)});
  return unflatten_index(var(rank, definition.extents[0]), extents);
}

// A balanced tree of selects, so that thousands of parts stay shallow.
Expr select_part(const Graph& graph, std::span<const int> parts, int axis, Index index) {
  if (parts.size() == 1) return load(parts[0], graph[parts[0]].dtype, std::move(index));
  const auto first = parts.first(parts.size() / 2);
  Expr boundary = 0;
  for (const int part : first) boundary = boundary + graph[part].shape[axis];
  const Expr is_first = index[axis] < boundary;
  const Expr from_first = select_part(graph, first, axis, index);
  index[axis] = index[axis] - boundary;
  return select(is_first, from_first, select_part(graph, parts.subspan(first.size()), axis, std::move(index)));
}

}  // namespace

const Definition& Tensor::definition() const {
  if (graph_ == nullptr) bug("an absent tensor was used");
  return (*graph_)[id_];
}

const Expr& Tensor::dim(int axis) const {
  require(axis >= -rank() && axis < rank(), "expected a tensor with an axis ", axis, ", got the shape ", shape());
  return shape()[axis < 0 ? axis + rank() : axis];
}

Expr Tensor::operator()(const Index& index) const {
  const Definition& self = definition();
  if (index.size() != self.shape.size()) bug("the index ", index, " does not fit the shape ", self.shape);
  const auto is_constant = [](const Expr& position) { return position.is_constant(); };
  const bool is_at_hand = self.kind == Kind::Constant && (self.data.source() == nullptr || self.data.size() <= 8);
  if (is_at_hand && std::all_of(index.begin(), index.end(), is_constant)) {
    const int64_t position = flatten_index(as_sizes(index), self.shape)->value.integer;
    const bool is_inside = position >= 0 && position < self.data.size() * 8 / bits_of(self.dtype);
    return constant(type(), is_inside ? read_element(self.dtype, self.data.read()->data(), position) : Scalar{});
  }
  return load(id_, self.dtype, index);
}

Tensor Graph::add(Definition definition) {
  if (definition.origin < 0) definition.origin = static_cast<int>(origins.size()) - 1;
  definitions_.push_back(std::move(definition));
  return tensor(size() - 1);
}

Tensor Graph::input(DType dtype, Shape shape) {
  inputs.push_back(size());
  return add(over(Kind::Input, dtype, std::move(shape)));
}

Tensor Graph::constant(DType dtype, Shape shape, Blob data) {
  Definition result = over(Kind::Constant, dtype, std::move(shape));
  result.data = std::move(data);
  return add(std::move(result));
}

Tensor Graph::map(DType dtype, Shape shape, ElementFn element) {
  Definition result = over(Kind::Map, dtype, std::move(shape));
  result.body = {held_as(dtype, element(vars_over(result.shape)))};
  return add(std::move(result));
}

Tensor Graph::reduce(Reducer reducer, DType dtype, Shape shape, Shape extents, TermFn term) {
  Definition result = over(Kind::Reduce, dtype, std::move(shape), std::move(extents));
  result.body = {cast(compute_type(dtype), term(vars_over(result.shape), steps_of(result)))};
  result.reducer = reducer;
  return add(std::move(result));
}

Tensor Graph::contract(DType dtype, Shape shape, Shape extents, TermFn left, TermFn right) {
  Definition result = over(Kind::Contract, dtype, std::move(shape), std::move(extents));
  const Index index = vars_over(result.shape);
  const Index step = steps_of(result);
  result.body = {cast(compute_type(dtype), left(index, step)), cast(compute_type(dtype), right(index, step))};
  result.reducer = Reducer::Sum;
  return add(std::move(result));
}

Tensor Graph::concat(const std::vector<Tensor>& parts, int axis) {
  Definition result = over(Kind::Concat, parts.at(0).dtype(), parts[0].shape());
  result.axis = axis < 0 ? axis + parts[0].rank() : axis;
  Expr& length = result.shape.at(result.axis) = 0;
  for (const Tensor& part : parts) {
    if (part.dim(axis).is(0)) continue;
    length = length + part.dim(axis);
    result.operands.push_back(part.id());
  }
  if (result.operands.size() <= 1) return result.operands.empty() ? parts[0] : tensor(result.operands[0]);
  return add(std::move(result));
}

Tensor Graph::scan(Reducer reducer, DType dtype, Shape shape, int axis, ElementFn element) {
  Definition result = over(Kind::Scan, dtype, std::move(shape));
  result.body = {cast(compute_type(dtype), element(vars_over(result.shape)))};
  result.reducer = reducer;
  result.axis = axis < 0 ? axis + static_cast<int>(result.shape.size()) : axis;
  return add(std::move(result));
}

Tensor Graph::scatter(const Tensor& base, Shape extents, FunctionRef<Index(const Index& step)> target, ElementFn value,
                      std::optional<Reducer> reducer) {
  Definition result = over(Kind::Scatter, base.dtype(), base.shape(), std::move(extents));
  const Index step = steps_of(result);
  result.body = {held_as(base.dtype(), value(step))};
  for (const Expr& position : target(step)) result.body.push_back(cast(Type::Index, position));
  if (result.body.size() != result.shape.size() + 1) bug("a scatter's target does not fit the shape ", result.shape);
  result.operands = {base.id()};
  result.reducer = reducer;
  return add(std::move(result));
}

Tensor Graph::sort(const Tensor& keys, bool descending, const Expr& count) {
  Definition result = over(Kind::Sort, DType::Int32, keys.shape(), {keys.dim(-1)});
  result.axis = keys.rank() - 1;
  if (count.defined()) result.shape.back() = cast(Type::Index, count);
  Index index = vars_over(keys.shape());
  index.back() = var(keys.rank(), keys.dim(-1));
  result.body = {keys(index)};
  result.descending = descending;
  return add(std::move(result));
}

Tensor Graph::suppress(const Tensor& scores, ElementFn candidate, TermFn conflict, const Expr& limit) {
  const Expr& length = scores.dim(-1);
  Definition result = over(Kind::Suppress, DType::Int32, scores.shape(), {length, length});
  result.axis = scores.rank() - 1;
  result.shape.back() = 1 + cast(Type::Index, limit) + length;
  Index index = vars_over(scores.shape());
  index.back() = var(scores.rank(), length);
  result.body = {scores(index), candidate(index), conflict(index, {var(scores.rank() + 1, length)})};
  result.descending = true;
  return add(std::move(result));
}

Index vars_over(const Shape& extents, int first) {
  Index index;
  index.reserve(extents.size());
  for (const Expr& extent : extents) index.push_back(var(first++, extent));
  return index;
}

std::vector<int> operands_of(const Definition& definition) {
  std::vector<int> ids = definition.operands;
  for (const Expr& read : loads_in(definition.body)) ids.push_back(read->id);
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

Counter loop_of(const Graph& graph, int id, const std::vector<int>& operands, FunctionRef<Counter(int id)> of_operand) {
  if (graph.symbols.counters().empty() || is_part_of_loop(graph[id].kind)) return {};
  for (const int operand : operands) {
    if (Counter counter = of_operand(operand)) return counter;
  }
  return graph.symbols.counter_in(graph[id].body);
}

Definition expand(const Graph& graph, const Definition& definition) {
  Definition result = definition;
  if (definition.kind == Kind::Contract) {
    result.kind = Kind::Reduce;
    result.body = {definition.body[0] * definition.body[1]};
  } else if (definition.kind == Kind::Concat) {
    result.kind = Kind::Map;
    result.body = {select_part(graph, definition.operands, definition.axis, vars_over(definition.shape))};
    result.operands.clear();
  }
  return result;
}

}  // namespace kiln::graph
