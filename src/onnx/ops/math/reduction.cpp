// Reductions, running totals and the softmax family.
#include "onnx/ops/families.h"
#include "tensor/attention.h"

namespace kiln::onnx::ops {
namespace {

/// What the Reduce operators share.
struct Reduction {
  Reduction(const Node& node, Types types)
      : x(typed_input(node, 0, types)), keep_dims(strict_flag_attr(node, "keepdims", true)) {
    for (const int64_t given : ints_attr_or_input(node, "axes", 1)) {
      const int axis = resolve_axis(given, x.rank());
      if (!contains(axes, axis)) axes.push_back(axis);
    }
    if (axes.empty() && !strict_flag_attr(node, "noop_with_empty_axes")) axes = axes_between(0, x.rank());
  }

  /// In the operator's type.
  Tensor of(Reducer reducer, UnaryFn term) const { return in_type(x.dtype(), reducer, term); }

  Tensor in_type(DType dtype, Reducer reducer, UnaryFn term) const {
    return reduce(reducer, dtype, x, axes, keep_dims, [&](const Index& at) { return term(x(at)); });
  }

  /// Roots and logarithms of integers are taken in float32.
  DType real_dtype() const { return is_float(x.dtype()) ? widened(x.dtype()) : DType::Float32; }
  Expr real(const Expr& value) const { return cast(compute_type(real_dtype()), value); }

  Tensor x;
  bool keep_dims;
  Axes axes;
};

Expr itself(const Expr& x) { return x; }
Expr square(const Expr& x) { return x * x; }

template <Reducer kReducer, Expr (*Term)(const Expr&)>
Outputs plain_reduction(const Node& node) {
  return Reduction(node, Types::Numbers).of(kReducer, Term);
}

Tensor extreme(const Node& node, Reducer reducer) {
  const Reduction reduction(node, Types::NumbersOrBool);
  const DType dtype = reduction.x.dtype();
  if (is_float(dtype) || bits_of(dtype) >= 32) return reduction.of(reducer, &itself);
  // Over no elements the result is a limit of the small type, not of int32.
  const Range range = dtype == DType::Bool ? Range{0, 1} : range_of(dtype);
  const Tensor wide = reduction.in_type(DType::Int32, reducer, &itself);
  return elementwise(dtype, wide, [&](const Expr& x) { return clamp(x, range.min, range.max); });
}

Tensor reduce_max(const Node& node) { return extreme(node, Reducer::Max); }
Tensor reduce_min(const Node& node) { return extreme(node, Reducer::Min); }

Tensor reduce_mean(const Node& node) {
  const Reduction reduction(node, Types::Numbers);
  const Tensor& x = reduction.x;
  return elementwise(x.dtype(), reduction.in_type(widened(x.dtype()), Reducer::Sum, &itself),
                     [&](const Expr& sum) { return sum / product(picked(x.shape(), reduction.axes)); });
}

Tensor function_of_sum(const Node& node, UnaryFn term, UnaryFn function) {
  const Reduction reduction(node, Types::Numbers);
  const Tensor sum =
      reduction.in_type(reduction.real_dtype(), Reducer::Sum, [&](const Expr& x) { return term(reduction.real(x)); });
  return elementwise(reduction.x.dtype(), sum, function);
}

Tensor reduce_l2(const Node& node) {
  return function_of_sum(node, &square, [](const Expr& sum) { return sqrt(sum); });
}

Tensor reduce_log_sum(const Node& node) {
  return function_of_sum(node, &itself, [](const Expr& sum) { return log(sum); });
}

Tensor reduce_log_sum_exp(const Node& node) {
  const Reduction reduction(node, Types::Numbers);
  const Tensor x = retyped(reduction.x, reduction.real_dtype());
  // An infinite peak would cancel to NaN.
  const double largest = x.type() == Type::F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const Tensor peak = elementwise(x.dtype(), reduce(Reducer::Max, x, reduction.axes),
                                  [&](const Expr& value) { return clamp(value, -largest, largest); });
  const Tensor sum = reduce(Reducer::Sum, x.dtype(), x, reduction.axes, reduction.keep_dims,
                            [&](const Index& at) { return exp(x(at) - broadcast_at(peak, at)); });
  return elementwise(reduction.x.dtype(), {sum, reshape(peak, sum.shape())},
                     [](const Exprs& v) { return log(v[0]) + v[1]; });
}

Tensor arg_extreme(const Node& node, Reducer reducer) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  const int axis = axis_attr(node, x.rank(), 0);
  if (!node.symbols().decide(x.dim(axis) > 0)) fail("expected elements along axis ", axis, ", got ", describe(x));
  return retyped(
      position_of(reducer, x, axis, strict_flag_attr(node, "keepdims", true), flag_attr(node, "select_last_index")),
      DType::Int64);
}

Tensor arg_max(const Node& node) { return arg_extreme(node, Reducer::Max); }
Tensor arg_min(const Node& node) { return arg_extreme(node, Reducer::Min); }

Tensor cumulate(const Node& node, Reducer reducer) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  const int axis = resolve_axis(int_input(node, 1), x.rank());
  const bool exclusive = flag_attr(node, "exclusive");
  const bool reverse = flag_attr(node, "reverse");
  const auto turned = [&](const Index& at) { return reverse ? replaced(at, axis, x.dim(axis) - 1 - at[axis]) : at; };
  const Tensor totals = node.graph().scan(reducer, widened(x.dtype()), x.shape(), axis, [&](const Index& at) {
    if (!exclusive) return x(turned(at));
    return select(at[axis] > 0, x(turned(replaced(at, axis, at[axis] - 1))), identity_of(reducer, x.type()));
  });
  return retyped(moved(totals, x.shape(), turned), x.dtype());
}

