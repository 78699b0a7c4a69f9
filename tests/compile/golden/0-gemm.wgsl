@group(0) @binding(0) var<uniform> sizes: array<vec4i, 4>;

@group(0) @binding(1) var<storage> buffer1: array<vec4u>;  // float32
fn read1_x4(i: u32) -> vec4f {
  let raw = buffer1[i];
  return bitcast<vec4f>(raw);
}

@group(0) @binding(2) var<storage> buffer2: array<vec4u>;  // float32
fn read2_x4(i: u32) -> vec4f {
  let raw = buffer2[i];
  return bitcast<vec4f>(raw);
}

@group(0) @binding(3) var<storage> buffer3: array<vec4u>;  // float32
fn read3_x4(i: u32) -> vec4f {
  let raw = buffer3[i];
  return bitcast<vec4f>(raw);
}

@group(0) @binding(4) var<storage, read_write> buffer4: array<vec4u>;  // float32
fn write4_x4(i: u32, value: vec4f) {
  let raw = bitcast<vec4u>(value);
  buffer4[i] = raw;
}

fn is_nan_x4(x: vec4f) -> vec4<bool> {
  return (bitcast<vec4u>(x) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
}

fn max_f32_x4(a: vec4f, b: vec4f) -> vec4f {
  return select(b, a, (a > b) | is_nan_x4(a));
}

fn load_left(batch: i32, row: i32, k: i32) -> vec4f {
  let v0 = row * sizes[2].x;
  let v1 = v0 + k;
  let v2 = read1_x4(u32(v1));
  return v2;
}

fn load_right(batch: i32, column: i32, k: i32, step: i32) -> vec4f {
  let v0 = k * sizes[2].y;
  let v1 = column + v0;
  let v2 = step * sizes[2].z;
  let v3 = v1 + v2;
  let v4 = read2_x4(u32(v3));
  return v4;
}

fn store(batch: i32, row: i32, column: i32, result: vec4f, is_real: bool) {
  let v0 = read3_x4(u32(column));
  let v1 = result + v0;
  let v2 = max_f32_x4(v1, vec4f(0f));
  let v3 = row * sizes[2].w;
  let v4 = v3 + column;
  if (is_real) { write4_x4(u32(v4), v2); }
}

var<workgroup> staged: array<vec4f, 1024>;

fn left_staged(steps: vec4f, turn: u32) -> vec4f { return steps; }
fn right_staged(columns: vec4f) -> vec4f { return columns; }

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group_id: vec3u, @builtin(local_invocation_index) thread_id: u32) {
  let group = sizes[0].x + i32(group_id.x + group_id.y * 32768);
  let thread = i32(thread_id);
  const subgroup_size = 1u;
  const DOWN = 4;
  const ACROSS = 8;
  const SLICES = 8;
  const THREADS = DOWN * ACROSS * SLICES;
  const HEIGHT = 4 * DOWN;
  const WIDTH = 1 * ACROSS;
  if (group >= sizes[0].y) { return; }
  let m = sizes[1].z;
  let n = sizes[1].w;
  let splits = sizes[1].y;
  let batch = i32(u32(group) / u32(sizes[0].z));
  let tile = u32(group - batch * sizes[0].z);
  let top = i32(tile / u32(sizes[0].w)) * HEIGHT;
  let left = i32(tile % u32(sizes[0].w)) * WIDTH;
  let split = i32(u32(batch) / u32(sizes[1].x));
  let x = i32(thread_id / 2 % ACROSS);
  let y = i32(thread_id / (2 * ACROSS) % (DOWN / 2) * 2 + thread_id % 2);
  let slice = i32(thread_id / (ACROSS * DOWN));
  const SPAN = 2 * SLICES;
  const RIGHT = HEIGHT * SPAN;
  let depth = sizes[3].x;
  var sum0_0 = vec4f();
  var sum1_0 = vec4f();
  var sum2_0 = vec4f();
  var sum3_0 = vec4f();

  // Each turn fetches one tile while it multiplies the one before.
  let last = depth - 1;
  let stride = splits * SPAN;
  for (var turn = 0; turn < 0x7fffffff; turn++) {
    let start = split * SPAN + turn * stride;
    let left_at0 = thread_id + 0 * THREADS;
    let left_k0 = start + i32(left_at0 % SPAN);
    var next_left0 = vec4f();
    let right_at0 = thread_id + 0 * THREADS;
    let right_k0 = start + i32(right_at0 / (4 * WIDTH));
    var next_right0 = vec4f();
    let right_at1 = thread_id + 1 * THREADS;
    let right_k1 = start + i32(right_at1 / (4 * WIDTH));
    var next_right1 = vec4f();
    // With no branch around each, the loads are in flight together even where their hooks go on to unpack them.
    if (start < depth) {
      next_left0 = load_left(batch, min(top + i32(left_at0 / SPAN), m - 1), min(left_k0, last));
      next_right0 = load_right(batch, min(left + i32(right_at0 % WIDTH), n - 1), min(right_k0, last),
                                  i32(right_at0 / WIDTH % 4));
      next_right1 = load_right(batch, min(left + i32(right_at1 % WIDTH), n - 1), min(right_k1, last),
                                  i32(right_at1 / WIDTH % 4));
    }
    if (start >= stride) {
      for (var d = 0; d < 2; d++) {
        let k = slice * 2 + d;
        let a_at = u32(y * SPAN + k);
        let b_at = u32(RIGHT + k * (4 * WIDTH) + x);
        let b0_0 = staged[b_at + (0 * WIDTH + 0 * ACROSS)];
        let b0_1 = staged[b_at + (1 * WIDTH + 0 * ACROSS)];
        let b0_2 = staged[b_at + (2 * WIDTH + 0 * ACROSS)];
        let b0_3 = staged[b_at + (3 * WIDTH + 0 * ACROSS)];
        const word = 0u;
        let a0 = staged[a_at + 0 * DOWN * SPAN];
        sum0_0 = sum0_0 + a0.x * b0_0 + a0.y * b0_1 + a0.z * b0_2 + a0.w * b0_3;
        let a1 = staged[a_at + 1 * DOWN * SPAN];
        sum1_0 = sum1_0 + a1.x * b0_0 + a1.y * b0_1 + a1.z * b0_2 + a1.w * b0_3;
        let a2 = staged[a_at + 2 * DOWN * SPAN];
        sum2_0 = sum2_0 + a2.x * b0_0 + a2.y * b0_1 + a2.z * b0_2 + a2.w * b0_3;
        let a3 = staged[a_at + 3 * DOWN * SPAN];
        sum3_0 = sum3_0 + a3.x * b0_0 + a3.y * b0_1 + a3.z * b0_2 + a3.w * b0_3;

      }
      let is_last_turn = start >= depth;
    }
    if (start >= depth) { break; }
    workgroupBarrier();
    if (start + SPAN > depth) {
      next_left0 = select(next_left0, vec4f(0), left_k0 > last);
      next_right0 = select(next_right0, vec4f(0), right_k0 > last);
      next_right1 = select(next_right1, vec4f(0), right_k1 > last);
    }
    if (left_at0 < RIGHT) { staged[left_at0] = left_staged(next_left0, 0); }
    if (right_at0 < 4 * SPAN * WIDTH) { staged[RIGHT + right_at0] = right_staged(next_right0); }
    if (right_at1 < 4 * SPAN * WIDTH) { staged[RIGHT + right_at1] = right_staged(next_right1); }
    workgroupBarrier();
  }

  let sums_at = u32((slice * HEIGHT + y) * ACROSS + x);
  // The slices' sums meet in workgroup memory, and all threads share the epilogue.
  workgroupBarrier();
  staged[sums_at + 0 * DOWN * ACROSS] = bitcast<vec4f>(sum0_0);
  staged[sums_at + 1 * DOWN * ACROSS] = bitcast<vec4f>(sum1_0);
  staged[sums_at + 2 * DOWN * ACROSS] = bitcast<vec4f>(sum2_0);
  staged[sums_at + 3 * DOWN * ACROSS] = bitcast<vec4f>(sum3_0);
  workgroupBarrier();
  for (var at = thread_id; at < HEIGHT * ACROSS; at += THREADS) {
    var total = bitcast<vec4f>(staged[at]);
    for (var other = 1u; other < SLICES; other++) { total += bitcast<vec4f>(staged[other * HEIGHT * ACROSS + at]); }
    let row = top + i32(at / ACROSS);
    let column = left + 0 * ACROSS + i32(at % ACROSS);
    if (row < m && column < n) { store(batch, row, column, total, true); }
  }
}
