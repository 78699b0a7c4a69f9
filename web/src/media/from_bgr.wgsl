// Turns opaque BGR pixels into RGBA where they lie. Each row of workgroups takes a row's worth of them.
@group(0) @binding(0) var<storage, read_write> pixels: array<u32>;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) grid: vec3u) {
  let at = thread.y * grid.x * 128 + thread.x;
  if (at < arrayLength(&pixels)) {
    let bgr = pixels[at];
    pixels[at] = 0xff000000u | ((bgr & 0xff) << 16) | (bgr & 0xff00) | ((bgr >> 16) & 0xff);
  }
}
