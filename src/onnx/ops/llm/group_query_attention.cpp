#include "onnx/ops/families.h"
#include "onnx/ops/llm/heads.h"

namespace kiln::onnx::ops {
namespace {

/// Where the new tokens go in the cache.
class Timeline {
 public:
  Timeline(const Node& node, const Tensor& query) : node_(node), tokens_(query.dim(2)) {
    Symbols& symbols = node.symbols();
    last_ = typed_input(node, 5, Types::Indices);
    if (!symbols.equal(last_.size(), query.dim(0))) {
      fail("input 5: expected a length for each of ", symbols.hint(query.dim(0)), " sequences, got ", describe(last_));
    }
    last_ = reshape(last_, {query.dim(0)});
    total_ = size_input(node, 6);
    cached_ = node.has_input(3) ? typed_input(node, 3, Types::Floats, 4).dim(2) : 0;
    if (!symbols.decide(tokens_ <= total_ && total_ <= cached_ + tokens_)) {
      fail("expected a total length from ", symbols.hint(tokens_), " to ", symbols.hint(cached_ + tokens_), " for ",
           symbols.hint(tokens_), " tokens and a cache of ", symbols.hint(cached_), ", got ", symbols.hint(total_));
    }
    // New tokens overwrite any padding. Ruling it out pays only for a cache of dynamic length, which then grows in
    // place, also from nothing.
    const bool is_whole = symbols.equal(total_, cached_ + tokens_);
    appends_ = is_whole && cached_->has_symbol && node.is_filled_with(node.input(5), total_ - 1);
    is_prompt_ = !appends_ && symbols.equal(total_, tokens_);
    appends_ = appends_ || (is_whole && is_prompt_);
    const Expr shortest = is_prompt_ ? 0 : tokens_;
    if (is_prompt_ || !appends_) node.check_range(node.input(5), "seqlens_k", shortest - 1, total_ - 1);
  }

  const Expr& total() const { return total_; }

  /// The position of a sequence's first new token.
  Expr start(const Expr& batch) const {
    if (is_prompt_) return 0;
    return appends_ ? cached_ : clamp(length(batch) - tokens_, 0, total_ - tokens_);
  }

  /// Whether a position holds a token, not the padding that follows a shorter sequence.
  Expr holds(const Expr& batch, const Expr& position) const {
    return appends_ && !is_prompt_ ? true : position < max(length(batch), 1);
  }

  Tensor extended_cache(int position, const Tensor& fresh) const {
    if (appends_) return after_cache(node_, position, fresh);
    input_like(node_, position, fresh);
    const Tensor past = shaped_input(node_, position, Types::Any, replaced(fresh.shape(), 2, cached_));
    const Expr capacity = node_.symbols().decide(total_ <= cached_) ? cached_ : total_;
    return node_.graph().map(fresh.dtype(), replaced(fresh.shape(), 2, capacity), [&](const Index& at) {
      const Expr place = at[2] - start(at[0]);
      return select(place < 0, past(at), select(place < tokens_, fresh(replaced(at, 2, place)), 0));
    });
  }

 private:
  Expr length(const Expr& batch) const { return cast(Type::Index, last_({batch})) + 1; }

