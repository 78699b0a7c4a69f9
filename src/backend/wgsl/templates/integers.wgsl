/// Integer operations that WGSL lacks or defines otherwise. A 64-bit integer is a vec2u, low word first.

fn div_u32(a: u32, b: u32) -> u32 {
  return select(a / b, 0u, b == 0);
}

fn mod_u32(a: u32, b: u32) -> u32 {
  return a % b;
}

fn div_i32(a: i32, b: i32) -> i32 {
  return select(a / b, 0, b == 0);
}

/// Some drivers get % wrong for negative operands.
fn mod_i32(a: i32, b: i32) -> i32 {
  return select(a - a / b * b, 0, b == 0);
}

fn floor_div(a: i32, b: i32) -> i32 {
  let quotient = div_i32(a, b);
  return quotient - i32((b != 0) & (quotient * b != a) & ((a < 0) != (b < 0)));
}

fn pow_u32(base: u32, exponent: u32) -> u32 {
  return pow_u64(vec2u(base, 0), vec2u(exponent, 0)).x;
}

fn pow_i32(base: i32, exponent: i32) -> i32 {
  return bitcast<i32>(pow_i64(i32_to_i64(base), i32_to_i64(exponent)).x);
}

fn shift_left_u32(a: u32, b: u32) -> u32 {
  return select(a << b, 0u, b > 31);
}

fn shift_right_u32(a: u32, b: u32) -> u32 {
  return select(a >> b, 0u, b > 31);
}

fn shift_left_i32(a: i32, b: i32) -> i32 {
  return bitcast<i32>(shift_left_u32(bitcast<u32>(a), bitcast<u32>(b)));
}

fn shift_right_i32(a: i32, b: i32) -> i32 {
  return a >> min(bitcast<u32>(b), 31u);
}

/// The built-in conversions stop at the last number that both types can hold.
fn f32_to_i32(x: f32) -> i32 {
  return select(select(i32(x), 0x7fffffff, x >= 0x1p31f), 0, is_nan(x));
}

fn f32_to_u32(x: f32) -> u32 {
  return select(select(u32(max(x, 0)), 0xffffffffu, x >= 0x1p32f), 0u, is_nan(x));
}

fn i32_to_i64(x: i32) -> vec2u {
  return bitcast<vec2u>(vec2i(x, x >> 31));
}

fn i64_to_index(x: vec2u) -> i32 {
  let fits = bitcast<i32>(x.y) == (bitcast<i32>(x.x) >> 31);
  return bitcast<i32>(select(0x7fffffffu + (x.y >> 31), x.x, fits));
}

fn is_negative(x: vec2u) -> bool {
  return (x.y >> 31) != 0;
}

fn add_u64(a: vec2u, b: vec2u) -> vec2u {
  let low = a.x + b.x;
  return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn sub_u64(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn negated_if(x: vec2u, condition: bool) -> vec2u {
  return select(x, sub_u64(vec2u(), x), condition);
}

fn mul_u64(a: vec2u, b: vec2u) -> vec2u {
  let lows = (a.x & 0xffff) * (b.x & 0xffff);
  let first = (a.x >> 16) * (b.x & 0xffff) + (lows >> 16);
  let second = (a.x & 0xffff) * (b.x >> 16) + (first & 0xffff);
  let high = (a.x >> 16) * (b.x >> 16) + (first >> 16) + (second >> 16);
  return vec2u(a.x * b.x, high + a.x * b.y + a.y * b.x);
}

fn less_u64(a: vec2u, b: vec2u) -> bool {
  return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x));
}

fn less_i64(a: vec2u, b: vec2u) -> bool {
  return less_u64(a ^ vec2u(0, 0x80000000u), b ^ vec2u(0, 0x80000000u));
}

fn shift_left_u64(a: vec2u, b: vec2u) -> vec2u {
  if (b.y != 0 || b.x > 63) { return vec2u(); }
  if (b.x > 31) { return vec2u(0, a.x << (b.x - 32)); }
  return vec2u(a.x << b.x, (a.y << b.x) | shift_right_u32(a.x, 32 - b.x));
}

fn shift_right_u64(a: vec2u, b: vec2u) -> vec2u {
  if (b.y != 0 || b.x > 63) { return vec2u(); }
  if (b.x > 31) { return vec2u(a.y >> (b.x - 32), 0); }
  return vec2u((a.x >> b.x) | shift_left_u32(a.y, 32 - b.x), a.y >> b.x);
}

