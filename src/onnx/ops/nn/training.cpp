// Losses and optimisers.
#include "onnx/ops/families.h"
#include "tensor/attention.h"

namespace kiln::onnx::ops {
namespace {

Tensor negative_log_likelihood_of(const Node& node, const Tensor& scores) {
  Graph& graph = node.graph();
  const Expr& classes = scores.dim(1);
  const Tensor labels = shaped_input(node, 1, Types::Indices, removed(scores.shape(), 1));
  const Tensor class_weights = optional_shaped_input(node, 2, Types::Floats, {classes});
  const auto counts = [&](const Index& at) {
    return node.has_attr("ignore_index") ? !eq(labels(at), node.int_attr("ignore_index")) : true;
  };
  const auto counted_label = [&](const Index& at) { return select(counts(at), labels(at), 0); };
  node.check_indices(graph.map(labels.dtype(), labels.shape(), counted_label), classes);
  const auto label = [&](const Index& at) { return safe_position(labels(at), classes); };
  const auto weight = [&](const Index& at) {
    return select(counts(at), cast(scores.type(), class_weights ? class_weights({label(at)}) : 1), 0);
  };
  const auto loss = [&](const Index& at) {
    return select(counts(at), -scores(inserted(at, 1, label(at))) * weight(at), 0);
  };
  const DType dtype = node.input(0).dtype();
  const auto total = [&](ElementFn term) {
    return reduce(Reducer::Sum, widened(dtype), labels, axes_between(0, labels.rank()), false, term)({});
  };
  enum class Reduction : uint8_t { Mean, Sum, None };
  const auto reduction = enum_attr<Reduction>(node, "reduction", {"mean", "sum", "none"});
  if (reduction == Reduction::None) return graph.map(dtype, labels.shape(), loss);
  return filled(graph, dtype, {}, reduction == Reduction::Sum ? total(loss) : total(loss) / total(weight));
}

Tensor negative_log_likelihood(const Node& node) {
  return negative_log_likelihood_of(node, ranked_input(node, 0, Types::Floats, 2));
}

Tensors softmax_cross_entropy(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 2);
  const Tensor scores = log_softmax(widened(x.dtype()), x, {1});
  return {negative_log_likelihood_of(node, scores), retyped(scores, x.dtype())};
}

/// One element's update. `moments` are the optimiser's running values.
struct Update {
  Expr rate;
  Expr iteration;
  Expr value;
  Expr gradient;  // with the regularisation added
  Exprs moments;
};

/// The inputs are the rate, the iteration, then all values, all gradients and all of each moment. `step` gives the
/// new value and the new moments.
Tensors optimise(const Node& node, int moment_count, FunctionRef<Exprs(const Update&)> step) {
  const int kinds = 2 + moment_count;
  const int count = (node.input_count() - 2) / kinds;
  require(count > 0 && node.input_count() == 2 + count * kinds, "expected 2 inputs and ", kinds,
          " for each tensor, got ", node.input_count());
  Tensors outputs;
  for (int output = 0; output < count * (kinds - 1); ++output) {
    Tensors operands{typed_input(node, 2 + output % count, Types::Floats)};
    for (int kind = 1; kind < kinds; ++kind) {
      operands.push_back(input_like(node, 2 + kind * count + output % count, operands[0]));
    }
    const Type type = operands[0].type();
    outputs.push_back(elementwise(operands[0].dtype(), operands, [&](const Exprs& v) {
      return step({cast(type, scalar_input(node, 0, Types::Floats)), cast(type, scalar_input(node, 1, Types::Integers)),
                   v[0], node.float_attr("norm_coefficient", 0) * v[0] + v[1], tail(v, 2)})[output / count];
    }));
  }
  return outputs;
}

Tensors adagrad(const Node& node) {
  return optimise(node, 1, [&](const Update& update) {
    const Expr rate = update.rate / (1 + update.iteration * node.float_attr("decay_factor", 0));
    const Expr squares = update.moments[0] + update.gradient * update.gradient;
    return Exprs{update.value - rate * update.gradient / (sqrt(squares) + node.float_attr("epsilon", 1e-6F)), squares};
  });
}

Tensors adam(const Node& node) {
  const double alpha = node.float_attr("alpha", 0.9F);
  const double beta = node.float_attr("beta", 0.999F);
  return optimise(node, 2, [&](const Update& update) {
    const Expr average = alpha * update.moments[0] + (1 - alpha) * update.gradient;
    const Expr squares = beta * update.moments[1] + (1 - beta) * update.gradient * update.gradient;
    const Expr correction = sqrt(1 - pow(beta, update.iteration)) / (1 - pow(alpha, update.iteration));
    const Expr rate = select(update.iteration > 0, update.rate * correction, update.rate);
    const Expr value = update.value - rate * average / (sqrt(squares) + node.float_attr("epsilon", 1e-6F));
    return Exprs{(1 - node.float_attr("norm_coefficient_post", 0)) * value, average, squares};
  });
}

Tensors momentum(const Node& node) {
  const double alpha = node.float_attr("alpha");
  const bool looks_ahead = choice_attr(node, "mode", {"standard", "nesterov"}) == 1;
  return optimise(node, 1, [&](const Update& update) {
    const Expr push = select(update.iteration > 0, node.float_attr("beta") * update.gradient, update.gradient);
    const Expr velocity = alpha * update.moments[0] + push;
    return Exprs{update.value - update.rate * (looks_ahead ? update.gradient + alpha * velocity : velocity), velocity};
  });
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss", op<negative_log_likelihood>}, {"SoftmaxCrossEntropyLoss", op<softmax_cross_entropy>},
    {"ai.onnx.preview.training.Adagrad", op<adagrad>},          {"ai.onnx.preview.training.Adam", op<adam>},
    {"ai.onnx.preview.training.Momentum", op<momentum>},
};

}  // namespace

Family training_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
