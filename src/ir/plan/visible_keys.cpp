#include "ir/plan/visible_keys.h"

#include <cmath>

#include "ir/expr/masking.h"
#include "ir/expr/polynomial.h"
#include "ir/expr/rewrite.h"

namespace kiln::plan {
namespace {

void narrow_by_condition(VisibleKeys& visible, const Expr& condition, const Expr& key) {
  if (condition.op() == Op::And) {
    for (const Expr& part : condition->args) narrow_by_condition(visible, part, key);
  }
  if (condition.op() != Op::Less || condition.arg(0).type() != Type::Index) return;
  const Expr negative = condition.arg(0) - condition.arg(1);
  const int64_t sign = Polynomial(negative).coefficient_of(key);
  const Expr rest = negative - key * sign;
  if (uses_var(rest, key->id)) return;
  if (sign == 1) visible.last = min(visible.last, -1 - rest);
  if (sign == -1) visible.first = max(visible.first, rest + 1);
}

bool hides(const Expr& logit) { return logit.is(-HUGE_VAL) || logit == hidden_logit(logit.type()); }

void narrow_by_logit(VisibleKeys& visible, const Expr& logit, const Expr& key) {
  if (logit.op() == Op::Add) {
    for (const Expr& part : logit->args) narrow_by_logit(visible, part, key);
  }
  if (logit.op() != Op::Select) return;
  if (hides(logit.arg(2))) {
    narrow_by_condition(visible, logit.arg(0), key);
    narrow_by_logit(visible, logit.arg(1), key);
  } else if (hides(logit.arg(1))) {
    narrow_by_condition(visible, !logit.arg(0), key);
  }
}

}  // namespace

VisibleKeys visible_keys(const Loop& loop) {
  const Expr& key = loop.reduce_axes[0];
  VisibleKeys visible{0, key.arg(0) - 1};
  narrow_by_logit(visible, loop.terms[kLogit], key);
  return visible;
}

Expr scale_of_scores(const Expr& logit) {
  if (logit.op() == Op::AttentionScore) return cast(Type::F32, 1);
  Exprs scored = logit->args;
  std::erase_if(scored, [](const Expr& part) { return !contains(part, Op::AttentionScore); });
  Expr inner = scored.size() == 1 ? scale_of_scores(scored[0]) : Expr();
  if (!inner.defined()) return {};
  const Expr& other = logit->args.back() == scored[0] ? logit->args.front() : logit->args.back();
  switch (logit.op()) {
    case Op::Mul: return is_uniform(other) ? inner * other : Expr();
    case Op::Div: return is_uniform(logit.arg(1)) ? inner / other : Expr();
    case Op::Add:
    case Op::Sub:
    case Op::Select:
    case Op::Min:
    case Op::Max:
    case Op::Tanh: return inner;
    default: return {};
  }
}

}  // namespace kiln::plan
