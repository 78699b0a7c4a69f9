// The standard Attention, and those of com.microsoft that take a padding mask.
#include "onnx/ops/families.h"
#include "onnx/ops/llm/heads.h"
#include "onnx/ops/nn/window.h"
#include "onnx/ops/quant/quantization.h"

namespace kiln::onnx::ops {
namespace {

/// The mask of the standard Attention: bool or additive, and perhaps shorter than the keys.
class Mask {
 public:
  Mask(const Node& node, const Tensor& query, const Tensor& key) {
    if (!node.has_input(3)) return;
    Symbols& symbols = node.symbols();
    mask_ = ranked_input(node, 3, Types::NumbersOrBool, 1);
    is_short_ = !is_now(symbols, mask_.dim(-1), 1) && symbols.decide(mask_.dim(-1) < key.dim(2));
    const Shape scores = replaced(query.shape(), 3, is_short_ ? mask_.dim(-1) : key.dim(2));
    if (!broadcasts_to(symbols, mask_.shape(), scores)) {
      fail("input 3: expected a mask that broadcasts to ", sizes_now(symbols, scores), ", got ", describe(mask_));
    }
  }

  Expr shows(const Index& at) const {
    const Expr listed = is_short_ ? at[3] < mask_.dim(-1) : true;
    return mask_ && mask_.dtype() == DType::Bool ? select(listed, broadcast_at(mask_, at), false) : listed;
  }

  Expr added_to(const Index& at, const Expr& logit) const {
    return !mask_ || mask_.dtype() == DType::Bool ? logit : logit + cast(logit.type(), broadcast_at(mask_, at));
  }

