// The indexers of sparse attention. Each window of a few keys is pooled into an entry, and each query picks the entries
// that score best. The policy "qsa" takes a window's mean and gives its tokens. "csa" weighs two windows by gates, and
// gives the entries themselves.
#include "onnx/ops/families.h"
#include "onnx/ops/llm/heads.h"
#include "onnx/ops/llm/sequences.h"
#include "onnx/ops/nn/normalization.h"
#include "tensor/recurrence.h"

namespace kiln::onnx::ops {
namespace {

constexpr DType kReal = DType::Float32;

class Indexer {
 public:
  Indexer(const Node& node, bool is_packed)
      : node_(node),
        graph_(node.graph()),
        input_(typed_input(node, 0, Types::Floats, is_packed ? 2 : 3)),
        lead_(head(input_.shape(), input_.rank() - 1)),
        tokens_(product(lead_)),
        queries_(is_packed ? Sequences::from_offsets(node, 6, tokens_) : Sequences(node, lead_[0], lead_[1])),
        keys_(queries_),
        is_gated_(choice_attr(node, "policy_mode", {"qsa", "csa"}) == 1),
        ratio_(positive_attr(node, "compress_ratio")),
        size_(input_like(node, 2, input_, 1).dim(0)),
        width_(is_gated_ ? size_ * 2 : size_),
        query_(reshape(input_, {tokens_, input_.dim(-1)})) {
    if (is_gated_ || node.has_input(1)) {
      fresh_ = {token_input(1, width_)};
    } else {
      const Tensors parts = split(query_, 1, {query_.dim(1) - size_, size_});
      query_ = parts[0];
      fresh_ = {parts[1]};
    }
    if (!is_gated_) return;
    fresh_.push_back(token_input(8, width_));
    positions_ = reshape(shaped_input(node, 11, Types::Indices, lead_), {tokens_});
  }

  Tensors batched() {
    require(!node_.has_input(12), "past_sequence_length is not supported");
    const Expr& count = lead_[0];
    done_ = input_like(node_, 7, input_, 3).dim(1);
    const Tensor past = shaped_like(node_, 7, input_, Shape{count, done_, size_});
    // A spare entry keeps the scores from being empty.
    const auto room = [&](DType dtype) { return filled(graph_, dtype, {count, added(0) + 1, size_}, 0); };
    if (is_gated_) {
      held_ = input_like(node_, 13, input_, 4).dim(2);
      const Tensor both = shaped_like(node_, 13, input_, Shape{2, count, held_, width_});
      if (!node_.symbols().decide(held_ < ratio_ * 2))
        fail("input 13: expected less than two windows, got ", describe(both));
      buffers_ = {take(both, 0, 0), take(both, 0, 1)};
      const Tensor entries = compress(concatenate({past, room(past.dtype())}, 1));
      const Expr rest = left_over(0);
      return {select_from(entries)[0], slice(entries, 1, 0, done_ + added(0)),
              stack({next_buffer(0, rest), next_buffer(1, rest)}, 0)};
    }
    // This form keeps the keys themselves, and pools those that its mask shows at each run.
    const Tensor all = concatenate({past, reshape(fresh_[0], {count, lead_[1], size_})}, 1);
    const Shape places = head(all.shape(), 2);
    positions_ = graph_.map(DType::Int32, {tokens_}, [&](const Index& at) { return done_ + queries_.place(at[0]); });
    if (node_.has_input(6)) {
      const Tensor mask = elementwise(DType::Int32, shaped_input(node_, 6, Types::Indices, places),
                                      [](const Expr& x) { return !eq(x, 0); });
      shown_ = graph_.sort(mask, true);
      ranks_ = graph_.scan(Reducer::Sum, DType::Int32, places, 1, mask);
    }
    done_ = 0;
    keys_ = Sequences(node_, count, places[1]);
    fresh_[0] = moved(all, {product(places), size_}, [&](const Index& at) {
      const Expr sequence = keys_.owner(at[0]);
      return Index{sequence, shown(sequence, keys_.place(at[0])), at[1]};
    });
    return {select_from(compress(room(kReal)))[0], all};
  }

