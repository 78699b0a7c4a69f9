#pragma once

#include <atomic>

#include "ir/expr/expr.h"

namespace kiln {

/// The one node with this structure, built without simplifying.
Expr intern(ExprNode node);
Expr intern(Op op, Type type, Exprs args);

/// What has one reference can be reached in one way alone.
inline bool is_shared(const Expr& expr) {
  return std::atomic_ref(const_cast<int&>(expr->references)).load(std::memory_order_relaxed) > 1;
}

/// A total order that depends on structure alone, so that shader text is the same from visit to visit.
bool comes_before(const Expr& a, const Expr& b);

}  // namespace kiln
