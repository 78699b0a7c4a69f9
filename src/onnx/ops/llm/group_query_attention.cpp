#include "onnx/ops/families.h"
#include "onnx/ops/llm/heads.h"
#include "onnx/ops/math/minifloat.h"
#include "onnx/ops/quant/packed_weights.h"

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
    cached_ = node.has_input(3) ? typed_input(node, 3, Types::Any, 4).dim(2) : 0;
    if (flag_attr(node, "sliding_window_cache")) start_sliding();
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

  bool slides() const { return slots_.defined(); }

  /// The position in the first row of an extended cache.
  Expr first(const Expr& batch) const { return slides() ? evicted(start(batch)) : 0; }

  /// The past and the new tokens. A sliding cache has yet to evict any.
  Tensor extended_cache(int position, const Tensor& fresh) const {
    if (appends_) return after_cache(node_, position, fresh);
    const Shape shape = replaced(fresh.shape(), 2, slides() ? slots_ : cached_);
    const Tensor past =
        is_fresh_ ? filled(node_.graph(), fresh.dtype(), shape, 0) : shaped_like(node_, position, fresh, shape);
    const Expr capacity = slides() ? slots_ + tokens_ : node_.symbols().decide(total_ <= cached_) ? cached_ : total_;
    return node_.graph().map(fresh.dtype(), replaced(fresh.shape(), 2, capacity), [&](const Index& at) {
      const Expr place = at[2] + first(at[0]) - start(at[0]);
      return select(place < 0, past(at), select(place < tokens_, fresh(replaced(at, 2, place)), 0));
    });
  }

  /// What the next run gets of an extended cache.
  Tensor kept(const Tensor& cache) const {
    if (!slides()) return cache;
    return node_.graph().map(cache.dtype(), replaced(cache.shape(), 2, slots_), [&](const Index& at) {
      const Expr row = max(at[2] + evicted(length(at[0])) - first(at[0]), 0);
      return select(row < cache.dim(2), cache(replaced(at, 2, row)), 0);
    });
  }

 private:
  void start_sliding() {
    const int64_t window = positive_attr(node_, "local_window_size");
    is_fresh_ = cached_.is(0) && node_.symbols().equal(total_, tokens_);
    if (is_fresh_) cached_ = window;
    if (!node_.symbols().decide(window <= cached_)) {
      fail("input 3: expected room for a window of ", window, ", got ", describe(node_.input(3)));
    }
    stride_ = cached_ - window + 1;
    // It stands for a cache with room for all.
    slots_ = std::exchange(cached_, total_);
  }

  /// How many of so many tokens have left a sliding cache.
  Expr evicted(const Expr& count) const { return ceil_div(max(count - slots_, 0), stride_) * stride_; }

  Expr length(const Expr& batch) const { return cast(Type::Index, last_({batch})) + 1; }

  const Node& node_;
  Expr tokens_;
  Tensor last_;
  Expr total_;
  Expr cached_;
  // Of a sliding cache: its rows, and how many it evicts at once.
  Expr slots_;
  Expr stride_;
  /// Whether a sliding cache is given empty, and so starts with room for one window.
  bool is_fresh_ = false;
  bool is_prompt_ = false;
  bool appends_ = false;
};

/// How the cache of keys (0) or values (1) holds its elements.
class CacheFormat {
 public:
  CacheFormat(const Node& node, int which, const Tensor& fresh) : fresh_(fresh) {
    const int mode =
        choice_attr(node, which == 0 ? "k_quant_type" : "v_quant_type", {"NONE", "PER_TENSOR", "PER_CHANNEL"});
    if (mode == 0) return;
    scales_ = input_as(node, 12 + which, Types::Floats, mode == 1 ? Shape{1} : Shape{fresh.dim(1), 1, fresh.dim(3)});
    const int64_t bits = node.int_attr("kv_cache_bit_width", 8);
    require(bits == 4 || bits == 8, "attribute \"kv_cache_bit_width\": expected 4 or 8, got ", bits);
    const bool is_float8 = node.has_input(3 + which) && node.input(3 + which).dtype() == DType::Float8E4M3FN;
    dtype_ = bits == 4 ? DType::Uint8 : is_float8 ? DType::Float8E4M3FN : DType::Int8;
    bytes_ = divide_exactly(node, "the head size", fresh.dim(3), 8 / bits);
  }

