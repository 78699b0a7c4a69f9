#pragma once

#include "ir/expr/expr.h"

// Float8, float6 and float4 elements are raw bits in a U32; these give them their meaning.
namespace kiln::onnx::ops {

/// The number that an element stands for: an F32 for a minifloat, and otherwise the element itself.
Expr decoded(DType dtype, const Expr& element);

Expr float16_of_bits(const Expr& bits);

/// The bits nearest to an F32, ties to even. Past the largest value it saturates, or else gives infinity or NaN.
Expr encode_minifloat(DType dtype, const Expr& x, bool saturate);

enum class PowerRounding : uint8_t { Up, Down, Nearest };

/// The float8e8m0 bits of an F32: a power of two, without a sign.
Expr encode_power_of_two(const Expr& x, bool saturate, PowerRounding rounding);

}  // namespace kiln::onnx::ops
