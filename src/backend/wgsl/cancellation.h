#pragma once

#include "ir/expr/expr.h"

namespace kiln::wgsl {

/// A shader compiler may assume finite numbers, and so fold `x * 0` and `x - x` to 0 or `x == x` to true, which loses a
/// NaN or an infinity. This is the operand of `value` that must be kept from it, if any.
std::optional<size_t> cancelling_operand(const Expr& value);

}  // namespace kiln::wgsl
