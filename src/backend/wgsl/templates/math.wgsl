/// Scalar functions for the arguments at which WGSL's own are inexact or undefined. A shader gets those it calls.

/// Tests bits, because compilers may assume that x != x is false.
fn is_nan(x: f32) -> bool {
  return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;
}

fn is_finite(x: f32) -> bool {
  return (bitcast<u32>(x) & 0x7fffffffu) < 0x7f800000u;
}

fn with_sign(magnitude: f32, source: f32) -> f32 {
  return bitcast<f32>((bitcast<u32>(magnitude) & 0x7fffffffu) | (bitcast<u32>(source) & 0x80000000u));
}

/// A constant expression may not be NaN, so one is made from an argument.
fn nan_from(x: f32) -> f32 {
  return bitcast<f32>(bitcast<u32>(x) | 0x7fc00000u);
}

fn infinity_like(x: f32) -> f32 {
  return bitcast<f32>((bitcast<u32>(x) & 0x80000000u) | 0x7f800000u);
}

fn min_f32(a: f32, b: f32) -> f32 {
  return select(b, a, (a < b) | is_nan(a));
}

fn max_f32(a: f32, b: f32) -> f32 {
  return select(b, a, (a > b) | is_nan(a));
}

/// Most epilogues call these for each row, and they compile sooner on whole vectors.
fn is_nan_x4(x: vec4f) -> vec4<bool> {
  return (bitcast<vec4u>(x) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
}

fn min_f32_x4(a: vec4f, b: vec4f) -> vec4f {
  return select(b, a, (a < b) | is_nan_x4(a));
}

fn max_f32_x4(a: vec4f, b: vec4f) -> vec4f {
  return select(b, a, (a > b) | is_nan_x4(a));
}

/// Correctly rounded, which matters once a quotient is rounded or truncated. The remainder of the mantissas corrects
/// the built-in's estimate; it is found in integers, which a driver cannot rearrange.
fn div_f32(a: f32, b: f32) -> f32 {
  let bits = bitcast<vec2u>(vec2f(a, b));
  let exponents = (bits >> vec2u(23)) & vec2u(0xff);
  let mantissas = (bits & vec2u(0x7fffff)) | vec2u(0x800000);
  let is_smaller = mantissas.x < mantissas.y;
  let top = select(mantissas.x, mantissas.x * 2, is_smaller);
  let inverse = 1 / f32(mantissas.y);
  let estimate = u32(f32(top) * inverse * 0x1p23f);
  let rest = bitcast<i32>((top << 23) - estimate * mantissas.y);
  let step = i32(floor(f32(rest) * inverse));
  let mantissa = estimate + u32(step) + u32(2 * (rest - step * i32(mantissas.y)) > i32(mantissas.y));
  let exponent = exponents.x - exponents.y + select(126u, 125u, is_smaller);
  let is_normal = all((exponents - vec2u(1)) < vec2u(254)) & (exponent < 254);
  return select(a / b, bitcast<f32>(((bits.x ^ bits.y) & 0x80000000u) | ((exponent << 23) + mantissa)), is_normal);
}

/// One Newton step makes exact roots exact.
fn sqrt_f32(x: f32) -> f32 {
  let rough = sqrt(x);
  let refined = rough + fma(-rough, rough, x) / (2 * rough);
  return select(rough, refined, (rough > 0) & is_finite(refined));
}

/// Long division of the mantissas, as a - b * trunc(a / b) loses all precision for large quotients.
fn mod_f32(a: f32, b: f32) -> f32 {
  if (!is_finite(a) || is_nan(b) || b == 0) { return nan_from(a); }
  if (abs(a) < abs(b)) { return a; }
  let top = frexp(abs(a));
  let bottom = frexp(abs(b));
  let divisor = u32(bottom.fract * 16777216);
  var rest = u32(top.fract * 16777216) % divisor;
  for (var left = top.exp - bottom.exp; left > 0; left -= 8) {
    rest = (rest << u32(min(left, 8))) % divisor;
  }
  return with_sign(ldexp(f32(rest) * 0x1p-23f, bottom.exp - 1), a);
}

/// The built-in has only an absolute error bound near 1.
fn log1p_small(x: f32) -> f32 {
  let s = x / (2 + x);
  let z = s * s;
  return 2 * s * (1 + z * (0.33333333 + z * (0.2 + z * (0.14285714 + z * (0.11111111 + z * 0.09090909)))));
}

fn log_f32(x: f32) -> f32 {
  return select(log(x), log1p_small(x - 1), abs(x - 1) < 0.35);
}

fn log1p_f32(x: f32) -> f32 {
  return select(log(1 + x), log1p_small(x), abs(x) < 0.35);
}

fn expm1_f32(x: f32) -> f32 {
  let series = x * (1 + x * (0.5 + x * (0.16666667 + x * (0.041666667 + x * (0.0083333333 + x * 0.0013888889)))));
  return select(exp(x) - 1, series, abs(x) < 0.25);
}

fn pow_of_magnitude(base: f32, exponent: f32) -> f32 {
  if (exponent == 0.5) { return sqrt_f32(abs(base)); }
  let power = select(exp(exponent * log_f32(abs(base))), 1, abs(base) == 1);
  return select(power, 0, (base == 0) & (exponent > 0));
}

/// For an exponent that is no whole number.
fn pow_fraction_f32(base: f32, exponent: f32) -> f32 {
  return select(pow_of_magnitude(base, exponent), nan_from(base), is_nan(base) | ((base < 0) & is_finite(base)));
}

fn pow_f32(base: f32, exponent: f32) -> f32 {
  if (is_nan(base) || is_nan(exponent)) {
    return select(nan_from(base), 1, bitcast<u32>(base) == 0x3f800000u || (bitcast<u32>(exponent) << 1) == 0);
  }
  let is_whole = floor(exponent) == exponent;
  if (is_whole && abs(exponent) <= 64) {
    var result = 1f;
    var square = base;
    for (var bits = u32(abs(exponent)); bits != 0; bits >>= 1u) {
      if ((bits & 1) != 0) { result *= square; }
      square *= square;
    }
    return select(result, div_f32(1, result), exponent < 0);
  }
  if (base < 0 && !is_whole && is_finite(base)) { return nan_from(base); }
  let magnitude = pow_of_magnitude(base, exponent);
  return select(magnitude, with_sign(magnitude, base), is_whole && fract(exponent / 2) == 0.5);
}

fn sigmoid_f32(x: f32) -> f32 {
  let small = exp(-abs(x));
  return select(1f, small, x < 0) / (1 + small);
}

fn tanh_f32(x: f32) -> f32 {
  let below_zero = expm1_f32(-2 * abs(x));
  return with_sign(below_zero / (2 + below_zero), x);
}

/// A Taylor series near 0, and formula 7.1.26 of Abramowitz and Stegun beyond.
fn erf_f32(x: f32) -> f32 {
  let z = x * x;
  let high_terms = 0.11283792 + z * (-0.026866171 + z * (0.0052239776 - z * 0.00085483270));
  let series = x * (1.1283792 + z * (-0.37612639 + z * high_terms));
  let t = 1 / (1 + 0.3275911 * abs(x));
  let tail = t * (0.25482959 + t * (-0.28449674 + t * (1.4214137 + t * (-1.4531520 + t * 1.0614054)))) * exp(-z);
  return select(with_sign(1 - tail, x), series, z < 0.25);
}

fn atan_f32(x: f32) -> f32 {
  let a = abs(x);
  let is_steep = a > 2.4142136;
  let is_middle = a > 0.41421356;
  let t = select(select(a, (a - 1) / (a + 1), is_middle), -1 / a, is_steep);
  let z = t * t;
  let high_terms = 0.11111111 + z * (-0.090909091 + z * (0.076923077 - z * 0.058));
  let series = t * (1 + z * (-0.33333333 + z * (0.2 + z * (-0.14285714 + z * high_terms))));
  return with_sign(series + select(select(0f, 0.78539816, is_middle), 1.5707963, is_steep), x);
}

/// The 64 bits of 2 / pi that start `skip - 32` places after the point. An array would be copied for each call.
fn two_over_pi(skip: u32) -> vec2u {
  var words = vec3u(0, 0xa2f9836e, 0x4e441529);
  words = select(words, vec3u(words.yz, 0xfc2757d1), skip >= 32);
  words = select(words, vec3u(words.yz, 0xf534ddc0), skip >= 64);
  words = select(words, vec3u(words.yz, 0xdb629599), skip >= 96);
  words = select(words, vec3u(words.yz, 0x3c439041), skip >= 128);
  let shift = vec2u(skip % 32);
  return (words.yx << shift) | ((words.zy >> vec2u(1)) >> (31 - shift));
}

/// A non-negative angle as a number of quarter turns, and what is left within pi / 4.
fn quarter_turns(x: f32) -> vec2f {
  if (!is_finite(x)) { return vec2f(0, nan_from(x)); }
  if (x < 4096) {
    let turns = round(x * 0.63661977);
    return vec2f(turns, fma(turns, -7.5497901e-8, fma(turns, -4.8375129699707031e-4, fma(turns, -1.5703125, x))));
  }
  // Payne and Hanek: only those bits of 2 / pi matter that make less than a full turn of the mantissa.
  let skip = (bitcast<u32>(x) >> 23) - 120;
  let mantissa = vec2u((bitcast<u32>(x) & 0x7fffffu) | 0x800000u, 0);
  let phase = mul_u64(mantissa, two_over_pi(skip));
  let rest = f32(bitcast<i32>(phase.y << 2)) + f32(phase.x >> 8) * 0x1p-22f;
  return vec2f(f32((phase.y + 0x20000000u) >> 30), rest * 3.6572952e-10);
}

/// The built-ins are specified only within pi, and loosely there.
fn shifted_sine(x: f32, quarters: u32) -> f32 {
  let angle = quarter_turns(x);
  let quadrant = u32(angle.x) + quarters;
  let z = angle.y * angle.y;
  let sine = angle.y * (1 + z * (-0.16666667 + z * (0.0083333333 + z * (-0.00019841270 + z * 2.7557319e-6))));
  let cosine = 1 + z * (-0.5 + z * (0.041666667 + z * (-0.0013888889 + z * 2.4801587e-5)));
  let value = select(sine, cosine, (quadrant & 1) != 0);
  return select(value, -value, (quadrant & 2) != 0);
}

fn sin_f32(x: f32) -> f32 {
  return shifted_sine(abs(x), (bitcast<u32>(x) >> 31) * 2);
}

fn cos_f32(x: f32) -> f32 {
  return shifted_sine(abs(x), 1);
}

/// WGSL leaves the direction of rounding open, so it is done in bits.
fn round_to_float16(x: f32) -> f32 {
  let bits = bitcast<u32>(x);
  let normal = bitcast<f32>((bits + 0xfffu + ((bits >> 13) & 1)) & 0xffffe000u);
  let rounded = select(normal, with_sign(round(x * 0x1p24f) * 0x1p-24f, x), abs(x) < 0x1p-14f);
  return select(select(rounded, infinity_like(x), abs(x) >= 65520), x, is_nan(x));
}

fn round_to_bfloat16(x: f32) -> f32 {
  let bits = bitcast<u32>(x);
  return bitcast<f32>(select(bits + 0x7fffu + ((bits >> 16) & 1), 0x7fc00000u, is_nan(x)) & 0xffff0000u);
}

/// pack2x16float is indeterminate past 65504. The codes of infinity and of a NaN come just after that number's.
fn pack_float16(x: vec2f) -> u32 {
  let bits = bitcast<vec2u>(x);
  let magnitude = bits & vec2u(0x7fffffffu);
  let held = bitcast<vec2f>(min(magnitude, vec2u(0x477fe000u)) | (bits & vec2u(0x80000000u)));
  let beyond = vec2u(magnitude >= vec2u(0x477ff000u)) + vec2u(magnitude > vec2u(0x7f800000u)) * 0x200u;
  return pack2x16float(held) + beyond.x + (beyond.y << 16);
}

/// What is beyond float16 becomes its largest value.
fn pack_halves(x: vec4f) -> vec2u {
  let held = clamp(x, vec4f(-65504), vec4f(65504));
  return vec2u(pack2x16float(held.xy), pack2x16float(held.zw));
}

/// Only near a tie does the last bit of the quotient matter.
fn round_quotient_x4(a: vec4f, b: vec4f) -> vec4f {
  let quotient = a / b;
  var rounded = round(quotient);
  if (!all(abs(quotient - rounded) + abs(quotient) * 0x1p-20f < vec4f(0.5))) {
    for (var i = 0; i < 4; i++) { rounded = vec4f(rounded.yzw, round(div_f32(a[i], b[i]))); }
  }
  return rounded;
}

/// For finite bounds within i32.
fn clamp_to_i32_x4(x: vec4f, low: vec4f, high: vec4f) -> vec4i {
  return select(vec4i(clamp(x, low, high)), vec4i(), is_nan_x4(x));
}

/// Not every compiler has a bitcast for this, and drivers drop the conversions.
fn pair(word: u32) -> vec2h {
  return vec2h(unpack2x16float(word));
}

/// From two steps of four columns to a word for each column.
fn transpose_halves(words: vec4u) -> vec4u {
  return vec4((words.xy & vec2u(0xffff)) | (words.zw << vec2u(16)),
      (words.xy >> vec2u(16)) | (words.zw & vec2u(0xffff0000))).xzyw;
}

fn folded_pairs(low: vec4h, high: vec4h) -> vec4f {
  return vec4f(vec4(low.xz, high.xz) + vec4(low.yw, high.yw));
}
