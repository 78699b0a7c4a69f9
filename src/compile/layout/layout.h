#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// The last axis that is not 1, or -1.
int last_axis(const Exprs& shape);

/// The Var along which the largest tensor that `value` reads is contiguous, among `vars`; else undefined.
Expr contiguous_var(Compilation& compilation, const Expr& value, const Exprs& vars);

/// Vars without the constants that stand for axes of 1, and with `inner` moved last if it is among them.
Exprs loop_order(const Exprs& vars, const Expr& inner);

}  // namespace kiln::compile