 private:
  Tensor mask_;
  bool is_short_ = false;
};

/// The keys that causality and the window let a query see. `behind` is how far a key lies before the query.
Expr is_in_reach(const Node& node, const Expr& behind) {
  const int64_t left = node.int_attr("left_window_size", -1);
  const int64_t right = strict_flag_attr(node, "is_causal") ? 0 : node.int_attr("right_window_size", -1);
  const auto is_within = [](const Expr& distance, int64_t size) {
    return size < 0 || size > INT32_MAX / 2 ? Expr(true) : distance <= size;
  };
  return is_within(behind, left) && is_within(-behind, right);
}

Tensors standard_attention(const Node& node) {
  const Tensor first = typed_input(node, 0, Types::Floats);
  const bool is_flat = first.rank() == 3;
  const auto heads = [&](int position, std::string_view count) {
    const Tensor x = typed_input(node, position, Types::Floats, is_flat ? 3 : 4);
    return is_flat ? split_heads(node, x, positive_attr(node, count)) : x;
  };
  input_like(node, 1, first);
  require(node.has_input(4) == node.has_input(5), "expected both past_key and past_value or neither, got one");
  const Tensor query = heads(0, "q_num_heads");
  const Tensor key = after_cache(node, 4, heads(1, "kv_num_heads"));
  const Tensor value = after_cache(node, 5, heads(2, "kv_num_heads"));
  const Mask mask(node, query, key);
  const Tensor lengths = optional_shaped_input(node, 6, Types::Indices, {query.dim(0)});
  const double scale = score_scale(node, query);
  const double cap = node.float_attr("softcap", 0);
  const auto logit = [&](const Index& at, const Expr& product) {
    const Expr length = lengths ? cast(Type::Index, lengths({at[0]})) : key.dim(2);
    const Expr past = node.has_input(4) ? node.input(4).dim(2) : lengths ? length - query.dim(2) : 0;
    const Expr visible = mask.shows(at) && is_in_reach(node, past + at[2] - at[3]) && (lengths ? at[3] < length : true);
    return masked(visible, mask.added_to(at, soft_capped(product * scale, cap)));
  };
  const bool may_hide_all = node.has_input(3) || lengths || node.int_attr("left_window_size", -1) >= 0;
  const Attention result =
      attention(query, key, value, logit, {}, may_hide_all ? EmptyRows::GiveZeros : EmptyRows::GiveNan);
  const int64_t stage = node.int_attr("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "attribute \"qk_matmul_output_mode\": expected 0 to 3, got ", stage);
  const Tensor scores = node.graph().map(query.dtype(), result.products.shape(), [&](const Index& at) {
    if (stage >= 2) return stage == 2 ? hidden_as(result.logits(at), -kInfinity) : result.weights(at);
    return soft_capped(result.products(at) * scale, stage == 1 ? cap : 0);
  });
  return {is_flat ? merge_heads(result.output) : result.output, key, value, scores};
}

/// Whether the padding mask of the com.microsoft operators shows a key.
Expr padding_shows(const Node& node, int position, const Shape& scores, const Index& at) {
  if (!node.has_input(position)) return true;
  Symbols& symbols = node.symbols();
  const Tensor mask = typed_input(node, position, Types::Indices);
  const Expr& batch = scores[0];
  const auto has_shape = [&](const Shape& shape) { return same_shape(symbols, mask.shape(), shape); };
  const auto bound = [&](const Expr& entry) { return cast(Type::Index, mask({entry})); };
  if (has_shape({batch}) || has_shape({batch * 3 + 2})) return at[3] < bound(at[0]);
  if (has_shape({batch * 2})) return at[3] < bound(at[0]) && at[3] >= bound(batch + at[0]);
  if (has_shape({batch, scores[2], scores[3]})) return mask({at[0], at[2], at[3]}) > 0;
  if (mask.rank() != 2 || !broadcasts_to(symbols, mask.shape(), {batch, scores[3]})) {
    fail("input ", position, ": expected key lengths or a mask for scores of shape ", sizes_now(symbols, scores),
         ", got ", describe(mask));
  }
  return broadcast_at(mask, {at[0], at[3]}) > 0;
}

/// Positions among a node's inputs.
struct ScoreInputs {
  int mask;
  std::optional<int> bias;
};

Attention padded_attention(const Node& node, const Tensor& query, const Tensor& key, const Tensor& value,
                           const ScoreInputs& scores, const Expr& past) {
  const Tensor bias = scores.bias ? score_bias_input(node, *scores.bias, query, key.dim(2)) : Tensor();
  const double scale = score_scale(node, query);
  return attention(query, key, value, [&](const Index& at, const Expr& product) {
    Expr logit = bias ? product * scale + broadcast_at(bias, at) : product * scale;
    logit = select(padding_shows(node, scores.mask, replaced(query.shape(), 3, key.dim(2)), at), logit,
                   logit + node.float_attr("mask_filter_value", -10000));
    const bool is_causal = flag_attr(node, "unidirectional") && !query.dim(2).is(1);
    return is_causal ? masked(at[3] <= at[2] + past, logit) : logit;
  });
}

/// The weights of the joint projection, which are input 1.
Tensor projection_weights(const Node& node, const Tensor& x, Types types) {
  require(!flag_attr(node, "do_rotary"), "do_rotary=1 is not supported");
  require(!flag_attr(node, "past_present_share_buffer"), "past_present_share_buffer=1 is not supported");
  return shaped_input(node, 1, types, {x.dim(2), typed_input(node, 1, types, 2).dim(1)});
}

/// `projected` has the queries, keys and values side by side.
Tensors attend_to_projection(const Node& node, const Tensor& projected, const ScoreInputs& scores, int past_position) {
  const Expr& total = projected.dim(2);
  const Exprs widths =
      node.has_attr("qkv_hidden_sizes") ? to_exprs(sizes_attr(node, "qkv_hidden_sizes", 3, 1)) : Exprs(3, total / 3);
  if (!node.symbols().equal(widths[0] + widths[1] + widths[2], total)) {
    fail("expected weights for projections of ", sizes_now(node.symbols(), widths), ", got ", describe(node.input(1)));
  }
  const Tensor past = node.has_input(past_position) ? input_like(node, past_position, projected, 5) : Tensor();
  if (past && !node.symbols().equal(past.dim(0), 2)) {
    fail("input ", past_position, ": expected keys and values, got ", describe(past));
  }
  Tensors parts;
  Expr start = 0;
  for (int i = 0; i < 3; ++i) {
    const Tensor fresh = split_heads(node, slice(projected, 2, start, widths[i]), positive_attr(node, "num_heads"));
    parts.push_back(past && i > 0 ? concatenate({take(past, 0, i - 1), fresh}, 2) : fresh);
    start = start + widths[i];
  }
  const Tensor y =
      merge_heads(padded_attention(node, parts[0], parts[1], parts[2], scores, past ? past.dim(3) : 0).output);
  if (!node.wants_output(1)) return {y};
  return {y, stack({parts[1], parts[2]}, 0)};
}

Tensors microsoft_attention(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats, 3);
  input_like(node, 1, x);
  const Tensor weights = projection_weights(node, x, Types::Floats);
  const Tensor bias = optional_shaped_input(node, 2, Types::Floats, {weights.dim(1)});
  Tensor projected = matmul(bias ? widened(x.dtype()) : x.dtype(), x, weights);
  if (bias) {
    projected = elementwise(x.dtype(), {projected, input_like(node, 2, x)}, [](const Exprs& v) { return v[0] + v[1]; });
  }
  return attend_to_projection(node, projected, {.mask = 3, .bias = 5}, 4);
}

Tensors quantized_attention(const Node& node) {
  projection_weights(node, typed_input(node, 0, Types::Bytes, 3), Types::Bytes);
  return attend_to_projection(node, real_product(node, {.scales = 3, .zeros = 6, .bias = 2}), {.mask = 5}, 8);
}

/// The query, key or value of MultiHeadAttention, from whichever input holds it.
Tensor multi_head_operand(const Node& node, int which) {
  const Tensor first = typed_input(node, 0, Types::Floats);
  const int64_t heads = positive_attr(node, "num_heads");
  for (int position = 0; position <= std::min(which, 1); ++position) {
    if (node.input(position).rank() != 5) continue;
    const Tensor packed = input_like(node, position, first);
    shaped_input(node, position, Types::Any, {packed.dim(0), packed.dim(1), heads, 3 - position, packed.dim(4)});
    return transpose(take(packed, 3, which - position), {0, 2, 1, 3});
  }
  const Tensor x = input_like(node, which, first);
  return which > 0 && x.rank() == 4 ? x : split_heads(node, x, heads);
}

Tensors multi_head_attention(const Node& node) {
  require(!node.has_input(8) && !node.has_input(9), "past_sequence_length and cache_indirection are not supported");
  Tensors parts{multi_head_operand(node, 0), multi_head_operand(node, 1), multi_head_operand(node, 2)};
  if (node.has_input(3)) {
    Exprs starts{0};
    for (const Tensor& part : parts) starts.push_back(starts.back() + part.dim(1) * part.dim(3));
    input_like(node, 3, parts[0]);
    const Tensor bias = shaped_input(node, 3, Types::Any, {starts.back()});
    // Keys and values that come split into heads are a cache, and have their bias already.
    const int count = node.has_input(1) && node.input(1).rank() == 4 ? 1 : 3;
    for (int i = 0; i < count; ++i) {
      const Tensor part = parts[i];
      parts[i] = node.graph().map(part.dtype(), part.shape(), [&](const Index& at) {
        return part(at) + bias({starts[i] + at[1] * part.dim(3) + at[3]});
      });
    }
  }
  const Tensor key = after_cache(node, 6, parts[1]);
  const Tensor value = after_cache(node, 7, parts[2]);
  const Attention result =
      padded_attention(node, parts[0], key, value, {.mask = 4, .bias = 5}, key.dim(2) - parts[1].dim(2));
  return {merge_heads(result.output), key, value, retyped(result.logits, key.dtype())};
}

constexpr Operator kOperators[] = {
    {"Attention", op<standard_attention>},
    {"com.microsoft.Attention", op<microsoft_attention>, "No do_rotary, past_present_share_buffer or 4-D mask."},
    {"com.microsoft.MultiHeadAttention", op<multi_head_attention>, "No past_sequence_length or cache_indirection."},
    {"com.microsoft.QAttention", op<quantized_attention>, "As Attention."},
};

}  // namespace

Family attention_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