  Tensors packed() {
    const Expr& count = queries_.count();
    const Tensor past = shaped_like(node_, 12, input_, Shape{count, positive_attr(node_, "state_capacity"), size_});
    for (int i = 0; i < std::ssize(fresh_); ++i)
      buffers_.push_back(shaped_like(node_, 13 + i, input_, Shape{count, ratio_ * 2 - 1, width_}));
    lengths_ = shaped_input(node_, 15, Types::Indices, {count, 2});
    const Tensor lengths = graph_.map(DType::Int32, lengths_.shape(), [&](const Index& at) {
      return select(at[1] < 1, lengths_({at[0], 0}) + added(at[0]), left_over(at[0]));
    });
    node_.check_range(take(lengths_, 1, 1), "buffer lengths", 0, ratio_ * (is_gated_ ? 2 : 1) - 1);
    node_.check_range(take(lengths, 1, 0), "counts of entries", 0, past.dim(1));
    if (!is_gated_) {
      const Tensor starts = shaped_input(node_, 7, Types::Indices, {count});
      positions_ = graph_.map(DType::Int32, {tokens_},
                              [&](const Index& at) { return starts({queries_.owner(at[0])}) + queries_.place(at[0]); });
    }
    const Tensor entries = compress(past);
    const auto after_token = [&](const Index& at) {
      const Expr place = held(at[0]) + at[1];
      const Expr entry = entries({at[0], min(done(at[0]) + place / ratio_, past.dim(1) - 1), at[2]});
      return select(eq(place % ratio_, ratio_ - 1), entry, stream(0, at[0], place, at[2]));
    };
    const Tensors chosen = select_from(entries);
    return {chosen[0],
            chosen[1],
            entries,
            next_buffer(0, ratio_ * 2 - 1),
            next_buffer(is_gated_ ? 1 : 0, ratio_ * 2 - 1),
            lengths,
            queries_.captured(16, input_.dtype(), {size_}, after_token)};
  }

 private:
  Tensor token_input(int position, const Expr& width) const {
    return reshape(shaped_like(node_, position, input_, joined(lead_, {width})), {tokens_, width});
  }

  // A sequence has `done` entries, and `held` keys that wait in its buffer for the new ones.
  Expr done(const Expr& sequence) const { return lengths_ ? index_at(lengths_, {sequence, 0}) : done_; }
  Expr held(const Expr& sequence) const { return lengths_ ? index_at(lengths_, {sequence, 1}, ratio_ * 2 - 1) : held_; }
  Expr pending(const Expr& sequence) const { return held(sequence) + keys_.length(sequence); }
  Expr added(const Expr& sequence) const { return pending(sequence) / ratio_ - held(sequence) / ratio_; }
  /// With gates, the last whole window stays too.
  Expr left_over(const Expr& sequence) const {
    const Expr all = pending(sequence);
    return is_gated_ ? min(all, all % ratio_ + ratio_) : all % ratio_;
  }
  /// The position of a sequence's nth key that the mask shows.
  Expr shown(const Expr& sequence, const Expr& n) const {
    return shown_ ? index_at(shown_, {sequence, clamp(n, 0, shown_.dim(1) - 1)}, shown_.dim(1) - 1) : n;
  }

  /// Of the keys (0) or the gates (1): those in the buffer, and then the new ones.
  Expr stream(int which, const Expr& sequence, const Expr& place, const Expr& channel) const {
    const Expr now = fresh_[which]({keys_.token(sequence, place - held(sequence)), channel});
    return buffers_.empty() ? now
                            : select(place < held(sequence), buffers_[which]({sequence, max(place, 0), channel}), now);
  }

  Tensor next_buffer(int which, const Expr& length) const {
    return graph_.map(input_.dtype(), {keys_.count(), length, width_}, [&](const Index& at) {
      const Expr rest = left_over(at[0]);
      return select(at[1] < rest, stream(which, at[0], pending(at[0]) - rest + at[1], at[2]), buffers_[which](at));
    });
  }