Tensor cumulative_sum(const Node& node) { return cumulate(node, Reducer::Sum); }
Tensor cumulative_product(const Node& node) { return cumulate(node, Reducer::Product); }

Expr log_add_exp(const Expr& a, const Expr& b) {
  // Equal infinities have no difference.
  return max(a, b) + log1p(exp(select(eq(a, b), 0, -abs(a - b))));
}

/// Each pass doubles the reach. A sum of powers under one common peak would underflow in the early prefixes.
Tensor log_cumulative_sum_exp(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 1);
  const int axis = axis_attr(node, x.rank(), 0);
  Tensor totals = x;
  for (int64_t reach = 1; node.symbols().decide(x.dim(axis) > reach); reach *= 2) {
    totals = node.graph().map(widened(x.dtype()), x.shape(), [&](const Index& at) {
      return select(at[axis] < reach, totals(at),
                    log_add_exp(totals(at), totals(replaced(at, axis, at[axis] - reach))));
    });
  }
  return retyped(totals, x.dtype());
}

/// Before opset 13 a row is everything from the axis on.
Axes row_axes(const Node& node, const Tensor& x) {
  if (node.opset() >= 13) return {axis_attr(node, x.rank(), -1)};
  return axes_between(axis_attr(node, x.rank(), 1), x.rank());
}

Tensor softmax_op(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  return softmax(x.dtype(), x, row_axes(node, x));
}

Tensor log_softmax_op(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  return log_softmax(x.dtype(), x, row_axes(node, x));
}

Tensor hardmax(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  const Axes axes = row_axes(node, x);
  const int axis = axes.front();
  const Shape around = joined(head(x.shape(), axis), tail(x.shape(), axes.back() + 1));
  const Tensor rows = reshape(x, inserted(around, axis, product(picked(x.shape(), axes))));
  const Tensor winner = position_of(Reducer::Max, rows, axis, true, false);
  const auto is_winner = [&](const Index& at) { return eq(broadcast_at(winner, at), at[axis]); };
  return reshape(node.graph().map(x.dtype(), rows.shape(), is_winner), x.shape());
}

constexpr Operator kOperators[] = {
    {"ArgMax", op<arg_max>},
    {"ArgMin", op<arg_min>},
    {"CumProd", op<cumulative_product>},
    {"CumSum", op<cumulative_sum>},
    {"Hardmax", op<hardmax>},
    {"LogCumSumExp", op<log_cumulative_sum_exp>},
    {"LogSoftmax", op<log_softmax_op>},
    {"ReduceL1", plain_reduction<Reducer::Sum, abs>},
    {"ReduceL2", op<reduce_l2>},
    {"ReduceLogSum", op<reduce_log_sum>},
    {"ReduceLogSumExp", op<reduce_log_sum_exp>},
    {"ReduceMax", op<reduce_max>},
    {"ReduceMean", op<reduce_mean>},
    {"ReduceMin", op<reduce_min>},
    {"ReduceProd", plain_reduction<Reducer::Product, itself>},
    {"ReduceSum", plain_reduction<Reducer::Sum, itself>},
    {"ReduceSumSquare", plain_reduction<Reducer::Sum, square>},
    {"Softmax", op<softmax_op>},
};

}  // namespace

Family reduction_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