  const Node& node_;
  Expr tokens_;
  Tensor last_;
  Expr total_;
  Expr cached_;
  bool is_prompt_ = false;
  bool appends_ = false;
};

/// The query, the key and the value, split into heads.
Tensors operands(const Node& node) {
  const Tensor first = typed_input(node, 0, Types::Floats, 3);
  const int64_t heads = positive_attr(node, "num_heads");
  const int64_t shared = positive_attr(node, "kv_num_heads");
  if (node.has_input(1)) {
    const Shape shape = replaced(first.shape(), 2, first.dim(2) / heads * shared);
    const auto operand = [&](int position) {
      input_like(node, position, first);
      return split_heads(node, shaped_input(node, position, Types::Any, shape), shared);
    };
    return {split_heads(node, first, heads), operand(1), operand(2)};
  }
  const Tensor packed = split_heads(node, first, heads + 2 * shared);
  return {slice(packed, 1, 0, heads), slice(packed, 1, heads, shared), slice(packed, 1, heads + shared, shared)};
}

Tensor head_normalized(const Node& node, const Tensor& x, int position) {
  input_like(node, position, x);
  const Tensor weights = shaped_input(node, position, Types::Any, {x.dim(3)});
  const Tensor squares =
      reduce(Reducer::Sum, widened(x.dtype()), x, {3}, true, [&](const Index& at) { return x(at) * x(at); });
  return elementwise(x.dtype(), {x, squares, weights}, [&](const Exprs& v) {
    return v[0] / sqrt(v[1] / x.dim(3) + node.float_attr("qk_norm_epsilon", 1e-6F)) * v[2];
  });
}

Tensor rotated(const Node& node, const Tensor& x, const Timeline& timeline) {
  const Rotation rotation = rotation_inputs(node, 7, 2, 0, flag_attr(node, "rotary_interleaved"));
  if (node.has_input(9)) return rotate_at(node, x, rotation, typed_input(node, 9, Types::Indices, 2));
  if (!node.symbols().decide(timeline.total() <= rotation.cosines.dim(0))) {
    fail("expected a sequence of at most ", node.symbols().hint(rotation.cosines.dim(0)),
         " tokens, the rows of the position table, got ", node.symbols().hint(timeline.total()));
  }
  return rotate(x, rotation,
                [&](const Expr& batch, const Expr& place) { return Index{timeline.start(batch) + place}; });
}

Tensor sink_input(const Node& node, const Tensor& query) {
  if (!node.has_input(11)) {
    return node.int_attr("smooth_softmax", 0) == 1 ? filled(node.graph(), query.dtype(), {}, 0) : Tensor();
  }
  input_like(node, 11, query);
  return reshape(shaped_input(node, 11, Types::Any, {query.dim(1)}), {query.dim(1), 1, 1});
}

Tensors group_query_attention(const Node& node) {
  choice_attr(node, "k_quant_type", {"NONE"});
  choice_attr(node, "v_quant_type", {"NONE"});
  require(!flag_attr(node, "sliding_window_cache"), "sliding_window_cache=1 is not supported");
  Tensors parts = operands(node);
  const Timeline timeline(node, parts[0]);
  for (int i = 0; i < 2; ++i) {
    if (node.has_input(14) || node.has_input(15)) parts[i] = head_normalized(node, parts[i], 14 + i);
    if (flag_attr(node, "do_rotary")) parts[i] = rotated(node, parts[i], timeline);
  }
  const Tensor& query = parts[0];
  const Tensor key = timeline.extended_cache(3, parts[1]);
  const Tensor value = timeline.extended_cache(4, parts[2]);
  const auto in_use = [&](const Tensor& cache) {
    return node.symbols().equal(cache.dim(2), timeline.total()) ? cache : slice(cache, 2, 0, timeline.total());
  };
  const Tensor bias = score_bias_input(node, 10, query, timeline.total());
  const double scale = score_scale(node, query);
  const int64_t window = node.int_attr("local_window_size", -1);
  const auto logit = [&](const Index& at, const Expr& product) {
    const Expr now = timeline.start(at[0]) + at[2];
    Expr visible = timeline.holds(at[0], at[3]);
    if (flag_attr(node, "causal", true) && !query.dim(2).is(1)) visible = visible && at[3] <= now;
    // A row of padding keeps a key in sight, or its softmax would be NaN.
    if (window > 0) visible = visible && (at[3] > now - window || !timeline.holds(at[0], now));
    const Expr capped = soft_capped(product * scale, node.float_attr("softcap", 0));
    return masked(visible, bias ? capped + broadcast_at(bias, at) : capped);
  };
  const Attention result = attention(query, in_use(key), in_use(value), logit, sink_input(node, query));
  const bool after_softmax = node.int_attr("qk_output", 0) == 2;
  const Tensor scores = node.graph().map(query.dtype(), result.logits.shape(), [&](const Index& at) {
    return after_softmax ? result.weights(at)
                         : select(result.logits(at) > hidden_logit(result.logits.type()), result.logits(at), 0);
  });
  return {merge_heads(result.output), key, value, scores};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.GroupQueryAttention", op<group_query_attention>, "No quantised cache or sliding_window_cache."},
};

}  // namespace

Family group_query_attention_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
