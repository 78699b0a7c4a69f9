#include "ir/expr/symbols.h"

#include <algorithm>

#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"

namespace kiln {

Expr Symbols::add(int64_t hint) {
  hints_.push_back(hint);
  return equals_.emplace_back(symbol(static_cast<int>(hints_.size()) - 1));
}

Counter Symbols::add_counter(const Expr& steps) { return counters_.emplace_back(add(kSymbolRange.min)->id, steps); }

Counter Symbols::counter_in(std::span<const Expr> roots) const {
  Counter found;
  if (counters_.empty()) return found;
  visit(roots, [&](const Expr& part) {
    if (part.op() != Op::Symbol) return;
    const auto counter = std::ranges::lower_bound(counters_, part->id, {}, &Counter::symbol);
    if (counter != counters_.end() && counter->symbol == part->id) found = *counter;
  });
  return found;
}

bool Symbols::holds(const Expr& guard, std::span<const int64_t> values) const {
  const Counter counter = counter_in({&guard, 1});
  if (!counter) return evaluate(guard, values).integer != 0;
  std::vector<int64_t> at_step(values.begin(), values.end());
  for (int64_t step = evaluate(counter.steps, values).integer; step-- > 0;) {
    at_step[counter.symbol] = kSymbolRange.min + step;
    if (evaluate(guard, at_step).integer == 0) return false;
  }
  return true;
}

int64_t Symbols::hint(const Expr& expr) const { return evaluate(expr, hints_).integer; }

bool Symbols::decide(const Expr& condition) {
  const bool answer = hint(condition) != 0;
  if (condition.is_constant()) return answer;
  const Expr guard = answer ? condition : !condition;
  if (std::find(guards_.begin(), guards_.end(), guard) != guards_.end()) return answer;
  if (counter_in({&guard, 1})) {
    if (!holds(guard, hints_)) throw StepsDiffer();
  } else if (guard.op() == Op::Equal && guard.arg(0).type() == Type::Index) {
    learn_equal(guard.arg(0), guard.arg(1));
  }
  guards_.push_back(guard);
  return answer;
}

int64_t Symbols::pin(const Expr& expr) {
  const Scalar value = evaluate(expr, hints_);
  decide(eq(expr, constant(expr.type(), value)));
  return value.integer;
}

Expr Symbols::resolved(int id) const {
  const Expr& known = equals_[id];
  return known.op() == Op::Symbol && known->id != id ? resolved(known->id) : known;
}

void Symbols::learn_equal(const Expr& a, const Expr& b) {
  const auto is_plain = [](const Expr& side) { return side.is_constant() || side.op() == Op::Symbol; };
  if (!is_plain(a) || !is_plain(b)) return;
  Expr later = a.is_constant() ? a : resolved(a->id);
  Expr earlier = b.is_constant() ? b : resolved(b->id);
  if (later.is_constant() || (!earlier.is_constant() && earlier->id > later->id)) std::swap(later, earlier);
  if (!later.is_constant()) equals_[later->id] = earlier;
}

}  // namespace kiln
