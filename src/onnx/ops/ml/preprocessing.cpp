// Choosing, filling in and scaling numeric features.
#include <cmath>

#include "onnx/ops/families.h"
#include "onnx/ops/ml/scores.h"
#include "onnx/ops/shape/indexing.h"

namespace kiln::onnx::ops {
namespace {

Tensor array_feature_extractor(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Any, 1);
  const Tensor rows = x.rank() == 1 ? unsqueeze(x, 0) : x;
  const Tensor indices = typed_input(node, 1, Types::Indices);
  return gather(node, rows, reshape(indices, {indices.size()}), rows.rank() - 1);
}

Tensor binarizer(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  return elementwise(x.dtype(), x, [&](const Expr& value) {
    return (is_float(x.dtype()) ? value : cast(Type::F32, value)) > node.float_attr("threshold", 0);
  });
}

Tensor scaler(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Numbers, 1);
  const auto per_feature = [&](std::string_view name) {
    return broadcast_to(real_table(node.graph(), DType::Float32, node.floats_attr(name)), x.shape());
  };
  return elementwise(DType::Float32, {x, per_feature("offset"), per_feature("scale")},
                     [](const Exprs& v) { return (cast(Type::F32, v[0]) - v[1]) * v[2]; });
}

Tensor normalizer(const Node& node) {
  enum class Norm : uint8_t { Max, L1, L2 };
  const auto norm = enum_attr<Norm>(node, "norm", {"MAX", "L1", "L2"});
  const Tensor x = float_rows(node);
  const Tensor sizes =
      reduce(norm == Norm::Max ? Reducer::Max : Reducer::Sum, DType::Float32, x, {1}, true, [&](const Index& at) {
        return norm == Norm::Max ? x(at) : norm == Norm::L1 ? abs(x(at)) : x(at) * x(at);
      });
  const Tensor y = elementwise(DType::Float32, {x, sizes}, [&](const Exprs& v) {
    return v[0] / select(eq(v[1], 0), 1, norm == Norm::L2 ? sqrt(v[1]) : v[1]);
  });
  return reshape(y, node.input(0).shape());
}

Tensor imputer(const Node& node) {
  Graph& graph = node.graph();
  const Tensor x = ranked_input(node, 0, Types::Numbers, 1);
  const bool is_real = is_float(x.dtype());
  const Tensor values = is_real ? real_table(graph, x.dtype(), node.floats_attr("imputed_value_floats"))
                                : integer_table(graph, x.dtype(), node.ints_attr("imputed_value_int64s"));
  const Expr missing =
      is_real ? Expr(node.float_attr("replaced_value_float", 0)) : node.int_attr("replaced_value_int64", 0);
  const bool is_nan_missing = is_real && std::isnan(node.float_attr("replaced_value_float", 0));
  return elementwise(x.dtype(), {x, broadcast_to(values, x.shape())}, [&](const Exprs& v) {
    return select(is_nan_missing ? is_nan(v[0]) : eq(v[0], missing), v[1], v[0]);
  });
}

/// Each input is cut or padded to its given width.
Tensor feature_vectorizer(const Node& node) {
  const Ints widths = node.ints_attr("inputdimensions");
  require(node.input_count() > 0 && std::ssize(widths) == node.input_count(),
          "attribute \"inputdimensions\": expected ", node.input_count(), " values, got ", widths);
  Tensors parts;
  for (int i = 0; i < node.input_count(); ++i) {
    require(widths[i] >= 0 && widths[i] <= INT32_MAX, "attribute \"inputdimensions\": expected sizes, got ", widths);
    const Tensor x = ranked_input(node, i, Types::Numbers, 1);
    const Tensor rows = x.rank() == 1 ? unsqueeze(x, 0) : reshape(x, {x.dim(0), product(tail(x.shape(), 1))});
    parts.push_back(node.graph().map(DType::Float32, {rows.dim(0), widths[i]}, [&](const Index& at) {
      return select(at[1] < rows.dim(1), cast(Type::F32, rows(at)), 0);
    }));
  }
  return concatenate(parts, 1);
}

constexpr Operator kOperators[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", op<array_feature_extractor>},
    {"ai.onnx.ml.Binarizer", op<binarizer>},
    {"ai.onnx.ml.FeatureVectorizer", op<feature_vectorizer>},
    {"ai.onnx.ml.Imputer", op<imputer>},
    {"ai.onnx.ml.Normalizer", op<normalizer>},
    {"ai.onnx.ml.Scaler", op<scaler>},
};

}  // namespace

Family preprocessing_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
