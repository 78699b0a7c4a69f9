#pragma once

#include <array>

#include "ir/expr/rewrite.h"

namespace kiln::exec {

/// Expressions of symbols, flattened so that evaluating them all visits each distinct operation once.
class SizeEvaluator {
 public:
  /// Returns the place of the expression's value. That of a constant is there at once.
  int add(const Expr& expr);
  void evaluate(std::span<const int64_t> symbols);
  Scalar operator[](int place) const { return values_[place]; }

 private:
  struct Operation {
    const ExprNode* node = nullptr;
    int result = 0;
    std::array<int, 3> operands{};
  };

  ExprMap<int> places_;  // also keeps the nodes alive
  std::vector<Operation> operations_;
  std::vector<Scalar> values_;
};

}  // namespace kiln::exec
