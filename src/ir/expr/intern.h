#pragma once

#include "ir/expr/expr.h"

namespace kiln {

/// The one node with this structure, built without simplifying.
Expr intern(ExprNode node);
Expr intern(Op op, Type type, Exprs args);

/// A total order that depends on structure alone, so that shader text is the same from visit to visit.
bool comes_before(const Expr& a, const Expr& b);

}  // namespace kiln
