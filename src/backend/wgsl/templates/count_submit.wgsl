// The last dispatch of each submit. It runs as it stands.
@group(0) @binding(0) var<storage, read_write> submits: u32;

@compute @workgroup_size(1)
fn main() {
  submits++;
}
