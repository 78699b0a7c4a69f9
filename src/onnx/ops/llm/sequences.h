#pragma once

#include "onnx/ops/support.h"

namespace kiln::onnx::ops {

/// An element of an integer tensor, as an index from 0 to `last`.
Expr index_at(const Tensor& x, const Index& at, const Expr& last = kSymbolRange.max);

/// Sequences whose tokens follow one another along one axis. Their lengths are never read back.
class Sequences {
 public:
  /// All of one length.
  Sequences(const Node& node, const Expr& count, const Expr& length);
  /// From the input that has the first token of each, and then the number of tokens.
  static Sequences from_offsets(const Node& node, int position, const Expr& tokens);

  const Expr& count() const { return count_; }
  /// Whether all are known to have one length, as a single one has. They can then be taken as a batch.
  bool is_even() const { return !offsets_; }
  Expr length(const Expr& sequence) const;
  Expr token(const Expr& sequence, const Expr& place) const;
  Expr owner(const Expr& token) const;
  Expr place(const Expr& token) const;

  /// Each sequence starts a new tile of `size` tokens and has at least one. A spare tile ends them all.
  Expr first_tile(const Expr& sequence, const Expr& size) const;
  Tensor tile_owners(const Expr& size) const;

  /// [count, state_update_capacity, ...]: what the first few tokens of each sequence leave, for undoing a draft, and
  /// then `fill`. Input `position` has how many, and the one after it may turn them all off.
  Tensor captured(int position, DType dtype, const Shape& shape, ElementFn element, const Expr& fill = 0) const;

 private:
  Expr start(const Expr& sequence) const;
  /// For each of so many tiles, the last sequence that starts at or before it.
  Tensor owners(const Expr& tiles, const Expr& size, int gap) const;

  const Node* node_;
  Expr count_;
  Expr length_;
  Expr tokens_;
  Tensor offsets_;
  Tensor owners_;
};

}  // namespace kiln::onnx::ops
