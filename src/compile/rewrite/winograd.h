#pragma once

#include "base/function_ref.h"
#include "ir/expr/expr.h"

// The transforms of Winograd's F(4, 3) along one axis. Each gives element `k` of its result.
namespace kiln::compile::winograd {

using Elements = FunctionRef<Expr(int)>;

/// Six pixels to six factors.
Expr pixels(const Expr& k, Elements pixel);
/// Three taps to six factors.
Expr weights(const Expr& k, Elements tap);
/// Six products to four outputs.
Expr outputs(const Expr& k, Elements product);

}  // namespace kiln::compile::winograd
