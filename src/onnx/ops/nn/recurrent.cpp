// Recurrent layers. Both directions advance together, so a step is one product and one map.
#include "onnx/ops/families.h"
#include "onnx/ops/math/activation.h"
#include "onnx/ops/quant/quantization.h"
#include "tensor/recurrence.h"

namespace kiln::onnx::ops {
namespace {

enum class Direction : uint8_t { Forward, Reverse, Both };

/// Each part of a state is [directions, batch, hidden]. The first has the hidden values.
class Layer {
 public:
  Layer(const Node& node, int gates, const std::vector<std::string>& default_activations)
      : node_(node),
        x_(typed_input(node, 0, Types::Floats, 3)),
        is_quantized_(node.op_type().ends_with("DynamicQuantizeLSTM")),
        batch_first_(flag_attr(node, "layout")),
        direction_(enum_attr<Direction>(node, "direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == Direction::Both ? 2 : 1) {
    if (batch_first_) x_ = transpose(x_, {1, 0, 2});
    const Expr width = typed_input(node, 2, Types::Numbers, 3).dim(is_quantized_ ? 1 : 2);
    hidden_ = node.int_attr("hidden_size", node.symbols().pin(width));
    const Tensor weights = matrices(1, {directions_, hidden_ * gates, x_.dim(2)});
    recurrence_ = matrices(2, {directions_, hidden_ * gates, hidden_});
    if (is_quantized_) {
      require(x_.dtype() == DType::Float32, "input 0: expected float32, got ", x_.dtype());
      x_ = dequantize(quantize_dynamically(x_, {0, 1, 2}));
    }
    bias_ = parameter(3, {directions_, hidden_ * gates * 2});
    lengths_ = optional_shaped_input(node, 4, Types::Indices, {x_.dim(1)});
    if (lengths_) node.check_range(lengths_, "lengths", 0, x_.dim(0));
    read_activations(default_activations);
    projected_ = node.graph().contract(
        widened(x_.dtype()), {x_.dim(0), x_.dim(1), directions_, hidden_ * gates}, {x_.dim(2)},
        [&](const Index& at, const Index& step) { return x_({at[0], at[1], step[0]}); },
        [&](const Index& at, const Index& step) { return weights({at[2], at[3], step[0]}); });
  }

  const Expr& hidden() const { return hidden_; }
  int directions() const { return directions_; }

  /// Absent where it is left out.
  Tensor parameter(int position, const Shape& shape) const {
    if (node_.has_input(position)) input_like(node_, position, x_);
    return optional_shaped_input(node_, position, Types::Any, shape);
  }

  /// What the input adds to a gate at a step.
  Expr from_input(const Expr& step, const Index& at, int gate) const {
    const Expr row = hidden_ * gate + at[2];
    const Expr sum = projected_({time_of(step, at[0], at[1]), at[1], at[0], row});
    return bias_ ? sum + bias_({at[0], row}) : sum;
  }

  /// The recurrent products of `count` gates from `first` on, without their bias.
  Tensor recur(int first, int count, ElementFn values) const {
    return node_.graph().contract(
        projected_.dtype(), {directions_, x_.dim(1), hidden_ * count}, {hidden_},
        [&](const Index& at, const Index& step) { return values({at[0], at[1], step[0]}); },
        [&](const Index& at, const Index& step) { return recurrence_({at[0], hidden_ * first + at[2], step[0]}); });
  }

  /// The state as the recurrent weights see it.
  Tensor as_operand(const Tensor& state) const {
    return is_quantized_ ? dequantize(quantize_dynamically(state, {1, 2})) : state;
  }

  /// What the state adds to a gate, from products that begin at gate `first`.
  Expr from_state(const Tensor& products, const Index& at, int gate, int first = 0) const {
    const Expr sum = products({at[0], at[1], hidden_ * (gate - first) + at[2]});
    return bias_ ? sum + bias_({at[0], recurrence_.dim(1) + hidden_ * gate + at[2]}) : sum;
  }

  Expr activate(int which, const Index& at, const Expr& x, bool clips = true) const {
    const double limit = node_.float_attr("clip", 0);
    const Expr clipped = clips && node_.has_attr("clip") ? clamp(x, -limit, limit) : x;
    const size_t count = activations_.size() / directions_;
    return select(eq(at[0], 0), activations_[which](clipped), activations_[(directions_ - 1) * count + which](clipped));
  }

  /// A part of the state after a step. A sequence that has ended keeps its state.
  Tensor advance(const Tensor& part, const Expr& step, ElementFn next) const {
    return node_.graph().map(part.dtype(), part.shape(), [&](const Index& at) {
      return lengths_ ? select(step < length_of(at[1]), next(at), part(at)) : next(at);
    });
  }

  /// All hidden values, then the last of each part. The first state comes from the inputs from 5 on.
  Tensors run(int parts, graph::StepFn cell) const {
    Graph& graph = node_.graph();
    const Shape shape{directions_, x_.dim(1), hidden_};
    const Axes order = batch_first_ ? Axes{1, 0, 2} : Axes{0, 1, 2};
    Tensors initial;
    for (int part = 0; part < parts; ++part) {
      const Tensor given = parameter(5 + part, picked(shape, order));
      initial.push_back(
          graph.map(projected_.dtype(), shape, [&](const Index& at) { return given ? given(picked(at, order)) : 0; }));
    }
    const Tensors results = graph::recur(x_.dim(0), initial, [&](const Tensors& state, const Expr& step) {
      Tensors next = cell(state, step);
      if (node_.wants_output(0)) next.push_back(next[0]);
      return next;
    });
    Tensors outputs(1);
    if (node_.wants_output(0)) {
      const Tensor y = graph.map(x_.dtype(), inserted(shape, 0, x_.dim(0)), [&](const Index& at) {
        return select(at[0] < length_of(at[2]), results.back()(replaced(at, 0, time_of(at[0], at[1], at[2]))), 0);
      });
      outputs[0] = batch_first_ ? transpose(y, {2, 0, 1, 3}) : y;
    }
    for (int part = 0; part < parts; ++part) outputs.push_back(retyped(transpose(results[part], order), x_.dtype()));
    return outputs;
  }

 private:
  /// Input 1 or 2. Quantised ones are stored transposed, with a scale and a zero point for each direction or gate row.
  Tensor matrices(int position, const Shape& shape) const {
    if (!is_quantized_) {
      input_like(node_, position, x_);
      return shaped_input(node_, position, Types::Any, shape);
    }
    const auto per_row = [&](int input, Types types) {
      if (node_.input(input).rank() == 2) return unsqueeze(shaped_input(node_, input, types, head(shape, 2)), 2);
      return reshape(shaped_input(node_, input, types, {directions_}), {directions_, 1, 1});
    };
    const Tensor stored = shaped_input(node_, position, Types::Bytes, picked(shape, {0, 2, 1}));
    return dequantize({transpose(stored, {0, 2, 1}), per_row(6 + position * 2, Types::Floats),
                       per_row(7 + position * 2, Types::Bytes)});
  }

  Expr length_of(const Expr& batch) const {
    return lengths_ ? clamp(cast(Type::Index, lengths_({batch})), 0, x_.dim(0)) : x_.dim(0);
  }

  /// The time that a step reads. It is its own inverse.
  Expr time_of(const Expr& step, const Expr& direction, const Expr& batch) const {
    const Expr backwards = max(length_of(batch) - 1 - step, 0);
    if (direction_ == Direction::Both) return step + direction * (backwards - step);
    return direction_ == Direction::Reverse ? backwards : step;
  }

  /// Each activation takes as many of the alphas and betas as it has parameters.
  void read_activations(const std::vector<std::string>& defaults) {
    std::vector<std::string> names = node_.strings_attr("activations", defaults);
    const size_t count = defaults.size() * directions_;
    require(names.size() == defaults.size() || names.size() == 2 * defaults.size(), "expected ", count,
            " activations, got ", names.size());
    const std::vector<double> alphas = node_.floats_attr("activation_alpha", std::vector<double>{});
    const std::vector<double> betas = node_.floats_attr("activation_beta", std::vector<double>{});
    for (size_t i = 0, alpha = 0, beta = 0; i < count; ++i) {
      Activation activation = find_activation(names[i % names.size()]);
      if (activation.parameter_count > 0 && alpha < alphas.size()) activation.alpha = alphas[alpha++];
      if (activation.parameter_count > 1 && beta < betas.size()) activation.beta = betas[beta++];
      activations_.push_back(activation);
    }
  }

  const Node& node_;
  Tensor x_;
  bool is_quantized_;
  bool batch_first_;
  Direction direction_;
  int directions_;
  Expr hidden_;
  Tensor recurrence_;
  Tensor bias_;
  Tensor lengths_;
  Tensor projected_;
  std::vector<Activation> activations_;
};

Tensors rnn(const Node& node) {
  const Layer layer(node, 1, {"Tanh"});
  return layer.run(1, [&](const Tensors& state, const Expr& step) {
    const Tensor products = layer.recur(0, 1, state[0]);
    return Tensors{layer.advance(state[0], step, [&](const Index& at) {
      return layer.activate(0, at, layer.from_input(step, at, 0) + layer.from_state(products, at, 0));
    })};
  });
}

Tensors gru(const Node& node) {
  enum Gate : uint8_t { kUpdate, kReset, kCandidate };
  const Layer layer(node, 3, {"Sigmoid", "Tanh"});
  const bool resets_product = flag_attr(node, "linear_before_reset");
  return layer.run(1, [&](const Tensors& state, const Expr& step) {
    const Tensor& hidden = state[0];
    const Tensor products = layer.recur(0, resets_product ? 3 : 2, hidden);
    const auto gate = [&](const Index& at, Gate which) {
      return layer.activate(0, at, layer.from_input(step, at, which) + layer.from_state(products, at, which));
    };
    const auto reset_state = [&](const Index& at) { return gate(at, kReset) * hidden(at); };
    const Tensor reset_products = resets_product ? Tensor() : layer.recur(kCandidate, 1, reset_state);
    return Tensors{layer.advance(hidden, step, [&](const Index& at) {
      const Expr carried = resets_product ? gate(at, kReset) * layer.from_state(products, at, kCandidate)
                                          : layer.from_state(reset_products, at, kCandidate, kCandidate);
      const Expr candidate = layer.activate(1, at, layer.from_input(step, at, kCandidate) + carried);
      return (1 - gate(at, kUpdate)) * candidate + gate(at, kUpdate) * hidden(at);
    })};
  });
}

Tensors lstm(const Node& node) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate };
  const Layer layer(node, 4, {"Sigmoid", "Tanh", "Tanh"});
  const Tensor peepholes = layer.parameter(7, {layer.directions(), layer.hidden() * 3});
  const bool couples_gates = flag_attr(node, "input_forget");
  return layer.run(2, [&](const Tensors& state, const Expr& step) {
    const Tensor products = layer.recur(0, 4, layer.as_operand(state[0]));
    const auto sum = [&](const Index& at, Gate which) {
      return layer.from_input(step, at, which) + layer.from_state(products, at, which);
    };
    const auto gate = [&](const Index& at, Gate which, const Tensor& cell) {
      if (!peepholes) return layer.activate(0, at, sum(at, which));
      return layer.activate(0, at, sum(at, which) + cell(at) * peepholes({at[0], layer.hidden() * int{which} + at[2]}));
    };
    const Tensor& before = state[1];
    const Tensor cell = layer.advance(before, step, [&](const Index& at) {
      const Expr input = gate(at, kInput, before);
      const Expr forget = couples_gates ? 1 - input : gate(at, kForget, before);
      return forget * before(at) + input * layer.activate(1, at, sum(at, kCandidate));
    });
    const Tensor hidden = layer.advance(state[0], step, [&](const Index& at) {
      return gate(at, kOutput, cell) * layer.activate(2, at, cell(at), false);
    });
    return Tensors{hidden, cell};
  });
}

constexpr Operator kOperators[] = {
    {"GRU", op<gru>},
    {"LSTM", op<lstm>},
    {"RNN", op<rnn>},
    {"com.microsoft.DynamicQuantizeLSTM", op<lstm>},
};

}  // namespace

Family recurrent_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
