#include "onnx/ops/math/minifloat.h"

#include <cmath>

#include "base/error.h"

namespace kiln::onnx::ops {
namespace {

constexpr int kFloatMantissa = 23;
constexpr int kFloatBias = 127;
constexpr int kFloatInfinity = 0x7f800000;
constexpr int kFloatNan = 0x7fc00000;

/// The codes are magnitudes, without the sign bit.
struct Format {
  int mantissa;
  int bias;
  int largest;
  int overflow;
  int nan;
  bool has_negative_zero;  // if not, that code is the only NaN
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::Float8E4M3FN: return {3, 7, 0x7e, 0x7f, 0x7f, true};
    case DType::Float8E4M3FNUZ: return {3, 8, 0x7f, 0x80, 0x80, false};
    case DType::Float8E5M2: return {2, 15, 0x7b, 0x7c, 0x7e, true};
    case DType::Float8E5M2FNUZ: return {2, 16, 0x7f, 0x80, 0x80, false};
    case DType::Float4E2M1: return {1, 1, 7, 7, 8, true};
    case DType::Float6E2M3: return {3, 1, 0x1f, 0x1f, 0x20, true};
    case DType::Float6E3M2: return {2, 3, 0x1f, 0x1f, 0x20, true};
    default: fail("expected a float8, float6 or float4 type with a sign, got ", dtype);
  }
}

int sign_bit_of(DType dtype) { return is_float6(dtype) ? 5 : bits_of(dtype) - 1; }

}  // namespace

Expr decoded(DType dtype, const Expr& element) {
  if (!is_minifloat(dtype)) return element;
  if (dtype == DType::Float8E8M0) {
    const Expr bits = select(eq(element, 0), 1 << (kFloatMantissa - 1), element << kFloatMantissa);
    return bitcast(Type::F32, select(eq(element, 0xff), kFloatNan, bits));
  }
  const Format format = format_of(dtype);
  const int sign_bit = sign_bit_of(dtype);
  const Expr code = element & ((1 << sign_bit) - 1);
  const Expr subnormal = cast(Type::F32, code) * std::ldexp(1.0, 1 - format.bias - format.mantissa);
  const Expr normal = (code << (kFloatMantissa - format.mantissa)) + ((kFloatBias - format.bias) << kFloatMantissa);
  Expr bits = select(code < (1 << format.mantissa), bitcast(Type::U32, subnormal), normal);
  bits = select(format.has_negative_zero ? code > format.largest : eq(element, format.nan), kFloatNan, bits);
  if (dtype == DType::Float8E5M2) bits = select(eq(code, format.overflow), kFloatInfinity, bits);
  return bitcast(Type::F32, bits | ((element >> sign_bit) << 31));
}

Expr float16_of_bits(const Expr& bits) {
  const Expr code = bits & 0x7fff;
  const Expr subnormal = bitcast(Type::U32, cast(Type::F32, code) * 0x1p-24);
  const Expr rebased = (code + select(code >= 0x7c00, 0x38000, cast(Type::U32, 0x1c000))) << 13;
  return bitcast(Type::F32, select(code < 0x400, subnormal, rebased) | ((bits >> 15) << 31));
}

Expr encode_minifloat(DType dtype, const Expr& x, bool saturate) {
  const Format format = format_of(dtype);
  const int dropped = kFloatMantissa - format.mantissa;
  const Expr bits = bitcast(Type::U32, x);
  const Expr magnitude = bits & INT32_MAX;
  const Expr rounded = (magnitude + ((1 << (dropped - 1)) - 1) + ((magnitude >> dropped) & 1)) >> dropped;
  const Expr subnormal = cast(Type::U32, round(abs(x) * std::ldexp(1.0, format.bias + format.mantissa - 1)));
  Expr code = select(magnitude < ((kFloatBias + 1 - format.bias) << kFloatMantissa), subnormal,
                     rounded - ((kFloatBias - format.bias) << format.mantissa));
  code = select(code > format.largest, saturate ? format.largest : format.overflow, code);
  code = select(magnitude > kFloatInfinity, format.nan, code);
  const Expr with_sign = code | ((bits >> 31) << sign_bit_of(dtype));
  return format.has_negative_zero ? with_sign : select(eq(code, 0), code, with_sign);
}

Expr encode_power_of_two(const Expr& x, bool saturate, PowerRounding rounding) {
  constexpr int kUnit = 1 << kFloatMantissa;
  const Expr magnitude = bitcast(Type::U32, x) & INT32_MAX;
  const int carry = rounding == PowerRounding::Up ? kUnit - 1 : rounding == PowerRounding::Nearest ? kUnit / 2 : 0;
  // Code 0 is 2^-127, a subnormal float32.
  const Expr code = select(magnitude <= kUnit / 2, 0, (magnitude + carry) >> kFloatMantissa);
  return select(magnitude > kFloatInfinity, 0xff, saturate ? min(code, 0xfe) : code);
}

}  // namespace kiln::onnx::ops
