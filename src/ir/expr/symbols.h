#pragma once

#include "ir/expr/expr.h"

namespace kiln {

/// The dynamic sizes of one compilation: the values they first had, and the guards under which the result holds.
class Symbols {
 public:
  /// `hint` lies in kSymbolRange. Ids count from 0.
  Expr add(int64_t hint);
  const std::vector<int64_t>& hints() const { return hints_; }

  /// The first run's value, for choices that affect only speed.
  int64_t hint(const Expr& expr) const;
  /// The first run's answer, guarded unless it is proven.
  bool decide(const Expr& condition);
  bool equal(const Expr& a, const Expr& b) { return a == b || decide(eq(a, b)); }
  /// The first run's value, guarded to stay the same.
  int64_t pin(const Expr& expr);

  /// Bool expressions that all hold for the first run.
  const Exprs& guards() const { return guards_; }
  /// What a guard has shown a symbol to equal: a constant or an earlier symbol. Else the symbol itself.
  /// Building again with these in place lets the simplifier see that equal sizes are equal.
  Expr resolved(int id) const;

 private:
  void learn_equal(const Expr& a, const Expr& b);

  std::vector<int64_t> hints_;
  Exprs equals_;
  Exprs guards_;
};

}  // namespace kiln
