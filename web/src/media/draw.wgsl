// RGBA bytes onto a canvas of their size. The red of a mask, stretched over them, is multiplied into their alpha.
struct Sizes {
  image: vec2i,
  mask: vec2i, // 0 without a mask
}

@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<storage> image: array<u32>;
@group(0) @binding(2) var<storage> mask: array<u32>;

@vertex
fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
  return vec4f(vec2f(vec2u(corner & 1, corner >> 1)) * 4 - 1, 0, 1);
}

fn mask_at(corner: vec2i, x: i32, y: i32) -> f32 {
  let at = clamp(corner + vec2i(x, y), vec2i(), sizes.mask - 1);
  return unpack4x8unorm(mask[at.y * sizes.mask.x + at.x]).r;
}

@fragment
fn paint(@builtin(position) at: vec4f) -> @location(0) vec4f {
  var colour = unpack4x8unorm(image[i32(at.y) * sizes.image.x + i32(at.x)]);
  if (sizes.mask.x > 0) {
    let position = at.xy * vec2f(sizes.mask) / vec2f(sizes.image) - 0.5;
    let corner = vec2i(floor(position));
    let left = vec2f(mask_at(corner, 0, 0), mask_at(corner, 0, 1));
    let right = vec2f(mask_at(corner, 1, 0), mask_at(corner, 1, 1));
    let rows = mix(left, right, fract(position.x));
    colour.a *= mix(rows.x, rows.y, fract(position.y));
  }
  return vec4f(colour.rgb * colour.a, colour.a);
}
