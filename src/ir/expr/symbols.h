#pragma once

#include "ir/expr/expr.h"

namespace kiln {

/// The step of a loop, which counts from 0 to below `steps`. Its symbol is the step plus the least of kSymbolRange.
struct Counter {
  int symbol = -1;
  Expr steps;

  explicit operator bool() const { return symbol >= 0; }
  bool operator==(const Counter&) const = default;
  Expr step() const { return kiln::symbol(symbol) - kSymbolRange.min; }
};

/// Thrown where the steps of a loop cannot all be the same computation.
struct StepsDiffer {};

/// The dynamic sizes of one compilation: the values they first had, and the guards under which the result holds.
class Symbols {
 public:
  /// `hint` lies in kSymbolRange. Ids count from 0.
  Expr add(int64_t hint);
  const std::vector<int64_t>& hints() const { return hints_; }
  /// Takes the values of another run, for which all guards hold.
  void set_hints(std::span<const int64_t> values) {
    hints_.assign(values.begin(), values.begin() + std::ssize(hints_));
  }

  /// Its hint is the first step.
  Counter add_counter(const Expr& steps);
  const std::vector<Counter>& counters() const { return counters_; }
  /// The one that any of these depends on, if any. Loops do not nest.
  Counter counter_in(std::span<const Expr> roots) const;

  /// The first run's value, for choices that affect only speed.
  int64_t hint(const Expr& expr) const;
  /// The first run's answer, guarded unless it is proven. Throws StepsDiffer if a loop's steps do not agree on it.
  bool decide(const Expr& condition);
  bool equal(const Expr& a, const Expr& b) { return a == b || decide(eq(a, b)); }
  /// The first run's value, guarded to stay the same.
  int64_t pin(const Expr& expr);

  /// Bool expressions that all hold for the first run.
  const Exprs& guards() const { return guards_; }
  /// At every step, if it depends on a counter.
  bool holds(const Expr& guard, std::span<const int64_t> values) const;
  /// What a guard has shown a symbol to equal: a constant or an earlier symbol. Else the symbol itself.
  /// Building again with these in place lets the simplifier see that equal sizes are equal.
  Expr resolved(int id) const;

 private:
  void learn_equal(const Expr& a, const Expr& b);

  std::vector<int64_t> hints_;
  Exprs equals_;
  Exprs guards_;
  std::vector<Counter> counters_;
};

}  // namespace kiln
