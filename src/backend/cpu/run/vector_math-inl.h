// Float32 functions of vectors. Like all of Highway's "-inl" headers, it is included once for each instruction set.
#if defined(KILN_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_VECTOR_MATH_INL_H
#undef KILN_VECTOR_MATH_INL_H
#else
#define KILN_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <limits>

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define KILN_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;
constexpr hn::RebindToUnsigned<decltype(kFloats)> kWords;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Ints splat(int32_t value) { return hn::Set(kInts, value); }
HWY_INLINE Ints bits_of(Floats x) { return hn::BitCast(kInts, x); }
HWY_INLINE Floats from_bits(Ints bits) { return hn::BitCast(kFloats, bits); }

#if HWY_NATIVE_FMA || defined(__wasm_relaxed_simd__)
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = false;
#endif

/// About a tile, so that memory is fetched while the phases of the tile before it compute.
constexpr uintptr_t kPrefetchedBytes = 4096;
HWY_INLINE void prefetch([[maybe_unused]] const void* place, [[maybe_unused]] uintptr_t ahead) {
#if !HWY_ARCH_WASM
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(place) + ahead), 0, 2);
#endif
}

/// a * b + c, rounded once or twice.
template <class Vector>
HWY_INLINE Vector mul_add(Vector a, Vector b, Vector c) {
#ifdef __wasm_relaxed_simd__
  return Vector{__builtin_wasm_relaxed_madd_f32x4(a.raw, b.raw, c.raw)};
#else
  return hn::MulAdd(a, b, c);
#endif
}

/// These two keep a NaN in `x`.
HWY_INLINE Floats at_least(Floats x, Floats low) {
  return HWY_ARCH_X86 || HWY_ARCH_WASM ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Floats at_most(Floats x, Floats high) {
  return HWY_ARCH_X86 || HWY_ARCH_WASM ? hn::Min(high, x) : hn::IfThenElse(high < x, high, x);
}
/// And these in either.
HWY_INLINE Floats maximum(Floats a, Floats b) { return hn::Or(at_least(a, b), hn::VecFromMask(kFloats, hn::IsNaN(b))); }
HWY_INLINE Floats minimum(Floats a, Floats b) { return hn::Or(at_most(a, b), hn::VecFromMask(kFloats, hn::IsNaN(b))); }

/// The highest power's coefficient comes first.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  Floats sum = splat(first);
  ((sum = mul_add(sum, x, splat(rest))), ...);
  return sum;
}

/// Adding this rounds to an integer, which is then the sum's lowest bits.
constexpr float kRounder = 0x1.8p23F;
constexpr float kLog2E = 1.44269504F;
constexpr float kLn2 = 0.693147181F;

/// For |x| <= ln(2) / 2.
HWY_INLINE Floats exp_near_zero(Floats x) {
  return polynomial(x, 0.0013946756F, 0.00836915646F, 0.0416662588F, 0.166665159F, 0.5F, 1.0F, 1.0F);
}

/// exp(x) is the result times 2 to the `power`.
HWY_INLINE Floats exp_mantissa(Floats x, Ints& power) {
  const Floats rounded = mul_add(x, splat(kLog2E), splat(kRounder));
  const Floats whole = rounded - splat(kRounder);
  power = bits_of(rounded) - bits_of(splat(kRounder));
  return exp_near_zero(mul_add(whole, splat(2.12194440e-4F), mul_add(whole, splat(-0.693359375F), x)));
}

/// For -127, 0.
HWY_INLINE Floats power_of_two(Ints power) { return from_bits(hn::ShiftLeft<23>(power + splat(127))); }

/// In two steps, so that results near both ends of the range come out right.
HWY_INLINE Floats scaled(Floats x, Ints power) {
  const Ints half = hn::ShiftRight<1>(power);
  return x * power_of_two(half) * power_of_two(power - half);
}

HWY_INLINE Floats exp(Floats x) {
  Ints power;
  const Floats mantissa = exp_mantissa(at_most(at_least(x, splat(-105.0F)), splat(89.0F)), power);
  return scaled(mantissa, power);
}

/// For x <= 0. Results that are too small to be normal may be 0.
HWY_INLINE Floats exp_of_negative(Floats x) {
  Ints power;
  const Floats mantissa = exp_mantissa(at_least(x, splat(-88.0F)), power);
  return mantissa * power_of_two(power);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats fade = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < splat(0.0F), fade, splat(1.0F)) / (fade + splat(1.0F));
}

HWY_INLINE Floats erf(Floats x) {
  const Floats size = at_most(hn::Abs(x), splat(4.0F));
  const Floats small = polynomial(size * size, -0.000597742619F, 0.00499239098F, -0.0267678164F, 0.11281921F,
                                  -0.376125157F, 0.128379166F);
  const Floats log_tail = size * polynomial(size, -1.56714314e-05F, 0.000366664867F, -0.00381822832F, 0.0241280047F,
                                            -0.106654626F, -0.634903163F, -1.12870848F);
  const Floats large = splat(1.0F) - exp_of_negative(log_tail);
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.9375F), mul_add(small, size, size), large), x);
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats fade = exp_of_negative(size * splat(-2.0F));
  const Floats small = size * polynomial(size * size, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F);
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.3F), small, (splat(1.0F) - fade) / (splat(1.0F) + fade)), x);
}

