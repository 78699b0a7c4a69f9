/// Attention for one query: each thread scores one key, then slices of threads share the weighted sum of the values.
/// The hooks are those of attention.wgsl, with logits for a single key.
const LOWEST = -0x1.fffffep127f;
var<workgroup> scores: array<f32, ${across} * ${slices}>;

${entry}  let keys = ${keys};
  let visible = visible_keys(batch, top);
  let column = min(left + x, n - 1);
  var peak = LOWEST;
  var total = 0f;
  var sum = vec4f();
  for (var first = split * THREADS; first < keys; first += splits * THREADS) {
    let key = first + thread;
    var score = LOWEST;
    if (key >= visible.x && key <= visible.y) {
      var products = vec4f();
      for (var d = 0; d < ${head}; d++) { products += load_query(batch, top, d) * load_key(batch, key, d); }
      score = logits(batch, top, key, (products.x + products.y) + (products.z + products.w));
    }
    workgroupBarrier();
    scores[thread] = score;
    let before = peak;
    peak = max(peak, peak_of_all(score, thread_id, subgroup_size));
    if (THREADS <= subgroup_size) { workgroupBarrier(); }
    let fade = exp(before - peak);
    sum *= fade;
    total *= fade;
    // Without a branch, all of a thread's values are in flight together.
    for (var i = 0; i < ACROSS; i++) {
      let at = first + slice + i * SLICES;
      let weight = select(0, exp(scores[slice + i * SLICES] - peak), (at >= visible.x) && (at <= visible.y));
      sum += weight * load_value(batch, column, min(at, max(visible.y, 0)));
      total += weight;
    }
  }
  sum = sum_of_slices(sum, thread_id, subgroup_size);
  total = total_of_slices(total, thread_id, subgroup_size);
  if (slice == 0 && left + x < n) { store(batch, top, column, sum, peak, total, true); }
}
