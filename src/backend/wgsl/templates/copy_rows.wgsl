// Copies rows of words between two buffers that space them differently. It runs as it stands.
struct Rows {
  count: u32,
  words: u32,
  from_stride: u32,
  to_stride: u32,
}

@group(0) @binding(0) var<uniform> rows: Rows;
@group(0) @binding(1) var<storage> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<u32>;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  for (var at = id.x; at < rows.count * rows.words; at += groups.x * 128) {
    let row = at / rows.words;
    let word = at % rows.words;
    destination[row * rows.to_stride + word] = source[row * rows.from_stride + word];
  }
}
