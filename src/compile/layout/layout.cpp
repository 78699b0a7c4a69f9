#include "compile/layout/layout.h"

#include "ir/expr/polynomial.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// The Var that moves a position least.
Expr finest_var(const Expr& position, const Exprs& vars) {
  Expr finest;
  int64_t least = INT64_MAX;
  for (const Polynomial::Term& term : Polynomial(position).terms) {
    const Exprs used = vars_used(vars, term.monomial);
    const int64_t stride = term.monomial.op() == Op::Mul ? INT32_MAX : std::abs(term.coefficient);
    if (used.empty() || term.monomial->has_load || stride >= least) continue;
    finest = used.back();
    least = stride;
  }
  return finest;
}

}  // namespace

int last_axis(const Exprs& shape) {
  int axis = static_cast<int>(shape.size()) - 1;
  while (axis >= 0 && shape[axis].is(1)) --axis;
  return axis;
}

Expr contiguous_var(Compilation& compilation, const Expr& value, const Exprs& vars) {
  Expr best;
  double best_weight = 0;
  for (const Expr& read : loads_in(value)) {
    const int inner = compilation.info(read->id).inner;
    const Expr candidate = inner < 0 ? Expr() : finest_var(read.arg(inner), vars);
    // Between equals, what Kiln has laid out itself counts for more than an input or a weight.
    const Kind kind = compilation.graph[read->id].kind;
    const double weight = compilation.size(read->id) * (kind == Kind::Input || kind == Kind::Constant ? 0.9 : 1);
    if (!candidate.defined() || weight <= best_weight) continue;
    best = candidate;
    best_weight = weight;
  }
  return best;
}

Exprs loop_order(const Exprs& vars, const Expr& inner) {
  Exprs order;
  bool has_inner = false;
  for (const Expr& axis : vars) {
    if (axis.is_constant()) continue;
    has_inner = has_inner || axis == inner;
    if (axis != inner) order.push_back(axis);
  }
  if (has_inner) order.push_back(inner);
  return order;
}

}  // namespace kiln::compile
