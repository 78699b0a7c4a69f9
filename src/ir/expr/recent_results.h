#pragma once

#include "ir/expr/expr.h"

namespace kiln {

struct RecentResult {
  Op op = Op::Const;
  Expr a;
  Expr b;
  Expr result;
};

/// The one place of this thread's direct-mapped cache that may hold this operation.
RecentResult& recent_result(Op op, const Expr& a, const Expr& b);

}  // namespace kiln
