#pragma once

#include "ir/expr/expr.h"

namespace kiln {

/// An operation on two Index expressions, not both constant, in its simplest form. Undefined for an operation that
/// has no rules here.
Expr simplify_index(Op op, const Expr& a, const Expr& b);

}  // namespace kiln
