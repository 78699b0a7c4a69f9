// Linear attention: each token decays a state S, adds key ⊗ update to it, and reads it with its query.
#include "tensor/linear_attention.h"

#include <cmath>

#include "device/profile.h"
#include "onnx/ops/families.h"
#include "onnx/ops/llm/sequences.h"
#include "onnx/ops/math/activation.h"
#include "onnx/ops/nn/normalization.h"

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

struct UpdateRule {
  bool decays;
  bool recalls;
};

UpdateRule update_rule(const Node& node) {
  const int rule = choice_attr(node, "update_rule", {"gated_delta", "gated", "delta", "linear"});
  return {.decays = rule <= 1, .recalls = rule % 2 == 0};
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

  if (update_rule(node).decays) {
    in.decay = by_heads(node, token_input(node, 4), heads);
    if (!symbols.decide(eq(in.decay.dim(3), 1) || eq(in.decay.dim(3), depth))) {
      fail("input 4: expected a decay for each head or each element of a key, got ", describe(node.input(4)));
    }
  }
  if (update_rule(node).recalls) in.rate = broadcast_to(token_input(node, 5), head(in.value.shape(), 3));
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

/// The tokens of GatedDeltaNet as the rows of a batch. Sequences that differ in length share one row, in which each
/// fills whole chunks, since padding all to the longest would multiply the work.
class Rows {
 public:
  Rows(const Node& node, const Sequences& sequences)
      : sequences_(sequences), chunk_(node.graph().profile->rewrites.recurrence_chunk) {
    if (!sequences.is_even()) owners = sequences.tile_owners(chunk_);
  }

  /// As [rows, tokens, heads, size].
  Tensor arranged(const Tensor& x, const Expr& heads, const Expr& size) const {
    if (!owners) return reshape(x, {sequences_.count(), sequences_.length(0), heads, size});
    const Tensor tokens = reshape(x, {x.dim(0), heads, size});
    return x.graph().map(x.dtype(), {1, owners.dim(0) * chunk_, heads, size}, [&](const Index& at) {
      const Expr sequence = index_at(owners, {at[1] / chunk_}, sequences_.count() - 1);
      const Expr place = at[1] - first_chunk(sequence) * chunk_;
      return select(place < sequences_.length(sequence), tokens({sequences_.token(sequence, place), at[2], at[3]}), 0);
    });
  }

  /// The index into such a tensor for [sequence, place, head, element].
  Index locate(const Index& at) const {
    return owners ? Index{0, first_chunk(at[0]) * chunk_ + at[1], at[2], at[3]} : at;
  }

  Expr first_chunk(const Expr& sequence) const { return sequences_.first_tile(sequence, chunk_); }

  Tensor owners;

 private:
  const Sequences& sequences_;
  Expr chunk_;
};

/// GatedDeltaNet's query, key and value, each with heads and their elements after the axes of the tokens.
Tensors delta_operands(const Node& node) {
  if (node.has_input(1)) {
    const Tensor query = ranked_input(node, 0, Types::Floats, 3);
    const int lead = query.rank() - 2;
    const Shape heads = tail(input_like(node, 2, query, lead + 2).shape(), lead);
    return {query, shaped_like(node, 1, query), shaped_like(node, 2, query, joined(head(query.shape(), lead), heads))};
  }
  const Tensor all = ranked_input(node, 0, Types::Floats, 2);
  const Shape state = typed_input(node, 6, Types::Floats, 4).shape();
  const int lead = all.rank() - 1;
  const Expr heads = divide_exactly(node, "the queries and keys", all.dim(lead) - state[1] * state[2], state[3] * 2);
  Tensors parts = split(all, lead, {heads * state[3], heads * state[3], state[1] * state[2]});
  for (int i = 0; i < 3; ++i) {
    parts[i] = reshape(parts[i], joined(head(all.shape(), lead), {i < 2 ? heads : state[1], state[i < 2 ? 3 : 2]}));
  }
  return parts;
}

Sequences delta_sequences(const Node& node, const Shape& tokens) {
  if (node.has_input(3)) {
    typed_input(node, 0, Types::Any, node.has_input(1) ? 3 : 2);
    return Sequences::from_offsets(node, 3, tokens[0]);
  }
  if (tokens.size() > 1) return {node, tokens[0], product(tail(tokens, 1))};
  const Expr count = typed_input(node, 6, Types::Floats, 4).dim(0);
  return {node, count, divide_exactly(node, "the tokens", tokens[0], count)};
}

Tensors gated_delta_net(const Node& node) {
  Graph& graph = node.graph();
  const Tensors given = delta_operands(node);
  const Shape gates = head(given[2].shape(), given[2].rank() - 1);
  const Expr& heads = gates.back();
  const Expr& width = given[2].dim(-1);
  const Expr& key_heads = given[0].dim(-2);
  const Expr& depth = given[0].dim(-1);
  divide_exactly(node, "the heads of values", heads, key_heads);
  const Sequences sequences = delta_sequences(node, head(gates, given[2].rank() - 2));
  const Rows rows(node, sequences);
  const auto real_depth = static_cast<double>(node.symbols().pin(depth));
  const auto reader = [&](const Tensor& x) {
    const Tensor y = rows.arranged(x, key_heads, depth);
    if (!flag_attr(node, "qk_l2_norm")) return y;
    return rms_normalized(DType::Float32, y, filled(graph, DType::Float32, {}, 1 / std::sqrt(real_depth)),
                          1e-12 / real_depth);
  };
  const double scale = node.float_attr("scale", 0);
  LinearAttention::Operands in{.query = reader(given[0]),
                               .key = reader(given[1]),
                               .value = rows.arranged(given[2], heads, width),
                               .scale = scale != 0 ? scale : 1 / std::sqrt(real_depth),
                               .owners = rows.owners};
  if (update_rule(node).decays) {
    Tensor decay = shaped_input(node, 4, Types::Floats, gates);
    if (choice_attr(node, "gate_activation", {"none", "qwen"}) == 1) {
      decay = elementwise(
          DType::Float32,
          {decay, shaped_input(node, 8, Types::Floats, {heads}), shaped_input(node, 7, Types::Floats, {heads})},
          [](const Exprs& v) { return -exp(v[2]) * find_activation("Softplus")(v[0] + v[1]); });
    }
    in.decay = rows.arranged(decay, heads, 1);
  }
  if (update_rule(node).recalls) {
    Tensor rate = shaped_input(node, 5, Types::Floats, gates);
    if (choice_attr(node, "beta_activation", {"none", "sigmoid"}) == 1)
      rate = elementwise(rate.dtype(), rate, &sigmoid);
    in.rate = take(rows.arranged(rate, heads, 1), 3, 0);
  }
  const Shape state{sequences.count(), heads, width, depth};
  const Axes swapped{0, 1, 3, 2};
  in.state = transpose(
      node.has_input(6) ? shaped_input(node, 6, Types::Floats, state) : filled(graph, DType::Float32, state, 0),
      swapped);

  const LinearAttention result(in);
  Tensors outputs{result.output(), result.last_state()};
  if (rows.owners) {
    outputs[0] = moved(outputs[0], given[2].shape(), [&](const Index& at) {
      return rows.locate({sequences.owner(at[0]), sequences.place(at[0]), at[1], at[2]});
    });
    outputs[1] = moved(result.carried_states(), in.state.shape(),
                       [&](const Index& at) { return joined({0, rows.first_chunk(at[0] + 1)}, tail(at, 1)); });
  }
  outputs = {retyped(reshape(outputs[0], given[2].shape()), given[2].dtype()), transpose(outputs[1], swapped)};
  if (!node.wants_output(2)) return outputs;
  Tensors factors;
  for (int i = 0; i < 3; ++i) {
    const Shape shape{i == 1 ? key_heads : heads, i == 0 ? 1 : i == 1 ? depth : width};
    const Tensor part = sequences.captured(9, DType::Float32, shape, [&](const Index& slot) {
      const Index at = rows.locate(slot);
      return i == 2 ? result.update(at) : i == 1 ? in.key(at) : in.decay ? exp(in.decay(at)) : 1;
    });
    factors.push_back(reshape(part, {part.dim(0), product(tail(part.shape(), 1))}));
  }
  outputs.push_back(concatenate(factors, 1));
  return outputs;
}

constexpr Operator kOperators[] = {
    {"LinearAttention", op<linear_attention>},
    {"com.microsoft.GatedDeltaNet", op<gated_delta_net>, "One decay for each head."},
    {"com.microsoft.LinearAttention", op<linear_attention>},
    {"com.microsoft.LinearAttentionGate", op<linear_attention_gate>},
};

}  // namespace

Family linear_attention_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
