// Linear attention: each token decays a state S, adds key ⊗ update to it, and reads it with its query.
#include "tensor/linear_attention.h"

#include "onnx/ops/families.h"
#include "onnx/ops/math/activation.h"

namespace kiln::onnx::ops {
namespace {

/// [batch, tokens, heads * size] as [batch, tokens, heads, size].
Tensor by_heads(const Node& node, const Tensor& x, const Expr& heads) {
  const Expr size = divide_exactly(node, "the last axis", x.dim(2), heads);
  return reshape(x, {x.dim(0), x.dim(1), heads, size});
}

/// An input that has a row for each token of the query.
Tensor token_input(const Node& node, int position) {
  const Tensor query = typed_input(node, 0, Types::Floats, 3);
  return shaped_like(node, position, query, replaced(query.shape(), 2, input_like(node, position, query, 3).dim(2)));
}

LinearAttention::Operands operands(const Node& node) {
  Symbols& symbols = node.symbols();
  const int64_t query_heads = positive_attr(node, "q_num_heads");
  const bool has_value_heads = node.int_attr("v_num_heads", 0) != 0;
  const int64_t heads = positive_attr(node, has_value_heads ? "v_num_heads" : "kv_num_heads");
  LinearAttention::Operands in{.query = by_heads(node, token_input(node, 0), query_heads),
                               .value = by_heads(node, token_input(node, 2), heads)};
  const Expr& depth = in.query.dim(3);
  require(symbols.decide(depth > 0), "input 0: expected heads of at least one element, got none");
  const Tensor key = token_input(node, 1);
  const int64_t key_heads = symbols.pin(divide_exactly(node, "the keys' last axis", key.dim(2), depth));
  require(key_heads > 0 && heads % key_heads == 0 && std::max(heads, query_heads) % std::min(heads, query_heads) == 0,
          "expected counts of heads that divide each other, got ", query_heads, " of queries, ", key_heads,
          " of keys and ", heads, " of values");
  in.key = by_heads(node, key, key_heads);

  const int rule = choice_attr(node, "update_rule", {"gated_delta", "gated", "delta", "linear"});
  if (rule <= 1) {
    in.decay = by_heads(node, token_input(node, 4), heads);
    if (!symbols.decide(eq(in.decay.dim(3), 1) || eq(in.decay.dim(3), depth))) {
      fail("input 4: expected a decay for each head or each element of a key, got ", describe(node.input(4)));
    }
  }
  if (rule % 2 == 0) in.rate = broadcast_to(token_input(node, 5), head(in.value.shape(), 3));
  return in;
}

Tensors linear_attention(const Node& node) {
  LinearAttention::Operands in = operands(node);
  const Shape shape{in.query.dim(0), in.value.dim(2), in.query.dim(3), in.value.dim(3)};
  const int64_t window = node.int_attr("state_window", 0) == 0 ? 0 : positive_attr(node, "state_window");
  in.state = filled(node.graph(), in.query.dtype(), shape, 0);
  if (node.has_input(3)) {
    in.state = shaped_input(node, 3, Types::Floats, window > 0 ? inserted(shape, 0, window) : shape);
    if (window > 0) in.state = take(in.state, 0, window - 1);
  }
  const double scale = node.float_attr("scale", 0);
  in.scale = scale != 0 ? scale : 1 / sqrt(cast(Type::F32, in.query.dim(3)));

  const LinearAttention result(in);
  const Expr& tokens = in.query.dim(1);
  const Tensor& y = result.output();
  Tensors outputs{reshape(y, {y.dim(0), tokens, y.dim(2) * y.dim(3)}), result.last_state()};
  if (window > 0) outputs[1] = transpose(result.states(tokens - window, window), {1, 0, 2, 3, 4});
  if (node.wants_output(2)) outputs.push_back(result.states(0, tokens));
  return outputs;
}

Tensors linear_attention_gate(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats, 3);
  const auto per_head = [&](int position) { return shaped_input(node, position, Types::Floats, {x.dim(2)}); };
  const Activation softplus = find_activation("Softplus");
  const auto decay = [&](const Exprs& v) { return v[2] * softplus(v[0] + v[1]); };
  Tensors outputs{elementwise(x.dtype(), {x, per_head(1), per_head(2)}, decay)};
  if (node.wants_output(1)) outputs.push_back(elementwise(x.dtype(), shaped_like(node, 3, x), &sigmoid));
  return outputs;
}

constexpr Operator kOperators[] = {
    {"LinearAttention", op<linear_attention>},
    {"com.microsoft.LinearAttention", op<linear_attention>},
    {"com.microsoft.LinearAttentionGate", op<linear_attention_gate>},
};

}  // namespace

Family linear_attention_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
