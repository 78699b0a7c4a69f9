#include "onnx/ops/math/activation.h"

#include <algorithm>
#include <numbers>

#include "onnx/ops/families.h"

namespace kiln::onnx::ops {
namespace {

Expr softplus(const Expr& x) { return max(x, 0) + log1p(exp(-abs(x))); }
Expr gelu(const Expr& x) { return x * 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2))); }
Expr elu(const Expr& x, double alpha) { return select(x < 0, alpha * expm1(x), x); }
Expr hard_sigmoid(const Expr& x, double alpha, double beta) { return clamp(alpha * x + beta, 0, 1); }

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for a negative u.
Expr tanh_gelu(const Expr& x) {
  constexpr double kFactor = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (kFactor + kFactor * 0.044715 * x * x));
}

constexpr Activation kActivations[] = {
    {"Affine", [](const Expr& x, double alpha, double beta) { return alpha * x + beta; }, 1, 0, 2},
    {"Celu", [](const Expr& x, double alpha, double) { return select(x < 0, alpha * expm1(x / alpha), x); }, 1, 0, 1},
    {"Clip", [](const Expr& x, double low, double high) { return clamp(x, low, high); }, -kInfinity, kInfinity, 2},
    {"Elu", [](const Expr& x, double alpha, double) { return elu(x, alpha); }, 1, 0, 1},
    {"FastGelu", [](const Expr& x, double, double) { return tanh_gelu(x); }},
    {"Gelu", [](const Expr& x, double, double) { return gelu(x); }},
    {"HardSigmoid", hard_sigmoid, 0.2F, 0.5, 2},
    {"HardSwish", [](const Expr& x, double, double) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }},
    {"LeakyRelu", [](const Expr& x, double alpha, double) { return select(x < 0, alpha * x, x); }, 0.01F, 0, 1},
    {"Mish", [](const Expr& x, double, double) { return x * tanh(softplus(x)); }},
    {"ParametricSoftplus", [](const Expr& x, double alpha, double beta) { return alpha * softplus(beta * x); }, 1, 1,
     2},
    {"QuickGelu", [](const Expr& x, double alpha, double) { return x * sigmoid(alpha * x); }, 1.702F, 0, 1},
    {"Relu", [](const Expr& x, double, double) { return max(x, 0); }},
    {"ScaledTanh", [](const Expr& x, double alpha, double beta) { return alpha * tanh(beta * x); }, 1, 1, 2},
    {"Sigmoid", [](const Expr& x, double, double) { return sigmoid(x); }},
    {"Softplus", [](const Expr& x, double, double) { return softplus(x); }},
    {"Softsign", [](const Expr& x, double, double) { return x / (1 + abs(x)); }},
    {"Swish", [](const Expr& x, double alpha, double) { return x * sigmoid(alpha * x); }, 1, 0, 1},
    {"Tanh", [](const Expr& x, double, double) { return tanh(x); }},
    {"ThresholdedRelu", [](const Expr& x, double alpha, double) { return select(x > alpha, x, 0); }, 1, 0, 1},
};

Activation with_attributes(const Node& node, std::string_view name) {
  Activation activation = find_activation(name);
  if (node.string_attr("approximate", "none") != "none") {
    choice_attr(node, "approximate", {"none", "tanh"});
    activation = find_activation("FastGelu");
  }
  activation.alpha = node.float_attr("alpha", activation.alpha);
  activation.beta = node.float_attr("beta", activation.beta);
  return activation;
}

Tensor gated_linear_unit(const Node& node) {
  const Tensor gate = typed_input(node, 0, Types::Floats);
  const Activation activation = with_attributes(node, node.op_type() == "GeGLU" ? "Gelu" : "Swish");
  return elementwise(gate.dtype(), {gate, shaped_like(node, 1, gate)},
                     [&](const Exprs& v) { return activation(v[0]) * v[1]; });
}

Tensor scaled_silu(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  const Expr scale = node.has_input(1) ? scalar_input(node, 1, Types::Floats) : node.float_attr("alpha", 1);
  return elementwise(x.dtype(), x, [&](const Expr& value) { return silu(value * cast(x.type(), scale)); });
}

Tensor selu(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  const double alpha = node.float_attr("alpha", node.opset() < 6 ? 1.6732F : 1.67326319217681884765625);
  const double gamma = node.float_attr("gamma", node.opset() < 6 ? 1.0507F : 1.05070102214813232421875);
  return elementwise(x.dtype(), x, [&](const Expr& value) { return gamma * elu(value, alpha); });
}