/// Up to here, the first three parts of pi times a count of half turns are exact.
constexpr float kLargestAngle = 8192;

/// sin(x - turns * pi), negated where the lowest bit of `parity` is set.
HWY_INLINE Floats sine_after(Floats x, Floats turns, Floats parity) {
  for (const float part : {-3.140625F, -0.000967025757F, -6.27711415e-07F, -1.21542013e-10F})
    x = mul_add(turns, splat(part), x);
  const Floats square = x * x;
  const Floats rest = polynomial(square, 2.60522848e-06F, -0.000198094622F, 0.00833306626F, -0.166666597F, 1.0F);
  return hn::Xor(x * rest, from_bits(hn::ShiftLeft<31>(bits_of(parity))));
}

HWY_INLINE Floats sin(Floats x) {
  const Floats rounded = mul_add(x, splat(0.318309886F), splat(kRounder));
  return sine_after(x, rounded - splat(kRounder), rounded);
}

HWY_INLINE Floats cos(Floats x) {
  const Floats rounded = mul_add(x, splat(0.318309886F), splat(0.5F)) + splat(kRounder);
  return sine_after(x, rounded - splat(kRounder) - splat(0.5F), rounded);
}

HWY_INLINE auto is_positive_and_normal(Floats x) {
  return hn::And(x >= splat(std::numeric_limits<float>::min()), x <= splat(std::numeric_limits<float>::max()));
}

/// For a positive, normal x: log(x) is the result plus `power` times ln(2).
HWY_INLINE Floats log_mantissa(Floats x, Floats& power) {
  const Ints exponent = hn::ShiftRight<23>(bits_of(x) - bits_of(splat(0.707106781F)));
  power = hn::ConvertTo(kFloats, exponent);
  const Floats mantissa = from_bits(bits_of(x) - hn::ShiftLeft<23>(exponent));
  const Floats ratio = (mantissa - splat(1.0F)) / (mantissa + splat(1.0F));
  return ratio * polynomial(ratio * ratio, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F);
}

HWY_INLINE Floats log(Floats x) {
  Floats power;
  const Floats rest = log_mantissa(x, power);
  return mul_add(power, splat(0.693359375F), mul_add(power, splat(-2.12194440e-4F), rest));
}

/// The error grows with the exponent, by about an ulp for each 2.
constexpr float kLargestExponent = 8;

/// For a positive, normal base.
HWY_INLINE Floats pow(Floats base, Floats exponent) {
  Floats power;
  const Floats rest = log_mantissa(base, power) * splat(kLog2E);
  // Half of the exponent's bits times `power` is exact, so the whole part of the logarithm cancels without error.
  const Floats high = from_bits(hn::And(bits_of(exponent), splat(~0xfff)));
  const Floats low = mul_add(exponent - high, power, exponent * rest);
  const Floats rounded = mul_add(high, power, low) + splat(kRounder);
  const Floats fraction = mul_add(high, power, splat(kRounder) - rounded) + low;
  const Floats bounded = at_most(at_least(rounded, splat(kRounder - 200)), splat(kRounder + 200));
  return scaled(exp_near_zero(fraction * splat(kLn2)), bits_of(bounded) - bits_of(splat(kRounder)));
}

HWY_INLINE Floats from_float16(Ints bits) {
  const Ints size = hn::ShiftLeft<13>(hn::And(bits, splat(0x7fff)));
  const Ints normal = size + hn::IfThenElse(size < splat(0x7c00 << 13), splat(112 << 23), splat(224 << 23));
  const Ints subnormal = bits_of(from_bits(size + splat(113 << 23)) - splat(0x1p-14F));
  const Ints sign = hn::And(hn::ShiftLeft<16>(bits), splat(INT32_MIN));
  return from_bits(hn::Or(hn::IfThenElse(size < splat(0x400 << 13), subnormal, normal), sign));
}

/// Both round to nearest, ties to even.
HWY_INLINE Ints to_float16(Floats x) {
  const Ints size = bits_of(hn::Abs(x));
  const Ints subnormal = bits_of(hn::Abs(x) + splat(0.5F)) - bits_of(splat(0.5F));
  const Ints normal =
      hn::ShiftRight<13>(size + splat(0xfff - (112 << 23)) + hn::And(hn::ShiftRight<13>(size), splat(1)));
  const Ints beyond = hn::IfThenElse(size > splat(255 << 23), splat(0x7e00), splat(0x7c00));
  const Ints finite = hn::IfThenElse(size < splat(113 << 23), subnormal, normal);
  return hn::Or(hn::IfThenElse(size < splat(143 << 23), finite, beyond),
                hn::And(hn::ShiftRight<16>(bits_of(x)), splat(0x8000)));
}

HWY_INLINE Ints to_bfloat16(Floats x) {
  const Ints upper = hn::ShiftRight<16>(bits_of(x));
  const Ints rounded = hn::ShiftRight<16>(bits_of(x) + splat(0x7fff) + hn::And(upper, splat(1)));
  return hn::IfThenElse(hn::RebindMask(kInts, hn::IsNaN(x)), hn::Or(upper, splat(0x40)), rounded);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