  /// The new tokens. Four bits hold their value plus 8, and the first of a pair is in the low ones.
  Tensor encoded() const {
    if (!scales_) return fresh_;
    return fresh_.graph().map(dtype_, replaced(fresh_.shape(), 3, bytes_), [&](const Index& at) {
      const auto code = [&](const Expr& feature, int half) {
        const Index source = replaced(at, 3, feature);
        const Expr scaled = cast(Type::F32, fresh_(source)) / scale(source);
        return is_minifloat(dtype_) ? encode_minifloat(dtype_, scaled, true)
                                    : cast(Type::I32, clamp(round(scaled), -half, half - 1));
      };
      return dtype_ == DType::Uint8 ? code(at[3] * 2, 8) + code(at[3] * 2 + 1, 8) * 16 + 0x88 : code(at[3], 128);
    });
  }

  Tensor values(const Tensor& cache) const {
    if (!scales_) return cache;
    return cache.graph().map(widened(fresh_.dtype()), replaced(cache.shape(), 3, fresh_.dim(3)), [&](const Index& at) {
      if (dtype_ != DType::Uint8) return cast(Type::F32, decoded(dtype_, cache(at))) * scale(at);
      return (cast(Type::F32, (cache(replaced(at, 3, at[3] / 2)) >> (at[3] % 2 * 4)) & 15) - 8) * scale(at);
    });
  }

 private:
  Expr scale(const Index& at) const { return cast(Type::F32, broadcast_at(scales_, at)); }

  Tensor fresh_;
  Tensor scales_;
  DType dtype_ = DType::Int8;
  Expr bytes_;
};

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

Tensors group_query_attention(const Node& node) {
  Tensors parts = grouped_operands(node, head(typed_input(node, 0, Types::Floats, 3).shape(), 2), 14);
  const Timeline timeline(node, parts[0]);
  require(!timeline.slides() || !node.wants_output(3), "qk_output with sliding_window_cache=1 is not supported");
  for (int i = 0; i < 2 && flag_attr(node, "do_rotary"); ++i) parts[i] = rotated(node, parts[i], timeline);
  Tensors caches;
  for (int i = 1; i < 3; ++i) {
    const CacheFormat format(node, i - 1, parts[i]);
    const Tensor cache = timeline.extended_cache(2 + i, format.encoded());
    const bool is_full = timeline.slides() || node.symbols().equal(cache.dim(2), timeline.total());
    parts[i] = format.values(is_full ? cache : slice(cache, 2, 0, timeline.total()));
    caches.push_back(timeline.kept(cache));
  }
  const Tensor& query = parts[0];
  const Tensor bias = score_bias_input(node, 10, query, timeline.total());
  const double scale = score_scale(node, query);
  const int64_t window = node.int_attr("local_window_size", -1);
  const auto logit = [&](const Index& at, const Expr& product) {
    const Expr now = timeline.start(at[0]) + at[2];
    const Expr then = timeline.first(at[0]) + at[3];
    Expr visible = timeline.holds(at[0], then);
    if (flag_attr(node, "causal", true) && !query.dim(2).is(1)) visible = visible && then <= now;
    // A row of padding keeps a key in sight, or its softmax would be NaN.
    if (window > 0) visible = visible && (then > now - window || !timeline.holds(at[0], now));
    const Expr capped = soft_capped(product * scale, node.float_attr("softcap", 0));
    return masked(visible, bias ? capped + broadcast_at(bias, replaced(at, 3, then)) : capped);
  };
  const Attention result = attention(query, parts[1], parts[2], logit, sink_input(node, 11, query));
  const bool after_softmax = node.int_attr("qk_output", 0) == 2;
  const Tensor scores = node.graph().map(query.dtype(), result.logits.shape(), [&](const Index& at) {
    return after_softmax ? result.weights(at)
                         : select(result.logits(at) > hidden_logit(result.logits.type()), result.logits(at), 0);
  });
  return {merge_heads(result.output), caches[0], caches[1], scores};
}

constexpr Operator kOperators[] = {
    {"com.microsoft.GroupQueryAttention", op<group_query_attention>, "No qk_output with sliding_window_cache."},
};

}  // namespace

Family group_query_attention_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
