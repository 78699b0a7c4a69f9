#include "ir/expr/quantised.h"

#include <algorithm>
#include <cmath>

#include "ir/expr/range.h"
#include "ir/expr/rewrite.h"
#include "ir/expr/var_allocator.h"

namespace kiln {
namespace {

Expr as_codes(const Expr& value) {
  const Expr codes = as_integer(value);
  return codes.defined() && (codes->range.within(0, 255) || codes->range.within(-128, 127)) ? codes : Expr();
}

}  // namespace

bool is_stored_half(const Expr& value) {
  if (value.op() == Op::Select) return is_stored_half(value.arg(1)) && is_stored_half(value.arg(2));
  return value.is(0) || (value.op() == Op::Load && value->dtype == DType::Float16);
}

Expr as_integer(const Expr& value) {
  if (!is_real(value.type())) return fits_32_bits(value) ? cast(Type::I32, value) : Expr();
  if (value.op() == Op::Cast && !is_real(value.arg(0).type())) return as_integer(value.arg(0));
  const Expr rounded = value.is_constant() ? cast(Type::I32, value) : Expr();
  return rounded.defined() && rounded.is(value->value.real) ? rounded : Expr();
}

bool Quantised::has_zero_code() const {
  const int least = is_signed() ? -128 : 0;
  return codes->range.within(least, least + 255) && zero->range.within(least, least + 255);
}

Quantised Quantised::as_signed() const {
  return std::max(codes->range.max, zero->range.max) <= 127 ? *this
                                                            : Quantised{codes - 128, zero - 128, scale, condition};
}

std::optional<Quantised> as_quantised(const Expr& value, std::span<const Expr> steps) {
  const auto is_same_at_all_steps = [&](const Expr& part) {
    return std::ranges::none_of(steps, [&](const Expr& step) { return depends_on(part, step); });
  };
  if (value.op() == Op::Select && value.arg(2).is(0)) {
    // What padding would read as its scale may not be a number.
    if (std::optional<Quantised> inner = as_quantised(value.arg(1), steps); inner && inner->scale->vars == 0) {
      inner->condition = value.arg(0) && inner->condition;
      return inner;
    }
  }
  for (int side = 0; side < 2 && value.op() == Op::Mul && value.type() == Type::F32; ++side) {
    if (!is_same_at_all_steps(value.arg(1 - side))) continue;
    if (std::optional<Quantised> inner = as_quantised(value.arg(side), steps)) {
      inner->scale = inner->scale * value.arg(1 - side);
      return inner;
    }
  }
  if (value.op() == Op::Sub && is_same_at_all_steps(value.arg(1))) {
    Quantised parts{as_codes(value.arg(0)), as_integer(value.arg(1))};
    if (parts.codes.defined() && parts.zero.defined()) return parts;
  }
  const Expr codes = as_codes(value);
  return codes.defined() ? std::optional(Quantised{codes}) : std::nullopt;
}

std::optional<Quantised> as_scaled_bytes(const Expr& value, const Expr& step) {
  constexpr int kSteps = 16;
  const std::optional<Quantised> factor = value.type() == Type::F32 ? as_quantised(value, {}) : std::nullopt;
  if (!factor || step.op() != Op::Var || !factor->centred()->range.within(-128, 127)) return std::nullopt;
  const Expr offset = VarAllocator(Exprs{value, step})(kSteps);
  Exprs values(kMaxVars);
  values[step->id] = var(step->id, ceil_div(step.arg(0), kSteps)) * kSteps + offset;
  return depends_on(substitute(factor->scale, values), offset) ? std::nullopt : factor;
}

}  // namespace kiln
