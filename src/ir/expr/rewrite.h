#pragma once

#include <unordered_map>

#include "base/function_ref.h"
#include "ir/expr/expr.h"

namespace kiln {

template <class Value>
using ExprMap = std::unordered_map<Expr, Value, ExprHash>;

/// The same operation over other arguments, simplified anew.
Expr rebuild(const Expr& expr, Exprs args);

/// Replaces each Var whose id has a defined entry in `values`.
Expr substitute(const Expr& expr, std::span<const Expr> values);

/// Replaces subexpressions from the top down: `replace` returns an undefined Expr to have the arguments visited.
Expr rewrite(const Expr& expr, FunctionRef<Expr(const Expr&)> replace);

/// Replaces each Load, after those in its index, by what `replace` gives for it.
Expr replace_loads(const Expr& expr, FunctionRef<Expr(const Expr& load)> replace);

/// Calls `visitor` once for each distinct subexpression, arguments first. It does not enter a Var's extent.
void visit(std::span<const Expr> roots, FunctionRef<void(const Expr&)> visitor);

bool contains(const Expr& expr, Op op);

/// The distinct loads, those within an index first.
Exprs loads_in(std::span<const Expr> roots);
inline Exprs loads_in(const Expr& root) { return loads_in({&root, 1}); }

inline bool uses_var(const Expr& expr, int id) { return ((expr->vars >> id) & 1) != 0; }
/// `axis` is a Var, or the constant that stands for one of extent 1.
inline bool depends_on(const Expr& expr, const Expr& axis) { return (expr->vars & axis->vars) != 0; }
/// Whether the host can evaluate it before a run.
inline bool is_uniform(const Expr& expr) { return expr->vars == 0 && !expr->has_load; }

}  // namespace kiln
