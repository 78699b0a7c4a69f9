#pragma once

#include <cmath>
#include <limits>

#include "ir/expr/expr.h"

// WGSL leaves arithmetic on infinity indeterminate, so Kiln's own masks hide a key with a finite logit.
namespace kiln {

/// One step above the lowest float32, which models' own masks use. Float64 never reaches a shader.
inline Expr hidden_logit(Type type) { return cast(type, type == Type::F64 ? -HUGE_VAL : -0x1.fffffcp127); }

/// Beside a visible key, a hidden one gets a weight of exactly 0, even if a bias gave the visible one the lowest
/// float32.
inline Expr masked(const Expr& visible, const Expr& logit) {
  if (visible.is(1)) return logit;
  const bool may_be_lowest = logit.type() == Type::F32 && (logit.op() == Op::Add || logit.op() == Op::Select);
  const Expr is_lowest = may_be_lowest ? eq(logit, double{std::numeric_limits<float>::lowest()}) : Expr(false);
  return select(visible, select(is_lowest, -0x1.fffffap127, logit), hidden_logit(logit.type()));
}

/// With `fill` in place of the logit of a hidden key.
inline Expr hidden_as(const Expr& logit, double fill) {
  return select(eq(logit, hidden_logit(logit.type())), fill, logit);
}

}  // namespace kiln
