#pragma once

#include "ir/expr/expr.h"

// The identity of a float32 Min or Max is an infinity, and WGSL leaves arithmetic on those indeterminate. So a shader
// takes the largest of U32 ranks: the identity has rank 0, a value that wins has a higher one, and NaNs the highest.
namespace kiln::wgsl {

Expr rank_of(Reducer reducer, const Expr& value);
Expr value_of_rank(Reducer reducer, const Expr& rank);

/// A Min or Max among choices that include its identity, such as a padded pool written out, by way of ranks.
/// Undefined for any other value.
Expr through_ranks(const Expr& value);

}  // namespace kiln::wgsl
