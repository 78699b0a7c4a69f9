#include "tensor/ops.h"

#include <algorithm>

#include "base/error.h"
#include "tensor/byte_cache.h"

namespace kiln::graph {

Exprs head(const Exprs& list, int count) { return {list.begin(), list.begin() + count}; }
Exprs tail(const Exprs& list, int first) { return {list.begin() + first, list.end()}; }

Exprs joined(Exprs first, const Exprs& second) {
  for (const Expr& item : second) first.push_back(item);
  return first;
}

Exprs replaced(Exprs list, int position, const Expr& value) {
  list[position] = value;
  return list;
}

Exprs inserted(Exprs list, int position, const Expr& value) {
  list.insert(list.begin() + position, value);
  return list;
}

Exprs removed(Exprs list, int position) {
  list.erase(list.begin() + position);
  return list;
}

Exprs picked(const Exprs& list, const Axes& positions) {
  Exprs result;
  for (const int position : positions) result.push_back(list[position]);
  return result;
}

Exprs to_exprs(const Ints& values) { return {values.begin(), values.end()}; }

int resolve_axis(int64_t axis, int rank) {
  require(rank > 0, "expected a tensor with an axis ", axis, ", got a scalar");
  require(axis >= -rank && axis < rank, "expected an axis from ", -rank, " to ", rank - 1, ", got ", axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes resolve_axes(const Ints& axes, int rank) {
  Axes result;
  for (const int64_t given : axes) {
    const int axis = resolve_axis(given, rank);
    require(!contains(result, axis), "expected distinct axes, got ", axes);
    result.push_back(axis);
  }
  return result;
}

Axes axes_between(int first, int end) {
  Axes axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

bool contains(const Axes& axes, int axis) { return std::find(axes.begin(), axes.end(), axis) != axes.end(); }

bool is_now(Symbols& symbols, const Expr& size, int64_t value) {
  return symbols.hint(size) == value && symbols.equal(size, value);
}

bool same_shape(Symbols& symbols, const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [&](const Expr& x, const Expr& y) { return symbols.equal(x, y); });
}

Ints sizes_now(const Symbols& symbols, const Shape& shape) {
  Ints sizes;
  for (const Expr& size : shape) sizes.push_back(symbols.hint(size));
  return sizes;
}

std::string describe(const Tensor& x) { return cat(x.dtype(), sizes_now(x.graph().symbols, x.shape())); }

Expr is_inside(const Expr& position, const Expr& extent) { return position >= 0 && position < extent; }

Expr choose(const Expr& position, const Exprs& choices) {
  if (choices.empty()) return 0;
  Expr result = choices.back();
  for (auto i = std::ssize(choices) - 2; i >= 0; --i) result = select(eq(position, i), choices[i], result);
  return result;
}

DType widened(DType dtype) { return dtype == DType::Float16 || dtype == DType::Bfloat16 ? DType::Float32 : dtype; }

Range range_of(DType dtype) {
  const int64_t count = int64_t{1} << bits_of(dtype);
  return is_signed_integer(dtype) ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

Tensor filled(Graph& graph, DType dtype, Shape shape, const Expr& value) {
  return graph.map(dtype, std::move(shape), [&](const Index&) { return value; });
}

namespace {

Tensor table(Graph& graph, DType dtype, int64_t count, FunctionRef<Scalar(int64_t)> element) {
  Bytes bytes(byte_size(dtype, count));
  for (int64_t i = 0; i < count; ++i) write_element(dtype, bytes.data(), i, element(i));
  return graph.constant(dtype, {count}, Blob(std::move(bytes)));
}

}  // namespace

Tensor integer_table(Graph& graph, DType dtype, const Ints& values) {
  return table(graph, dtype, std::ssize(values), [&](int64_t i) { return Scalar{.integer = values[i]}; });
}

Tensor real_table(Graph& graph, DType dtype, const std::vector<double>& values) {
  return table(graph, dtype, std::ssize(values), [&](int64_t i) { return Scalar{.real = values[i]}; });
}

Tensor size_vector(Graph& graph, const Exprs& sizes) {
  if (std::all_of(sizes.begin(), sizes.end(), [](const Expr& size) { return size.is_constant(); })) {
    return integer_table(graph, DType::Int64, sizes_now(graph.symbols, sizes));
  }
  return graph.map(DType::Int64, {sizes.size()}, [&](const Index& at) { return choose(at[0], sizes); });
}

Shape broadcast_shapes(Symbols& symbols, const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(symbols, b, a);
  Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Expr& size = result[a.size() - b.size() + i];
    if (size == b[i] || is_now(symbols, b[i], 1)) continue;
    const bool stretches = is_now(symbols, size, 1);
    if (!stretches && !symbols.equal(size, b[i])) {
      fail("expected shapes that broadcast, got ", sizes_now(symbols, a), " and ", sizes_now(symbols, b));
    }
    if (stretches || b[i].is_constant()) size = b[i];
  }
  return result;
}

bool broadcasts_to(Symbols& symbols, const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(), [&](const Expr& size, const Expr& target) {
           return size == target || is_now(symbols, size, 1) || symbols.equal(size, target);
         });
}

Index broadcast_index(Symbols& symbols, const Shape& shape, const Index& index) {
  Index result = tail(index, static_cast<int>(index.size() - shape.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_now(symbols, shape[axis], 1)) result[axis] = 0;
  }
  return result;
}

Expr broadcast_at(const Tensor& x, const Index& index) {
  return x(broadcast_index(x.graph().symbols, x.shape(), index));
}

Tensor elementwise(DType dtype, const Tensor& x, UnaryFn function) {
  return x.graph().map(dtype, x.shape(), [&](const Index& at) { return function(x(at)); });
}

Tensor elementwise(DType dtype, const Tensors& operands, FunctionRef<Expr(const Exprs&)> function) {
  Graph& graph = operands.front().graph();
  Shape shape;
  for (const Tensor& operand : operands) shape = broadcast_shapes(graph.symbols, shape, operand.shape());
  return graph.map(dtype, shape, [&](const Index& at) {
    Exprs values;
    for (const Tensor& operand : operands) values.push_back(broadcast_at(operand, at));
    return function(values);
  });
}

Tensor retyped(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : x.graph().map(dtype, x.shape(), x); }

Tensor moved(const Tensor& x, Shape shape, FunctionRef<Index(const Index&)> source) {
  const Index identity = vars_over(shape);
  if (shape == x.shape() && source(identity) == identity) return x;
  return x.graph().map(x.dtype(), std::move(shape), [&](const Index& at) { return x(source(at)); });
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  Symbols& symbols = x.graph().symbols;
  if (!broadcasts_to(symbols, x.shape(), shape)) {
    fail("expected a tensor that broadcasts to ", sizes_now(symbols, shape), ", got ", describe(x));
  }
  return moved(x, shape, [&](const Index& at) { return broadcast_index(symbols, x.shape(), at); });
}

namespace {

/// Splits both shapes into runs of axes with equal products, and converts the index run by run.
Index reshaped_index(Symbols& symbols, const Index& index, const Shape& from, const Shape& to) {
  Index result;
  size_t next_from = 0;
  size_t next_to = 0;
  while (next_to < to.size()) {
    if (to[next_to].is(1)) {
      result.emplace_back(0);
      ++next_to;
      continue;
    }
    const size_t first_from = next_from;
    const size_t first_to = next_to;
    Expr from_size = 1;
    Expr to_size = to[next_to++];
    while (from_size != to_size && (next_from < from.size() || next_to < to.size())) {
      const int64_t excess = symbols.hint(from_size) - symbols.hint(to_size);
      // A symbol that equals a constant is taken for a coincidence, and one that equals a symbol for a rule.
      if (excess == 0 && !from_size.is_constant() && !to_size.is_constant() && symbols.equal(from_size, to_size)) break;
      if (next_to == to.size() || (excess <= 0 && next_from < from.size())) {
        from_size = from_size * from[next_from++];
      } else {
        to_size = to_size * to[next_to++];
      }
    }
    const size_t count = next_from - first_from;
    const Expr position =
        flatten_index(std::span(index).subspan(first_from, count), std::span(from).subspan(first_from, count));
    result = joined(result, unflatten_index(position, std::span(to).subspan(first_to, next_to - first_to)));
  }
  return result;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  Symbols& symbols = x.graph().symbols;
  if (!symbols.equal(x.size(), product(shape))) {
    fail("expected a shape with as many elements as ", describe(x), ", got ", sizes_now(symbols, shape));
  }
  if (is_now(symbols, x.size(), 0)) return filled(x.graph(), x.dtype(), shape, 0);
  return moved(x, shape, [&](const Index& at) { return reshaped_index(symbols, at, shape, x.shape()); });
}

Tensor transpose(const Tensor& x, const Axes& order) {
  return moved(x, picked(x.shape(), order), [&](const Index& at) {
    Index source(at.size());
    for (size_t axis = 0; axis < at.size(); ++axis) source[order[axis]] = at[axis];
    return source;
  });
}

Tensor move_first_axis(const Tensor& x, int to) {
  Axes order = axes_between(1, x.rank());
  order.insert(order.begin() + to, 0);
  return transpose(x, order);
}

Tensor slice(const Tensor& x, int axis, const Expr& start, const Expr& length) {
  return moved(x, replaced(x.shape(), axis, length),
               [&](const Index& at) { return replaced(at, axis, at[axis] + start); });
}

Tensors split(const Tensor& x, int axis, const Exprs& lengths) {
  Symbols& symbols = x.graph().symbols;
  Tensors parts;
  Expr start = 0;
  for (const Expr& length : lengths) {
    if (!symbols.decide(length >= 0 && length <= x.dim(axis))) break;
    parts.push_back(slice(x, axis, start, length));
    start = start + length;
  }
  if (parts.size() != lengths.size() || !symbols.equal(start, x.dim(axis))) {
    fail("expected lengths that sum to ", symbols.hint(x.dim(axis)), ", got ", sizes_now(symbols, lengths));
  }
  return parts;
}

Tensor take(const Tensor& x, int axis, const Expr& position) {
  return moved(x, removed(x.shape(), axis), [&](const Index& at) { return inserted(at, axis, position); });
}

Tensor unsqueeze(const Tensor& x, int axis) {
  return moved(x, inserted(x.shape(), axis, 1), [&](const Index& at) { return removed(at, axis); });
}

Tensor concatenate(const Tensors& parts, int axis) {
  // As in ONNX Runtime, a part of no length may have any other sizes.
  const auto has_length = [&](const Tensor& part) { return part.rank() <= axis || !part.dim(axis).is(0); };
  const auto found = std::ranges::find_if(parts, has_length);
  const Tensor& first = found == parts.end() ? parts.front() : *found;
  Symbols& symbols = first.graph().symbols;
  Tensors kept;
  for (const Tensor& part : parts) {
    if (part.dtype() != first.dtype() || part.rank() != first.rank() ||
        (has_length(part) && !same_shape(symbols, removed(part.shape(), axis), removed(first.shape(), axis)))) {
      fail("expected parts that differ only along axis ", axis, ", got ", describe(first), " and ", describe(part));
    }
    if (!is_now(symbols, part.dim(axis), 0)) kept.push_back(part);
  }
  if (kept.size() == 2 && kept[0].definition().byte_cache && axis + 1 < first.rank())
    return appended(kept[0], kept[1], axis);
  if (kept.size() > 1) return first.graph().concat(kept, axis);
  return kept.empty() ? first : kept.front();
}

Tensor stack(const Tensors& parts, int axis) {
  Tensors slabs;
  for (const Tensor& part : parts) {
    require(part.rank() == parts[0].rank(), "expected parts of rank ", parts[0].rank(), ", got rank ", part.rank());
    slabs.push_back(unsqueeze(part, axis));
  }
  return concatenate(slabs, axis);
}

Tensor reduce(Reducer reducer, DType dtype, const Tensor& x, const Axes& axes, bool keep_dims, ElementFn term) {
  Shape shape;
  Shape extents;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = contains(axes, axis);
    (reduced ? extents : shape).push_back(x.dim(axis));
    if (reduced && keep_dims) shape.emplace_back(1);
  }
  if (axes.empty()) return x.graph().map(dtype, shape, term);
  return x.graph().reduce(reducer, dtype, shape, extents, [&](const Index& at, const Index& step) {
    Index index;
    int steps = 0;
    for (int axis = 0; axis < x.rank(); ++axis) {
      index.push_back(contains(axes, axis) ? step[steps++] : at[keep_dims ? axis : axis - steps]);
    }
    return term(index);
  });
}

Tensor reduce(Reducer reducer, const Tensor& x, const Axes& axes) {
  return reduce(reducer, widened(x.dtype()), x, axes, true, x);
}

Tensor mean(const Tensor& x, const Axes& axes) {
  const Tensor total = reduce(Reducer::Sum, x, axes);
  return elementwise(total.dtype(), total, [&](const Expr& sum) { return sum / product(picked(x.shape(), axes)); });
}

Tensor position_of(Reducer reducer, const Tensor& x, int axis, bool keep_dims, bool last) {
  const Tensor best = reduce(reducer, x, {axis});
  return reduce(last ? Reducer::Max : Reducer::Min, DType::Int32, x, {axis}, keep_dims, [&](const Index& at) {
    const Expr matches = eq(x(at), broadcast_at(best, at));
    return select(is_float(x.dtype()) ? matches || is_nan(x(at)) : matches, at[axis], last ? 0 : x.dim(axis) - 1);
  });
}

}  // namespace kiln::graph
