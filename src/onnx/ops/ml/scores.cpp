#include "onnx/ops/ml/scores.h"

#include <numbers>

#include "tensor/attention.h"
#include "tensor/products.h"

namespace kiln::onnx::ops {
namespace {

/// With Winitzki's approximation of the inverse error function, as in ONNX's reference.
Expr probit(const Expr& probability) {
  constexpr double kShape = 0.147;
  const Expr x = probability * 2 - 1;
  const Expr logarithm = log((1 - x) * (1 + x));
  const Expr middle = logarithm * 0.5 + 2 / (std::numbers::pi * kShape);
  const Expr size = sqrt(max(sqrt(middle * middle - logarithm / kShape) - middle, 0)) * std::numbers::sqrt2;
  return select(x < 0, -size, size);
}

/// Scores of zero take no share.
Tensor softmax_zero(const Tensor& scores) {
  const Tensor peak = reduce(Reducer::Max, scores, {1});
  const Tensor shares = elementwise(scores.dtype(), {scores, peak},
                                    [](const Exprs& v) { return select(abs(v[0]) > 1e-7, exp(v[0] - v[1]), 0); });
  return elementwise(scores.dtype(), {shares, reduce(Reducer::Sum, shares, {1})},
                     [](const Exprs& v) { return v[0] / v[1]; });
}

}  // namespace

Tensor feature_rows(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  return x.rank() == 1 ? unsqueeze(x, 0) : typed_input(node, 0, Types::Numbers, 2);
}

Tensor float_rows(const Node& node) { return retyped(feature_rows(node), DType::Float32); }

Tensor matrix_attr(const Node& node, std::string_view name, int64_t rows, const Expr& columns) {
  const Tensor list = real_table(node.graph(), DType::Float32, node.floats_attr(name));
  const Shape shape{rows, node.symbols().pin(columns)};
  require(list.size() == product(shape), "attribute \"", name, "\": expected ", rows, " times ", shape[1],
          " values, got ", list.size());
  return node.graph().constant(DType::Float32, shape, list.definition().data);
}

Tensor vector_attr(const Node& node, std::string_view name, int64_t count) {
  std::vector<double> values = node.floats_attr(name);
  require(std::ssize(values) >= count, "attribute \"", name, "\": expected ", count, " values, got ", values.size());
  values.resize(count);
  return real_table(node.graph(), DType::Float32, values);
}

Tensor row_products(const Tensor& x, const Tensor& weights) { return matmul(x.dtype(), x, transpose(weights, {1, 0})); }

Tensor labels_attr(const Node& node, std::string_view integers, std::string_view strings) {
  const Ints codes = node.has_attr(strings) ? node.codes_attr(strings) : Ints();
  if (!codes.empty()) return integer_table(node.graph(), DType::String, codes);
  const Ints numbers = node.ints_attr(integers);
  require(!numbers.empty(), "attribute \"", integers, "\": expected values, got none");
  return integer_table(node.graph(), DType::Int64, numbers);
}

Tensor labels_at(const Tensor& labels, const Tensor& positions) {
  return elementwise(labels.dtype(), positions, [&](const Expr& position) {
    return labels({clamp(cast(Type::Index, position), 0, labels.dim(0) - 1)});
  });
}

Transform transform_attr(const Node& node) {
  return enum_attr<Transform>(node, "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Tensor transformed(const Tensor& scores, Transform transform) {
  switch (transform) {
    case Transform::None: break;
    case Transform::Softmax: return softmax(scores.dtype(), scores, {1});
    case Transform::Logistic: return elementwise(scores.dtype(), scores, &sigmoid);
    case Transform::SoftmaxZero: return softmax_zero(scores);
    case Transform::Probit: return elementwise(scores.dtype(), scores, &probit);
  }
  return scores;
}

Tensor transformed_targets(const Tensor& scores, Transform transform) {
  return scores.dim(1).is(1) && transform != Transform::Probit ? scores : transformed(scores, transform);
}

Tensor both_classes(const Tensor& score, Transform transform, bool is_probability) {
  const bool is_logistic = transform == Transform::Logistic;
  const Tensor both = score.graph().map(score.dtype(), {score.dim(0), 2}, [&](const Index& at) {
    const Expr second = score({at[0], 0});
    return select(at[1] > 0, second, is_probability && !is_logistic ? 1 - second : -second);
  });
  return is_logistic || transform == Transform::Probit ? transformed(both, transform) : both;
}

}  // namespace kiln::onnx::ops
