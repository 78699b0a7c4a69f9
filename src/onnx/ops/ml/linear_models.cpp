// Linear classifiers and regressors.
#include "onnx/ops/families.h"
#include "onnx/ops/ml/scores.h"

namespace kiln::onnx::ops {
namespace {

Tensor linear_scores(const Node& node, int64_t count) {
  const Tensor x = float_rows(node);
  const Tensor products = row_products(x, matrix_attr(node, "coefficients", count, x.dim(1)));
  if (node.floats_attr("intercepts", std::vector<double>()).empty()) return products;
  return elementwise(DType::Float32, {products, matrix_attr(node, "intercepts", 1, count)},
                     [](const Exprs& v) { return v[0] + v[1]; });
}

Tensors linear_classifier(const Node& node) {
  const Tensor labels = labels_attr(node, "classlabels_ints");
  const bool has_one_score = labels.size().is(2) && node.floats_attr("intercepts", std::vector<double>()).size() == 1;
  const Tensor scores = linear_scores(node, has_one_score ? 1 : node.symbols().pin(labels.size()));
  const Transform transform = transform_attr(node);
  if (!has_one_score)
    return {labels_at(labels, position_of(Reducer::Max, scores, 1, false, false)),
            transformed_targets(scores, transform)};
  const Tensor is_second = elementwise(DType::Int32, take(scores, 1, 0), [](const Expr& score) { return score > 0; });
  return {labels_at(labels, is_second), both_classes(scores, transform, true)};
}

Tensor linear_regressor(const Node& node) {
  return transformed_targets(linear_scores(node, positive_attr(node, "targets", 1)), transform_attr(node));
}

constexpr Operator kOperators[] = {
    {"ai.onnx.ml.LinearClassifier", op<linear_classifier>},
    {"ai.onnx.ml.LinearRegressor", op<linear_regressor>},
};

}  // namespace

Family linear_model_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