Tensor prelu(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  Tensor slope = input_like(node, 1, x);
  // Before opset 7 a vector has one slope for each channel.
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 2) {
    slope = reshape(slope, joined(slope.shape(), Shape(x.rank() - 2, Expr(1))));
  }
  return elementwise(x.dtype(), {x, slope}, [](const Exprs& v) { return select(v[0] < 0, v[0] * v[1], v[0]); });
}

Tensor shrink(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  const double bias = node.float_attr("bias", 0);
  const double lambda = node.float_attr("lambd", 0.5);
  return elementwise(x.dtype(), x, [&](const Expr& element) {
    const Expr value = is_float(x.dtype()) ? element : cast(Type::F32, element);
    return select(value < -lambda, value + bias, select(value > lambda, value - bias, 0));
  });
}

/// Input 0 plus input 1, where there is one, along the last axis.
Tensor biased_input(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  if (!node.has_input(1)) return x;
  ranked_input(node, 0, Types::Floats, 1);
  const Tensor bias = shaped_like(node, 1, x, Shape{x.dim(-1)});
  return elementwise(widened(x.dtype()), {x, bias}, [](const Exprs& v) { return v[0] + v[1]; });
}

Tensor bias_gelu(const Node& node) { return elementwise(node.input(0).dtype(), biased_input(node), &gelu); }
Tensor fast_gelu(const Node& node) { return elementwise(node.input(0).dtype(), biased_input(node), &tanh_gelu); }

Tensor bias_split_gelu(const Node& node) {
  const int last = ranked_input(node, 0, Types::Floats, 1).rank() - 1;
  const Tensor x = biased_input(node);
  const Expr half = divide_exactly(node, "the last axis", x.dim(last), 2);
  return node.graph().map(node.input(0).dtype(), replaced(x.shape(), last, half),
                          [&](const Index& at) { return x(at) * gelu(x(replaced(at, last, at[last] + half))); });
}

Tensor bias_add(const Node& node) {
  const Tensor x = biased_input(node);
  return elementwise(node.input(0).dtype(), {x, shaped_like(node, 2, node.input(0))},
                     [](const Exprs& v) { return v[0] + v[1]; });
}

constexpr Operator kOperators[] = {
    {"Celu", op<activate>},
    {"Elu", op<activate>},
    {"GeGLU", op<gated_linear_unit>},
    {"Gelu", op<activate>},
    {"HardSigmoid", op<activate>},
    {"HardSwish", op<activate>},
    {"LeakyRelu", op<activate>},
    {"Mish", op<activate>},
    {"PRelu", op<prelu>},
    {"Relu", op<activate>},
    {"Selu", op<selu>},
    {"Shrink", op<shrink>},
    {"Softplus", op<activate>},
    {"Softsign", op<activate>},
    {"SwiGLU", op<gated_linear_unit>},
    {"Swish", op<activate>},
    {"ThresholdedRelu", op<activate>},
    {"com.microsoft.BiasAdd", op<bias_add>},
    {"com.microsoft.BiasGelu", op<bias_gelu>},
    {"com.microsoft.BiasSplitGelu", op<bias_split_gelu>},
    {"com.microsoft.FastGelu", op<fast_gelu>},
    {"com.microsoft.Gelu", op<activate>},
    {"com.microsoft.QuickGelu", op<activate>},
    {"com.microsoft.ScaledSiLU", op<scaled_silu>},
};

}  // namespace

Activation find_activation(std::string_view name) {
  const auto same_letter = [](char a, char b) { return (a | 0x20) == (b | 0x20); };
  std::vector<std::string_view> names;
  for (const Activation& known : kActivations) {
    if (std::equal(name.begin(), name.end(), known.name.begin(), known.name.end(), same_letter)) return known;
    names.push_back(known.name);
  }
  fail("expected an activation among ", join(names, ", "), ", got \"", name, '"');
}

Activation find_activation(std::string_view name, const std::vector<double>& parameters) {
  Activation activation = find_activation(name);
  if (!parameters.empty()) activation.alpha = parameters[0];
  if (parameters.size() > 1) activation.beta = parameters[1];
  return activation;
}

Tensor activate(const Node& node) {
  const std::string_view name = node.op_type();
  const Tensor x = typed_input(node, 0, name == "Relu" ? Types::Numbers : Types::Floats);
  return elementwise(x.dtype(), x, with_attributes(node, name.substr(name.rfind('.') + 1)));
}

Family activation_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
