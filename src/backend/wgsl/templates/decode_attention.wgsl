/// Attention for one query. A slice of threads takes four keys a turn, and each of its threads some channels of them, so
/// that all loads are contiguous and in flight together. Slices have softmaxes of their own, which meet only at the end.
/// The hooks are those of attention.wgsl, and where the last key is not in the cache yet, last_key(batch, k).
const LOWEST = -0x1.fffffep127f;

${entry}  let visible = visible_keys(batch, top);
  let head = ${head};
  //#if ${has_last_key}
  var last_product = 0f;
  //#end
  //#for d ${depth}
  let k${d} = min(x + ${d} * ACROSS, head - 1);
  let query${d} = load_query(batch, top, k${d});
  //#if ${has_last_key}
  last_product += select(0, dot(query${d}, last_key(batch, k${d})), (x + ${d} * ACROSS < head));
  //#end
  //#end
  //#for j ${columns}
  let column${j} = min(left + x + ${j} * ACROSS, n - 1);
  var sum${j} = vec4f();
  //#end
  var peak = LOWEST;
  var total = 0f;
  for (var turn = 0; turn < 0x7fffffff; turn++) {
    let first = visible.x / 4 + (turn * splits + split) * SLICES;
    if (4 * first > visible.y) { break; }
    let wanted = 4 * (first + slice) + vec4(0, 1, 2, 3);
    let key = min(wanted, vec4(visible.y));
    var products = vec4f();
    //#for i 4
    //#for d ${depth}
    let key${i}_${d} = load_key(batch, key[${i}], k${d});
    //#end
    //#for j ${columns}
    let value${i}_${j} = load_value(batch, column${j}, key[${i}]);
    //#end
    //#end
    //#for i 4
    //#for d ${depth}
    products[${i}] += select(0, dot(query${d}, key${i}_${d}), (x + ${d} * ACROSS < head));
    //#end
    //#end
    //#if ${has_last_key}
    products = select(products, vec4(last_product), key == vec4(${keys} - 1));
    //#end
    if (ACROSS > subgroup_size) { workgroupBarrier(); }
    let is_key = (wanted >= vec4(visible.x)) & (wanted <= vec4(visible.y));
    products = sum_of_channels(products, thread_id, subgroup_size);
    let score = select(vec4(LOWEST), logits(batch, top, key.x / 4, products), is_key);
    let before = peak;
    peak = max(peak, max(max(score.x, score.y), max(score.z, score.w)));
    let fade = exp(before - peak);
    let weight = select(vec4f(), exp(score - peak), is_key);
    total = total * fade + (weight.x + weight.y) + (weight.z + weight.w);
    //#for j ${columns}
    sum${j} = sum${j} * fade + weight.x * value0_${j} + weight.y * value1_${j} + weight.z * value2_${j} +
        weight.w * value3_${j};
    //#end
  }
  let highest = peak_of_slices(peak, thread_id, subgroup_size);
  let fade = exp(peak - highest);
  total = total_of_slices(total * fade, thread_id, subgroup_size);
  //#for j ${columns}
  workgroupBarrier();
  sum${j} = sum_of_slices(sum${j} * fade, thread_id, subgroup_size);
  if (slice == 0 && left + x + ${j} * ACROSS < n) { store(batch, top, column${j}, sum${j}, highest, total, true); }
  //#end
}
