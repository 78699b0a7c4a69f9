#pragma once

#include <bit>

#include "ir/expr/expr.h"

namespace kiln::compile {

/// One of the equal fields of a loaded byte, where the index says which.
struct BitField {
  Expr byte;
  int bits = 0;
  /// Counts fields from the lowest.
  Expr place;
};

/// Matches (byte >> place * bits) & mask, for the widths that an element type has.
inline std::optional<BitField> as_bit_field(const Expr& value) {
  if (value.op() != Op::And || value.arg(0).op() != Op::ShiftRight) return std::nullopt;
  const Expr& mask = value.arg(1);
  const Expr& byte = value.arg(0).arg(0);
  const Expr& shift = value.arg(0).arg(1);
  if (!mask.is(3) && !mask.is(15)) return std::nullopt;
  if (byte.op() != Op::Load || byte->dtype != DType::Uint8 || shift->has_load || shift->vars == 0) return std::nullopt;
  const int bits = std::popcount(static_cast<unsigned>(mask->value.integer));
  return BitField{byte, bits, cast(Type::Index, shift) / bits};
}

}  // namespace kiln::compile
