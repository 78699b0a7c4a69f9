#pragma once

#include "ir/graph/graph.h"

// The tensor algebra that operators are written in. A misuse that a model can cause throws an Error.
namespace kiln::graph {

using Tensors = std::vector<Tensor>;
using Ints = std::vector<int64_t>;
using Axes = std::vector<int>;
using UnaryFn = FunctionRef<Expr(const Expr& x)>;

// Edits of a shape or an index.
Exprs head(const Exprs& list, int count);
Exprs tail(const Exprs& list, int first);
Exprs joined(Exprs first, const Exprs& second);
Exprs replaced(Exprs list, int position, const Expr& value);
Exprs inserted(Exprs list, int position, const Expr& value);
Exprs removed(Exprs list, int position);
Exprs picked(const Exprs& list, const Axes& positions);
Exprs to_exprs(const Ints& values);

/// A negative axis counts from the end.
int resolve_axis(int64_t axis, int rank);
/// Keeps their order, and refuses one that is repeated.
Axes resolve_axes(const Ints& axes, int rank);
Axes axes_between(int first, int end);
bool contains(const Axes& axes, int axis);

/// Whether `size` has that value. Only a yes is guarded, so a no must be right for every size.
bool is_now(Symbols& symbols, const Expr& size, int64_t value);
bool same_shape(Symbols& symbols, const Shape& a, const Shape& b);
/// The type and the first run's sizes, as in "float32[2,3]".
std::string describe(const Tensor& x);
Ints sizes_now(const Symbols& symbols, const Shape& shape);
/// Whether a position lies in [0, extent).
Expr is_inside(const Expr& position, const Expr& extent);
/// choices[position], as a chain of selects.
Expr choose(const Expr& position, const Exprs& choices);

/// The type that sums and statistics of `dtype` are kept in.
DType widened(DType dtype);
/// The values of an integer type of up to 32 bits.
Range range_of(DType dtype);

Tensor filled(Graph& graph, DType dtype, Shape shape, const Expr& value);
Tensor integer_table(Graph& graph, DType dtype, const Ints& values);
Tensor real_table(Graph& graph, DType dtype, const std::vector<double>& values);
/// An int64 vector of sizes, which may hold symbols.
Tensor size_vector(Graph& graph, const Exprs& sizes);

Shape broadcast_shapes(Symbols& symbols, const Shape& a, const Shape& b);
bool broadcasts_to(Symbols& symbols, const Shape& from, const Shape& to);
/// The index into `shape` for an index of a shape that it broadcasts to.
Index broadcast_index(Symbols& symbols, const Shape& shape, const Index& index);
Expr broadcast_at(const Tensor& x, const Index& index);

Tensor elementwise(DType dtype, const Tensor& x, UnaryFn function);
/// Broadcasts the operands against each other.
Tensor elementwise(DType dtype, const Tensors& operands, FunctionRef<Expr(const Exprs& values)> function);
/// Changes the type without rounding to it.
Tensor retyped(const Tensor& x, DType dtype);

// Movement. Each gives `x` itself where nothing moves.
Tensor moved(const Tensor& x, Shape shape, FunctionRef<Index(const Index& index)> source);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor transpose(const Tensor& x, const Axes& order);
/// The others keep their order.
Tensor move_first_axis(const Tensor& x, int to);
Tensor slice(const Tensor& x, int axis, const Expr& start, const Expr& length);
Tensors split(const Tensor& x, int axis, const Exprs& lengths);
/// The slice at one position, without that axis.
Tensor take(const Tensor& x, int axis, const Expr& position);
Tensor unsqueeze(const Tensor& x, int axis);
/// Checks that the parts fit, and leaves out the empty ones.
Tensor concatenate(const Tensors& parts, int axis);
Tensor stack(const Tensors& parts, int axis);

/// Combines `term`, a function of an index of `x`, over `axes`.
Tensor reduce(Reducer reducer, DType dtype, const Tensor& x, const Axes& axes, bool keep_dims, ElementFn term);
/// A statistic: its type is widened and the axes stay, with size 1.
Tensor reduce(Reducer reducer, const Tensor& x, const Axes& axes);
Tensor mean(const Tensor& x, const Axes& axes);
/// The int32 position of the first or last element that is the Min or the Max. A NaN wins.
Tensor position_of(Reducer reducer, const Tensor& x, int axis, bool keep_dims, bool last);

}  // namespace kiln::graph
