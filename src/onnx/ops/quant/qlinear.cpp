// The com.microsoft operators that dequantise their inputs, compute in float32 and quantise the result.
#include "onnx/ops/families.h"
#include "onnx/ops/math/activation.h"
#include "onnx/ops/nn/pooling.h"
#include "onnx/ops/nn/window.h"
#include "onnx/ops/quant/quantization.h"
#include "tensor/attention.h"

namespace kiln::onnx::ops {
namespace {

/// The input's scale and zero point follow it.
Tensor real_operand(const Node& node, int position) { return real_input(node, position, position + 1, position + 2); }

/// For an operator of one operand.
Tensor requantized(const Node& node, const Tensor& y) { return quantized_result(node, node.input(0).dtype(), y, 3); }

template <Reducer kReducer>
Outputs qlinear_binary(const Node& node) {
  const Tensor y = elementwise(DType::Float32, {real_operand(node, 0), real_operand(node, 3)},
                               [](const Exprs& v) { return combine(kReducer, v[0], v[1]); });
  return quantized_result(node, node.input(0).dtype(), y, 6);
}

Tensor qlinear_sigmoid(const Node& node) {
  return requantized(node, elementwise(DType::Float32, real_operand(node, 0), &sigmoid));
}

Tensor qlinear_leaky_relu(const Node& node) {
  const Activation leaky_relu = find_activation("LeakyRelu", {node.float_attr("alpha", 0.01F)});
  return requantized(node, elementwise(DType::Float32, real_operand(node, 0), leaky_relu));
}

/// It names the opset of the Softmax that it stands for. Before 13, a row is everything from the axis on.
Tensor qlinear_softmax(const Node& node) {
  const Tensor x = real_operand(node, 0);
  const int axis = axis_attr(node, x.rank(), -1);
  const Axes axes = node.int_attr("opset") >= 13 ? Axes{axis} : axes_between(axis, x.rank());
  return requantized(node, softmax(DType::Float32, x, axes));
}

Tensor qlinear_average_pool(const Node& node) {
  ranked_input(node, 0, Types::Bytes, 3);
  const Tensor x = real_operand(node, 0);
  if (!flag_attr(node, "channels_last")) return requantized(node, pooled_means(node, x));
  return requantized(node, channels_last(pooled_means(node, channels_first(x))));
}

Tensor qlinear_global_average_pool(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Bytes, 3);
  const Axes axes = flag_attr(node, "channels_last") ? axes_between(1, x.rank() - 1) : axes_between(2, x.rank());
  return requantized(node, mean(real_operand(node, 0), axes));
}

Tensor qlinear_concat(const Node& node) {
  const Tensor first = typed_input(node, 2, Types::Bytes);
  Tensors parts;
  for (int position = 2; position < node.input_count(); position += 3) {
    parts.push_back(quantized_result(node, first.dtype(), real_operand(node, position), 0));
  }
  return concatenate(parts, axis_attr(node, first.rank(), {}));
}

Tensor qlinear_where(const Node& node) {
  const Tensor y =
      elementwise(DType::Float32, {typed_input(node, 0, Types::Bool), real_operand(node, 1), real_operand(node, 4)},
                  [](const Exprs& v) { return select(v[0], v[1], v[2]); });
  return quantized_result(node, node.input(1).dtype(), y, 7);
}

constexpr Operator kOperators[] = {
    {"com.microsoft.QLinearAdd", qlinear_binary<Reducer::Sum>},
    {"com.microsoft.QLinearAveragePool", op<qlinear_average_pool>},
    {"com.microsoft.QLinearConcat", op<qlinear_concat>},
    {"com.microsoft.QLinearGlobalAveragePool", op<qlinear_global_average_pool>},
    {"com.microsoft.QLinearLeakyRelu", op<qlinear_leaky_relu>},
    {"com.microsoft.QLinearMul", qlinear_binary<Reducer::Product>},
    {"com.microsoft.QLinearSigmoid", op<qlinear_sigmoid>},
    {"com.microsoft.QLinearSoftmax", op<qlinear_softmax>},
    {"com.microsoft.QLinearWhere", op<qlinear_where>},
};

}  // namespace

Family qlinear_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
