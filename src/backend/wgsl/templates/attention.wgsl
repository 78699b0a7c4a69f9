/// Flash attention: a workgroup takes HEIGHT queries through the keys, a block at a time, and keeps a running softmax,
/// so that the scores are never stored. Columns (the values' channels) and d (the head size) count vectors of four.
/// A thread has four queries, as the lanes of `peak` and `total`, and scores four keys of a block. The hooks are:
///   load_query(batch, row, d), load_key(batch, key, d), load_value(batch, column, key)
///   logits(batch, row, keys, result)   scales, biases and masks the products with four keys
///   visible_keys(batch, row)           the first and last key that a mask may leave in sight
///   store(batch, row, column, result, peak, total, is_real)
/// An arithmetic, such as attention_halves.wgsl, has these sections:
///   definitions   values_staged(loaded), through which values go to workgroup memory
///   score         adds the staged part of the head to the scores
///   weigh         stages the weights, each of which is to count `gain` times
///   sum           adds the staged values to the sums
/// Whatever is staged next is fetched into registers while the part before it is multiplied. The loops count by one,
/// since Chromium adds a 64-bit counter to any other, to be sure that it ends.
const LOWEST = -0x1.fffffep127f;
const BLOCK = ${block};
const DEPTH = ${depth};
/// Rows of odd lengths start in different banks.
const STRIDE = DEPTH | 1;
const WEIGHTS_STRIDE = ${across} + 1;
const STAGED_VALUES = ${staged_values};
/// The queries, and then their weights.
var<workgroup> results: array<${staged}, 4 * ${down} * max(STRIDE, WEIGHTS_STRIDE)>;
/// The keys, and then the values.
var<workgroup> staged: array<${staged}, max(BLOCK * STRIDE, ${value_vectors})>;
//#for t ${query_turns}
var<private> next_query${t}: ${staged};
//#end
//#for t ${fetch_turns}
var<private> next${t}: ${staged};
//#end

${definitions}fn fetch_keys(thread_id: u32, batch: i32, top: i32, first: i32, start: i32) {
  //#for t ${query_turns}
  let query_at${t} = thread_id + ${t} * ${threads};
  let place${t} = query_at${t} / DEPTH;
  next_query${t} = load_query(batch, min(top + i32(place${t} % ${down} * 4 + place${t} / ${down}), ${m} - 1),
      min(start + i32(query_at${t} % DEPTH), ${head} - 1));
  //#end
  //#for t ${key_turns}
  let key_at${t} = thread_id + ${t} * ${threads};
  next${t} = load_key(batch, min(first + i32(key_at${t} / DEPTH), ${keys} - 1),
      min(start + i32(key_at${t} % DEPTH), ${head} - 1));
  //#end
}

fn fetch_values(thread_id: u32, batch: i32, left: i32, first: i32) {
  const WIDTH = ${columns} * ${across};
  //#for t ${value_turns}
  let at${t} = thread_id + ${t} * ${threads};
  next${t} = load_value(batch, min(left + i32(at${t} % WIDTH), ${n} - 1),
      min(first + i32(at${t} / WIDTH * ${steps}), ${keys} - 1));
  //#end
}

${entry}  let keys = ${keys};
  let head = ${head};
${visible}
  // A thread's queries are neighbours, so whole subgroups have none in a short last tile.
  let has_rows = top + 4 * y < m;
  //#for i 4
  let row${i} = min(top + 4 * y + ${i}, m - 1);
  //#for j ${columns}
  var sum${i}_${j} = vec4f();
  //#end
  //#end
  var peak = vec4f(LOWEST);
  var total = vec4f();

  fetch_keys(thread_id, batch, top, visible.x + split * BLOCK, 0);
  for (var block = 0; block < 0x7fffffff; block++) {
    let first = visible.x + (block * splits + split) * BLOCK;
    if (first > visible.y) { break; }
    //#for i 4
    var score${i} = vec4f();
    //#end
    let parts = max((head + DEPTH - 1) / DEPTH, 1);
    for (var part = 0; part < parts; part++) {
      let start = part * DEPTH;
      workgroupBarrier();
      //#for t ${query_turns}
      let query_at${t} = thread_id + ${t} * THREADS;
      if (query_at${t} < HEIGHT * DEPTH) {
        results[query_at${t} / DEPTH * STRIDE + query_at${t} % DEPTH] = next_query${t};
      }
      //#end
      //#for t ${key_turns}
      let key${t} = (thread_id + ${t} * THREADS) / DEPTH;
      if (key${t} < BLOCK) {
        staged[(key${t} % 4 * ACROSS + key${t} / 4) * STRIDE + (thread_id + ${t} * THREADS) % DEPTH] = next${t};
      }
      //#end
      workgroupBarrier();
      if (part + 1 < parts) {
        fetch_keys(thread_id, batch, top, first, start + DEPTH);
      } else {
        fetch_values(thread_id, batch, left, first);
      }
      if (has_rows) {
${score}      }
    }

    let is_key = (vec4i(0, 1, 2, 3) + (first + 4 * x)) < vec4i(keys);
    //#for i 4
    score${i} = select(vec4f(LOWEST), logits(batch, row${i}, min(first / 4 + x, (keys - 1) / 4), score${i}), is_key);
    let most${i} = max(max(score${i}.x, score${i}.y), max(score${i}.z, score${i}.w));
    //#end
    let before = peak;
    let peak_of_block = peak_of_row(vec4f(most0, most1, most2, most3), thread_id, subgroup_size);
    peak = max(peak, peak_of_block);
    if (2 * ACROSS <= subgroup_size) { workgroupBarrier(); }
    let fade = exp(before - peak);
${weigh}
    //#for i 4
    total[${i}] = total[${i}] * fade[${i}] + gain[${i}] * ((weight${i}.x + weight${i}.y) + (weight${i}.z + weight${i}.w));
    //#for j ${columns}
    sum${i}_${j} *= fade[${i}];
    //#end
    //#end

    for (var part = 0; part < BLOCK / STAGED_VALUES; part++) {
      let start = first + part * STAGED_VALUES;
      if (start >= keys) { break; }
      workgroupBarrier();
      //#for t ${value_turns}
      if (thread_id + ${t} * THREADS < ${value_vectors}) {
        staged[thread_id + ${t} * THREADS] = values_staged(next${t});
      }
      //#end
      workgroupBarrier();
      if (part + 1 < BLOCK / STAGED_VALUES) {
        fetch_values(thread_id, batch, left, start + STAGED_VALUES);
      } else {
        fetch_keys(thread_id, batch, top, first + splits * BLOCK, 0);
      }
      if (has_rows) {
${sum}      }
    }
  }

  total = total_of_row(total, thread_id, subgroup_size);
  for (var j = 0; j < ${columns}; j++) {
    let column = left + j * ACROSS + x;
    //#for i 4
    store(batch, row${i}, min(column, n - 1), sum${i}_0, peak[${i}], total[${i}],
        (top + 4 * y + ${i} < m) && (column < n));
    //#end
    ${next_sums}
  }
}
