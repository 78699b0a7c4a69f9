@group(0) @binding(0) var<uniform> sizes: array<vec4i, 2>;

@group(0) @binding(1) var<storage> buffer1: array<vec4u>;  // float32
fn read1_x4(i: u32) -> vec4f {
  let raw = buffer1[i];
  return bitcast<vec4f>(raw);
}

@group(0) @binding(2) var<storage, read_write> buffer2: array<vec4u>;  // float32
fn write2_x4(i: u32, value: vec4f) {
  let raw = bitcast<vec4u>(value);
  buffer2[i] = raw;
}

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

fn div_f32_x4(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
  return vec4<f32>(div_f32(a.x, b.x), div_f32(a.y, b.y), div_f32(a.z, b.z), div_f32(a.w, b.w));
}

var<workgroup> sum1_0_all_of_lanes_values: array<u32, 128>;

fn sum1_0_all_of_lanes(own: u32, thread_id: u32, subgroup_size: u32) -> u32 {
  var value = own;
  if (16 * 1 > subgroup_size) {
    let lane = thread_id / 1 % 16;
    sum1_0_all_of_lanes_values[thread_id] = value;
    workgroupBarrier();
    let first = thread_id - lane * 1;
    let apart = max(subgroup_size, 1);
    let count = u32(16) / apart;
    value = sum1_0_all_of_lanes_values[first];
    for (var i = 1u; i < count; i++) {
      let other = sum1_0_all_of_lanes_values[first + i * apart];
      value = max(value, other);
    }
  }
  return value;
}

var<workgroup> sum2_0_all_of_lanes_values: array<f32, 128>;

fn sum2_0_all_of_lanes(own: f32, thread_id: u32, subgroup_size: u32) -> f32 {
  var value = own;
  if (16 * 1 > subgroup_size) {
    let lane = thread_id / 1 % 16;
    sum2_0_all_of_lanes_values[thread_id] = value;
    workgroupBarrier();
    let first = thread_id - lane * 1;
    let apart = max(subgroup_size, 1);
    let count = u32(16) / apart;
    value = sum2_0_all_of_lanes_values[first];
    for (var i = 1u; i < count; i++) {
      let other = sum2_0_all_of_lanes_values[first + i * apart];
      value = value + other;
    }
  }
  return value;
}

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) group_id: vec3u, @builtin(local_invocation_index) thread_id: u32) {
  let group = sizes[0].x + i32(group_id.x + group_id.y * 32768);
  let thread = i32(thread_id);
  const subgroup_size = 1u;
  let lane = i32(thread_id / 1 % 16);
  let wanted = group * 8 + i32(thread_id / 16);
  let is_real = wanted < sizes[0].y;
  let row = min(wanted, sizes[0].y - 1);
  var sum1_0: vec4u = vec4u(0u);
  for (var step0 = lane; step0 < sizes[0].z; step0 += 16) {
    let v0 = row * sizes[0].w;
    let v1 = v0 + step0;
    let v2 = read1_x4(u32(v1));
    let v3 = bitcast<vec4i>(v2);
    let v4 = v3 < vec4i(0);
    let v6 = bitcast<vec4u>(v2);
    let v7 = ~v6;
    let v8 = v6 | vec4u(2147483648u);
    let v5 = select(v8, v7, v4);
    let v9 = v5 - 8388607u;
    sum1_0 = max(sum1_0, v9);
  }
  var sum1_0_all = sum1_0.x;
  sum1_0_all = max(sum1_0_all, sum1_0.y);
  sum1_0_all = max(sum1_0_all, sum1_0.z);
  sum1_0_all = max(sum1_0_all, sum1_0.w);
  sum1_0_all = sum1_0_all_of_lanes(sum1_0_all, thread_id, subgroup_size);
  let v10 = sum1_0_all + 8388607u;
  let v11 = v10 < 2147483648u;
  let v13 = ~v10;
  let v14 = v10 ^ 2147483648u;
  let v12 = select(v14, v13, v11);
  let v15 = bitcast<f32>(v12);
  var sum2_0: vec4f = vec4f(0f);
  for (var step0 = lane; step0 < sizes[1].x; step0 += 16) {
    let v16 = row * sizes[1].y;
    let v17 = v16 + step0;
    let v18 = read1_x4(u32(v17));
    let v19 = v18 - v15;
    let v20 = exp(v19);
    sum2_0 = sum2_0 + v20;
  }
  var sum2_0_all = sum2_0.x;
  sum2_0_all = sum2_0_all + sum2_0.y;
  sum2_0_all = sum2_0_all + sum2_0.z;
  sum2_0_all = sum2_0_all + sum2_0.w;
  sum2_0_all = sum2_0_all_of_lanes(sum2_0_all, thread_id, subgroup_size);
  if (is_real) {
    for (var step0 = lane; step0 < sizes[1].z; step0 += 16) {
      let v21 = row * sizes[1].w;
      let v22 = v21 + step0;
      let v23 = read1_x4(u32(v22));
      let v24 = v23 - v15;
      let v25 = exp(v24);
      let v26 = div_f32_x4(v25, vec4f(sum2_0_all));
      write2_x4(u32(v22), v26);
    }
  }
}
