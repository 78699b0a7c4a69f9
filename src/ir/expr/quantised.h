#pragma once

#include "ir/expr/expr.h"

namespace kiln {

inline bool is_byte(DType dtype) { return dtype == DType::Int8 || dtype == DType::Uint8; }

/// Whether it is float16 as that lies in memory, or padding.
bool is_stored_half(const Expr& value);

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

/// Likewise for an F32 whose centred codes fit int8, and whose scale holds for 16 steps at a time.
std::optional<Quantised> as_scaled_bytes(const Expr& value, const Expr& step);

}  // namespace kiln
