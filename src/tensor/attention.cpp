#include "tensor/attention.h"

#include "base/error.h"
#include "ir/expr/masking.h"

namespace kiln::graph {

Tensor softmax(DType dtype, const Tensor& x, const Axes& axes, const Tensor& sink) {
  const DType wide = widened(x.dtype());
  Tensor peak = reduce(Reducer::Max, x, axes);
  if (sink) peak = elementwise(wide, {peak, sink}, [](const Exprs& v) { return max(v[0], v[1]); });
  const Tensor powers = elementwise(wide, {x, peak}, [](const Exprs& v) { return exp(v[0] - v[1]); });
  Tensor total = reduce(Reducer::Sum, powers, axes);
  if (sink) total = elementwise(wide, {total, sink, peak}, [](const Exprs& v) { return v[0] + exp(v[1] - v[2]); });
  return elementwise(dtype, {powers, total}, [](const Exprs& v) { return v[0] / v[1]; });
}

Tensor log_softmax(DType dtype, const Tensor& x, const Axes& axes) {
  const Tensor peak = reduce(Reducer::Max, x, axes);
  const auto shifted = [&](const Index& at) { return x(at) - broadcast_at(peak, at); };
  // The peak's power of 1 is kept out of the sum, or the logarithm of a near certainty would round to 0.
  const Tensor peaks =
      reduce(Reducer::Sum, peak.dtype(), x, axes, true, [&](const Index& at) { return eq(shifted(at), 0); });
  const Tensor rest = reduce(Reducer::Sum, peak.dtype(), x, axes, true,
                             [&](const Index& at) { return select(eq(shifted(at), 0), 0, exp(shifted(at))); });
  return x.graph().map(dtype, x.shape(), [&](const Index& at) {
    return shifted(at) - log1p(broadcast_at(rest, at) + (broadcast_at(peaks, at) - 1));
  });
}

Tensor weighted_values(DType dtype, const Tensor& weights, const Tensor& value) {
  const Expr group = weights.dim(1) / value.dim(1);
  const Type type = compute_type(dtype);
  return weights.graph().contract(
      dtype, replaced(weights.shape(), 3, value.dim(3)), {weights.dim(3)},
      [&](const Index& at, const Index& step) { return cast(type, weights(replaced(at, 3, step[0]))); },
      [&](const Index& at, const Index& step) { return cast(type, value({at[0], at[1] / group, step[0], at[3]})); });
}

Attention attention(const Tensor& query, const Tensor& key, const Tensor& value,
                    FunctionRef<Expr(const Index&, const Expr&)> logit, const Tensor& sink, EmptyRows empty_rows) {
  Graph& graph = query.graph();
  Symbols& symbols = graph.symbols;
  if (!same_shape(symbols, {query.dim(0), query.dim(3)}, {key.dim(0), key.dim(3)}) ||
      !same_shape(symbols, head(key.shape(), 3), head(value.shape(), 3)) ||
      !symbols.decide(key.dim(1) > 0 && eq(query.dim(1) % key.dim(1), 0))) {
    fail("expected queries [batch,n*heads,*,size], keys [batch,heads,length,size] and values [batch,heads,length,*], ",
         "got ", describe(query), ", ", describe(key), " and ", describe(value));
  }
  const Expr group = query.dim(1) / key.dim(1);
  const DType wide = widened(query.dtype());
  const Shape rows = head(query.shape(), 3);
  Attention result;
  result.products = graph.contract(
      wide, joined(rows, {key.dim(2)}), {query.dim(3)},
      [&](const Index& at, const Index& step) { return query(replaced(at, 3, step[0])); },
      [&](const Index& at, const Index& step) { return key({at[0], at[1] / group, at[3], step[0]}); });
  result.logits =
      graph.map(wide, result.products.shape(), [&](const Index& at) { return logit(at, result.products(at)); });
  result.weights = softmax(wide, result.logits, {3}, sink);
  if (empty_rows == EmptyRows::GiveZeros) {
    result.weights = elementwise(wide, {result.weights, reduce(Reducer::Max, result.logits, {3})},
                                 [](const Exprs& v) { return select(v[1] <= hidden_logit(v[1].type()), 0, v[0]); });
  }
  result.output = weighted_values(query.dtype(), result.weights, value);
  return result;
}

}  // namespace kiln::graph
