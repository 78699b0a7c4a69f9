#pragma once

#include "tensor/ops.h"

namespace kiln::graph {

/// Sends tokens through the matrices of the groups that they chose, with no read-back. Each choice becomes a row of a
/// tile, and a tile has one group. Few choices get a tile each; many are sorted, so that a tile reads its matrix once.
class Routing {
 public:
  /// `choices` is [tokens, choices of each], and is clamped to below `groups`.
  Routing(const Tensor& choices, const Expr& groups);

  /// [tokens, depth] as [tiles, rows, depth].
  Tensor spread(const Tensor& x) const;
  /// Rows times their group's matrix, plus its row of `bias`, if any. `weight` takes [group, column, step].
  Tensor multiply(const Tensor& rows, const Expr& width, ElementFn weight, const Tensor& bias) const;
  /// The element of `rows` for [token, choice, column].
  Expr collect(const Tensor& rows, const Index& at) const;

 private:
  void sort_into_tiles(const Expr& groups);
  Expr group_of(const Expr& tile) const;

  Expr choices_per_token_;
  Expr last_group_;
  Tensor tile_groups_;
  int64_t rows_ = 1;
  // Absent where each choice has a tile.
  Tensor slot_of_choice_;
  Tensor choice_in_slot_;
};

}  // namespace kiln::graph
