#pragma once

#include <algorithm>
#include <bit>

#include "ir/expr/expr.h"

namespace kiln {

/// Makes Vars that differ from all in use. Ids rise, and index arithmetic orders its terms by them, so take the Var of
/// an outer loop first: sums then start with what an inner loop leaves unchanged.
class VarAllocator {
 public:
  /// Avoids the ids below `taken`.
  explicit VarAllocator(size_t taken = 0) : next_(static_cast<int>(taken)) {}
  explicit VarAllocator(std::span<const Expr> in_use) { avoid(in_use); }

  void avoid(std::span<const Expr> in_use) {
    for (const Expr& expr : in_use) next_ = std::max(next_, static_cast<int>(std::bit_width(expr->vars)));
  }
  /// How many more it can make.
  int room() const { return kMaxVars - next_; }
  /// As var().
  Expr operator()(const Expr& extent) { return var(next_++, extent); }

 private:
  int next_ = 0;
};

}  // namespace kiln