  /// Normalises and rotates [1, heads, rows, size]. `row` gives a row's sequence and position.
  Tensor prepared(const Tensor& x, int norm, FunctionRef<Index(const Expr&)> row) const {
    const int rank = node_.input(4).rank() == 3 ? 3 : 2;
    Rotation rotation = rotation_inputs(node_, 4, rank, 0, is_gated_);
    if (rank == 3) shaped_like(node_, 4, input_, replaced(rotation.cosines.shape(), 0, keys_.count()));
    if (is_gated_) {
      rotation.offset = size_ - rotation.pairs * 2;
    } else {
      rotation.pairs = divide_exactly(node_, "the rotated size", rotation.pairs, 2);
      rotation.is_by_element = true;
    }
    const Expr last = rotation.cosines.dim(-2) - 1;
    node_.check_range(positions_, "positions", 0, last);
    const Tensor y =
        rms_normalized(kReal, x, shaped_like(node_, norm, input_, Shape{size_}), node_.float_attr("epsilon", 1e-6F));
    return rotate(y, rotation, [&](const Expr&, const Expr& place) {
      const Index at = row(place);
      return tail({at[0], clamp(at[1], 0, last)}, 3 - rank);
    });
  }

  /// `entries`, of shape [sequences, room, size], with those of the windows that the new keys complete.
  Tensor compress(const Tensor& entries) const {
    const Tensor owners = keys_.tile_owners(ratio_);
    const auto owner = [&](const Expr& tile) { return index_at(owners, {tile}, keys_.count() - 1); };
    const auto window = [&](const Expr& tile) { return tile - keys_.first_tile(owner(tile), ratio_); };
    const Shape slots{1, 1, owners.dim(0), size_, is_gated_ ? ratio_ * 2 : ratio_};
    const auto pooled_from = [&](int which) {
      return graph_.map(kReal, slots, [&](const Index& at) {
        const Expr sequence = owner(at[2]);
        const Expr place = (held(sequence) / ratio_ + window(at[2]) + 1) * ratio_ - slots[4] + at[4];
        const Expr channel = at[4] / ratio_ * size_ + at[3];
        const Expr element = stream(which, sequence, place, channel);
        if (which == 0) return select(place < 0, 0, element);
        return masked(place >= 0,
                      element + shaped_like(node_, 9, input_, Shape{ratio_, width_})({at[4] % ratio_, channel}));
      });
    };
    const Tensor values = pooled_from(0);
    const Tensor weights = is_gated_ ? softmax(kReal, pooled_from(1), {4}) : Tensor();
    const Tensor pooled = reduce(Reducer::Sum, kReal, values, {4}, false, [&](const Index& at) {
      return weights ? select(is_nan(weights(at)), 0, values(at) * weights(at)) : values(at) / ratio_;
    });
    const Tensor fresh = prepared(pooled, 3, [&](const Expr& tile) {
      return Index{owner(tile), shown(owner(tile), (done(owner(tile)) + window(tile)) * ratio_)};
    });
    const auto target = [&](const Index& at) {
      const Expr sequence = owner(at[2]);
      return Index{sequence, select(window(at[2]) < added(sequence), done(sequence) + window(at[2]), -1), at[3]};
    };
    return graph_.scatter(entries, fresh.shape(), target, fresh);
  }

