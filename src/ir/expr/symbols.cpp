#include "ir/expr/symbols.h"

#include <algorithm>

#include "ir/expr/evaluate.h"

namespace kiln {

Expr Symbols::add(int64_t hint) {
  hints_.push_back(hint);
  return equals_.emplace_back(symbol(static_cast<int>(hints_.size()) - 1));
}

int64_t Symbols::hint(const Expr& expr) const { return evaluate(expr, hints_).integer; }

bool Symbols::decide(const Expr& condition) {
  const bool holds = hint(condition) != 0;
  if (condition.is_constant()) return holds;
  const Expr guard = holds ? condition : !condition;
  if (std::find(guards_.begin(), guards_.end(), guard) != guards_.end()) return holds;
  guards_.push_back(guard);
  if (guard.op() == Op::Equal && guard.arg(0).type() == Type::Index) learn_equal(guard.arg(0), guard.arg(1));
  return holds;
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
