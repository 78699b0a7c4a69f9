// A texture as dense RGBA bytes. A plain copy would pad each row to 256 bytes.
@group(0) @binding(0) var frame: texture_2d<f32>;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;

@compute @workgroup_size(16, 8)
fn main(@builtin(global_invocation_id) at: vec3u) {
  let size = textureDimensions(frame);
  if (all(at.xy < size)) {
    pixels[at.y * size.x + at.x] = pack4x8unorm(textureLoad(frame, at.xy, 0));
  }
}