  /// [tokens, room]. The heads take turns, so that memory does not grow with their number.
  Tensor scores(const Tensor& entries) const {
    const Expr heads = divide_exactly(node_, "the queries", query_.dim(1), size_);
    const Tensor query = prepared(split_heads(node_, unsqueeze(query_, 0), heads), 2, [&](const Expr& token) {
      return Index{queries_.owner(token), index_at(positions_, {token})};
    });
    const Tensor weights = is_gated_ ? token_input(10, heads) : Tensor();
    const Expr each = queries_.is_even() ? queries_.length(0) : 1;
    const Shape shape{queries_.is_even() ? queries_.count() : tokens_, each, entries.dim(1)};
    // Only the order counts, so the default scales, which are positive, are left out.
    const double scale = node_.float_attr("scale", 1) * node_.float_attr("head_weight_scale", 1);
    const auto add_head = [&](const Tensors& sums, const Expr& head) {
      const Tensor products = graph_.contract(
          kReal, shape, {size_},
          [&](const Index& at, const Index& step) { return query({0, head, at[0] * each + at[1], step[0]}); },
          [&](const Index& at, const Index& step) {
            return entries({queries_.is_even() ? at[0] : queries_.owner(at[0]), at[2], step[0]});
          });
      return Tensors{graph_.map(kReal, shape, [&](const Index& at) {
        return sums[0](at) + max(products(at), 0) * scale * (weights ? weights({at[0] * each + at[1], head}) : 1);
      })};
    };
    return reshape(recur(heads, {filled(graph_, kReal, shape, 0)}, add_head)[0], {tokens_, shape[2]});
  }

  /// The indices, and how many each token has.
  Tensors select_from(const Tensor& entries) const {
    // An entry stands for so many indices. The keys after the last whole window follow them.
    const Expr span = is_gated_ ? 1 : ratio_;
    const Expr most =
        divide_exactly(node_, "token_budget", positive_attr(node_, is_gated_ ? "index_topk" : "token_budget"), span);
    const auto seen = [&](const Expr& token) {
      const Expr now = index_at(positions_, {token});
      return ranks_ ? index_at(ranks_, {queries_.owner(token), min(now, ranks_.dim(1) - 1)}) : now + 1;
    };
    const Tensor whole = graph_.map(DType::Int32, {tokens_}, [&](const Index& at) {
      const Expr sequence = queries_.owner(at[0]);
      return min(seen(at[0]) / ratio_, done(sequence) + added(sequence));
    });
    const Tensor all = scores(entries);
    const Tensor visible = graph_.map(
        kReal, all.shape(), [&](const Index& at) { return masked(at[1] < index_at(whole, {at[0]}), all(at)); });
    const Tensor best = graph_.sort(visible, true, min(most, all.dim(1)));
    const Tensor counts = graph_.map(DType::Int32, {tokens_}, [&](const Index& at) {
      return index_at(whole, at, most) * span + seen(at[0]) % span;
    });
    const Tensor indices = graph_.map(DType::Int32, {tokens_, most * span + span - 1}, [&](const Index& at) {
      const Expr rank = at[1] / span;
      const Expr entry = select(rank < index_at(whole, {at[0]}, most),
                                index_at(best, {at[0], min(rank, best.dim(1) - 1)}), index_at(whole, {at[0]}));
      return select(at[1] < index_at(counts, {at[0]}), shown(queries_.owner(at[0]), entry * span + at[1] % span), -1);
    });
    return {reshape(indices, joined(lead_, {indices.dim(1)})), counts};
  }

  const Node& node_;
  Graph& graph_;
  Tensor input_;
  Shape lead_;
  Expr tokens_;
  Sequences queries_;
  Sequences keys_;
  bool is_gated_;
  Expr ratio_;
  Expr size_;
  Expr width_;
  Tensor query_;      // [tokens, heads * size]
  Tensor positions_;  // [tokens]
  // The keys, and any gates.
  Tensors fresh_;    // [tokens, width]
  Tensors buffers_;  // [sequences, places, width]
  Tensor lengths_;   // [sequences, 2]; where absent, all sequences have the next two
  Expr done_;
  Expr held_ = 0;
  // Of a mask: the positions that it shows, and how many it shows up to each.
  Tensor shown_;
  Tensor ranks_;
};

Tensors sparse_attention_indexer(const Node& node) { return Indexer(node, false).batched(); }
Tensors packed_sparse_attention_indexer(const Node& node) { return Indexer(node, true).packed(); }

constexpr Operator kOperators[] = {
    {"com.microsoft.PackedSparseAttentionIndexer", op<packed_sparse_attention_indexer>},
    {"com.microsoft.SparseAttentionIndexer", op<sparse_attention_indexer>, "No past_sequence_length."},
};

}  // namespace

Family sparse_indexer_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
