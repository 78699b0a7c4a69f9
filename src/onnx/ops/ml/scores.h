#pragma once

#include "onnx/ops/support.h"

// What classifiers and regressors share. Scores are [rows, classes or targets]. Where the standard leaves a case open,
// these follow ONNX Runtime, which exporters write for.
namespace kiln::onnx::ops {

/// Input 0 as [rows, features]. A vector is one row.
Tensor feature_rows(const Node& node);
/// The same in float32.
Tensor float_rows(const Node& node);

/// A list of floats, as [rows, columns].
Tensor matrix_attr(const Node& node, std::string_view name, int64_t rows, const Expr& columns);
/// The first `count` of a list of floats.
Tensor vector_attr(const Node& node, std::string_view name, int64_t count);
/// `x` times the transpose of `weights`.
Tensor row_products(const Tensor& x, const Tensor& weights);

/// Whichever is given of a list of integers and one of strings.
Tensor labels_attr(const Node& node, std::string_view integers, std::string_view strings = "classlabels_strings");
/// The labels at positions that are known to be in range.
Tensor labels_at(const Tensor& labels, const Tensor& positions);

/// Numbered as in TreeEnsemble.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

Transform transform_attr(const Node& node);
Tensor transformed(const Tensor& scores, Transform transform);
/// As transformed(), but that a single target takes only Probit.
Tensor transformed_targets(const Tensor& scores, Transform transform);
/// The scores of two classes from the one of the second, which is a probability or else a margin.
Tensor both_classes(const Tensor& score, Transform transform, bool is_probability);

}  // namespace kiln::onnx::ops
