#pragma once

#include "ir/expr/expr.h"

namespace kiln {

/// A node's range from those of its arguments. For reals and U64 it says nothing.
Range range_of(const ExprNode& node);

/// The values of an integer or bool element type.
Range range_of(DType dtype);

/// Whether an Index expression is proven not to be negative, also where symbols bound its Vars.
bool is_non_negative(const Expr& index);

inline bool fits_32_bits(const Expr& expr) { return expr->range.within(INT32_MIN, INT32_MAX); }

/// For a positive divisor.
inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace kiln
