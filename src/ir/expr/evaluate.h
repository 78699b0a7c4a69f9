#pragma once

#include "ir/expr/expr.h"

namespace kiln {

/// The value as `type` holds it: rounded to float32, or wrapped to 32 bits.
Scalar normalised(Type type, Scalar value);

/// The meaning of every operation: what `node` gives for these operand values. It is total, so it never traps.
/// Not for Const, Symbol, Var or Load.
Scalar apply(const ExprNode& node, Scalar a, Scalar b = {}, Scalar c = {});

/// The value of an expression of constants and symbols.
Scalar evaluate(const Expr& expr, std::span<const int64_t> symbols);

}  // namespace kiln
