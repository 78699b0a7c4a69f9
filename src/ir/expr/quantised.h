#pragma once

#include "ir/expr/expr.h"

namespace kiln {

/// A factor of a product as `(codes - zero) * scale` where `condition` holds, and as 0 elsewhere.
struct Quantised {
  /// I32, and within int8 or uint8.
  Expr codes;
  /// I32. It is the same at every step of the sum, and so is the scale.
  Expr zero = cast(Type::I32, 0);
  Expr scale = cast(Type::F32, 1);
  Expr condition = true;

  bool is_signed() const { return codes->range.min < 0 || zero->range.min < 0; }
  /// Whether the zero is a code itself, which padding can then stand for.
  bool has_zero_code() const;
  /// The same value from codes within int8.
  Quantised as_signed() const;
  /// The value but for its scale.
  Expr centred() const { return select(condition, codes - zero, 0); }
};

/// The same number as an I32, or undefined where it may not be one.
Expr as_integer(const Expr& value);

/// `value` is I32 or F32, and `steps` are the Vars of the sum.
std::optional<Quantised> as_quantised(const Expr& value, std::span<const Expr> steps);

}  // namespace kiln