fn shift_right_i64(a: vec2u, b: vec2u) -> vec2u {
  let fill = vec2u(0u - (a.y >> 31));
  return shift_right_u64(a ^ fill, b) ^ fill;
}

fn div_u64(a: vec2u, b: vec2u) -> vec2u {
  if ((a.y | b.y) == 0 || all(b == vec2u())) { return vec2u(div_u32(a.x, b.x), 0); }
  var quotient = vec2u();
  var rest = a;
  for (var shift = 63; shift >= 0; shift--) {
    let places = vec2u(u32(shift), 0);
    if (!less_u64(shift_right_u64(rest, places), b)) {
      rest = sub_u64(rest, shift_left_u64(b, places));
      quotient |= shift_left_u64(vec2u(1, 0), places);
    }
  }
  return quotient;
}

fn div_i64(a: vec2u, b: vec2u) -> vec2u {
  let quotient = div_u64(negated_if(a, is_negative(a)), negated_if(b, is_negative(b)));
  return negated_if(quotient, is_negative(a ^ b));
}

fn mod_u64(a: vec2u, b: vec2u) -> vec2u {
  return select(sub_u64(a, mul_u64(b, div_u64(a, b))), b, all(b == vec2u()));
}

fn mod_i64(a: vec2u, b: vec2u) -> vec2u {
  return select(sub_u64(a, mul_u64(b, div_i64(a, b))), b, all(b == vec2u()));
}

fn pow_u64(base: vec2u, exponent: vec2u) -> vec2u {
  var result = vec2u(1, 0);
  var square = base;
  for (var bits = exponent; any(bits != vec2u()); bits = shift_right_u64(bits, vec2u(1, 0))) {
    if ((bits.x & 1) != 0) { result = mul_u64(result, square); }
    square = mul_u64(square, square);
  }
  return result;
}

fn pow_i64(base: vec2u, exponent: vec2u) -> vec2u {
  if (!is_negative(exponent)) { return pow_u64(base, exponent); }
  let is_unit = all(negated_if(base, is_negative(base)) == vec2u(1, 0));
  return select(vec2u(), pow_u64(base, exponent & vec2u(1, 0)), is_unit);
}

/// The bits that are shifted out still decide a tie. Branches here spill the attention that converts its mask.
fn u64_to_f32(x: vec2u) -> f32 {
  let zeros = countLeadingZeros(x.y | 1);
  let top = (x.y << zeros) | ((x.x >> 1) >> (31 - zeros)) | u32((x.x << zeros) != 0);
  return select(ldexp(f32(top), i32(32 - zeros)), f32(x.x), x.y == 0);
}

fn i64_to_f32(x: vec2u) -> f32 {
  let magnitude = u64_to_f32(negated_if(x, is_negative(x)));
  return select(magnitude, -magnitude, is_negative(x));
}

fn f32_to_u64(x: f32) -> vec2u {
  if (is_nan(x) || x < 1) { return vec2u(); }
  if (x >= 0x1p64f) { return vec2u(0xffffffffu); }
  let high = floor(x * 0x1p-32f);
  return vec2u(u32(x - high * 0x1p32f), u32(high));
}

fn f32_to_i64(x: f32) -> vec2u {
  if (abs(x) >= 0x1p63f && !is_nan(x)) { return vec2u(0xffffffffu, 0x7fffffffu) + vec2u(u32(x < 0)); }
  return negated_if(f32_to_u64(abs(x)), x < 0);
}

fn pack_bytes(x: vec4i) -> u32 {
  return pack4xI8(x);
}

fn unsigned_dots(word: u32, words: vec4u) -> vec4i {
  return vec4i(vec4(dot4U8Packed(word, words.x), dot4U8Packed(word, words.y), dot4U8Packed(word, words.z),
      dot4U8Packed(word, words.w)));
}

fn byte_dots(word: u32, words: vec4u) -> vec4i {
  return vec4(dot4I8Packed(word, words.x), dot4I8Packed(word, words.y), dot4I8Packed(word, words.z),
      dot4I8Packed(word, words.w));
}

fn transpose_bytes(words: vec4u) -> vec4u {
  const EVEN = vec2u(0x00ff00ff);
  let even = (words.xz & EVEN) | ((words.yw & EVEN) << vec2u(8));
  let odd = ((words.xz >> vec2u(8)) & EVEN) | (words.yw & ~EVEN);
  let first = vec2(even.x, odd.x);
  let last = vec2(even.y, odd.y);
  return vec4((first & vec2u(0xffff)) | (last << vec2u(16)), (first >> vec2u(16)) | (last & vec2u(0xffff0000)));
}
