#pragma once

#include "onnx/ops/support.h"

namespace kiln::onnx::ops {

/// A function of one value with up to two parameters, as operators, recurrent layers and fused operators name them.
struct Activation {
  std::string_view name;
  Expr (*function)(const Expr& x, double alpha, double beta);
  double alpha = 0;
  double beta = 0;
  int parameter_count = 0;

  Expr operator()(const Expr& x) const { return function(x, alpha, beta); }
};

/// With its default parameters. The case of the name does not matter.
Activation find_activation(std::string_view name);

/// The one that a fused operator names, with the parameters it gives.
Activation find_activation(std::string_view name, const std::vector<double>& parameters);

/// Applies the activation that has the operator's name.
Tensor activate(const Node& node);

inline Expr silu(const Expr& x) { return x * sigmoid(x); }

}  // namespace kiln::onnx::ops
