#pragma once

#include "tensor/ops.h"

namespace kiln::graph {

/// For each token in turn: D = exp(decay) S, u = rate (value - Dᵀ key), S = D + key ⊗ u, output = scale Sᵀ query.
/// Tokens are taken in chunks, within which all this is matrix products, so only the chunks follow one another.
class LinearAttention {
 public:
  /// Each count of heads divides that of the values, but the queries' may also be a multiple of it.
  struct Operands {
    Tensor query;  // [batch, tokens, heads, depth]
    Tensor key;
    Tensor value;  // [batch, tokens, heads, width]
    Tensor decay;  // [batch, tokens, heads, depth or 1]; absent for none
    Tensor rate;   // [batch, tokens, heads]; where absent, u is the value
    Tensor state;  // [batch, heads, depth, width]
    Expr scale;
    /// [chunks], for a batch of one that holds several sequences, each in whole chunks of the profile's size: whose
    /// each chunk is. `state` then has a row for each sequence.
    Tensor owners;
  };

  explicit LinearAttention(Operands operands);

  /// [batch, tokens, heads, width]
  const Tensor& output() const { return output_; }
  const Tensor& last_state() const { return last_state_; }
  /// [batch, count, heads, depth, width]: the states after the tokens from `first` on. Before token 0 they are zeros.
  Tensor states(const Expr& first, const Expr& count) const;
  /// [batch, chunks, heads, depth, width]: the state that the chunk before each one left.
  const Tensor& carried_states() const { return carried_; }
  /// u at [batch, token, head, element].
  Expr update(const Index& at) const;

 private:
  void take_one_token();
  void take_chunks();
  void sum_decays();
  Tensor solver() const;
  Tensor overlaps(const Tensor& readers, const Expr& heads, bool with_own_key) const;
  void follow_chunks(const Tensor& own_updates, const Tensor& recalling_keys);
  Tensor restarted(const Tensor& carried, const Expr& first_chunk) const;
  Tensor read_chunks() const;

  // These take [batch, chunk, head, place in the chunk, element].
  Expr element(const Tensor& x, const Expr& heads, const Index& at) const;
  Expr key(const Index& at) const { return element(in_.key, heads_, at); }
  Expr rate(const Index& at) const;
  /// How much is left at the place of what the token at `since` added, or without one, of the chunk's first state.
  Expr fading(const Index& at, const Expr& since = {}) const;
  Shape chunked(const Expr& heads, const Expr& rows, const Expr& columns) const;

  Operands in_;
  Graph& graph_;
  Expr tokens_;
  Expr heads_;
  Expr output_heads_;
  Expr depth_;
  Expr width_;
  int64_t chunk_size_ = 1;
  Expr chunks_ = 0;
  Tensor decays_;   // [batch, chunk, head, element, part, place]: the running sums
  Tensor starts_;   // [batch, chunk, head, depth, width]: the state before each chunk
  Tensor updates_;  // [batch, chunk, head, place, width]
  Tensor carried_;
  Tensor output_;
  Tensor last_state_;
};

}  // namespace kiln::graph
