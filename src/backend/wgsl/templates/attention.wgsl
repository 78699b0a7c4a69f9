/// Flash attention: a workgroup takes HEIGHT queries through the keys, 64 at a time, and keeps a running softmax, so
/// that the scores are never stored. Columns (the values' channels) and d (the head size) count vectors of four.
/// A thread has four queries, as the lanes of `peak` and `total` and the vectors of each matrix of sums. Those matrices
/// take turns as `sums0`, so that a long head needs no more code than a short one. The hooks are:
///   load_query(batch, row, d), load_key(batch, key, d), load_value(batch, column, key)
///   logits(batch, row, keys, result)   scales, biases and masks the products with four keys
///   visible_keys(batch, row)           the first and last key that a mask may leave in sight
///   store(batch, row, column, result, peak, total, is_real)
/// The inner loops count by one, since Chromium adds a 64-bit counter to any other, to be sure that it ends.
const LOWEST = -0x1.fffffep127f;
var<workgroup> queries: array<vec4f, 32 * ${depth}>;
var<workgroup> staged: array<vec4f, 64 * ${depth}>;
var<workgroup> results: array<vec4f, 32 * 16>;
var<workgroup> shared_rows: array<vec4f, 8 * 16>;

${entry}  const DEPTH = ${depth};
  let keys = ${keys};
  let head = ${head};
${visible}
  //#for i 4
  let row${i} = min(top + ${i} * DOWN + y, m - 1);
  //#end
  var peak = vec4f(LOWEST);
  var total = vec4f();
  //#for j ${columns}
  var sums${j} = mat4x4f();
  //#end

  for (var first = visible.x + split * 64; first <= visible.y; first += splits * 64) {
    //#for i 4
    var score${i} = vec4f();
    //#end
    for (var start = 0; start < head; start += DEPTH) {
      let d = i32(thread_id % DEPTH);
      //#for t ${query_turns}
      var query${t} = vec4f();
      //#end
      //#for t ${key_turns}
      var key${t} = vec4f();
      //#end
      if (start + d < head) {
        //#for t ${query_turns}
        query${t} = load_query(batch, min(top + (thread + ${t} * THREADS) / DEPTH, m - 1), start + d);
        //#end
        //#for t ${key_turns}
        key${t} = load_key(batch, min(first + (thread + ${t} * THREADS) / DEPTH, keys - 1), start + d);
        //#end
      }
      workgroupBarrier();
      //#for t ${query_turns}
      queries[thread + ${t} * THREADS] = query${t};
      //#end
      // Keys are turned, and shuffled so that neither writing nor reading them meets in one bank.
      //#for t ${key_turns}
      let place${t} = (thread_id + ${t} * THREADS) / DEPTH;
      staged[d * 64 + (i32(place${t} % 4 * 16 + place${t} / 4) ^ (d & 7))] = key${t};
      //#end
      workgroupBarrier();
      for (var turn = 0; turn < DEPTH / ${unrolled}; turn++) {
        let step = turn * ${unrolled};
        let queries_at = u32(y * DEPTH + step);
        //#for d ${unrolled}
        {
          let keys_at = u32((step + ${d}) * 64 + (x ^ ((step + ${d}) & 7)));
          //#for q 4
          let k${q} = staged[keys_at + ${q} * 16];
          //#end
          let turned = transpose(mat4x4f(k0, k1, k2, k3));
          //#for i 4
          let q${i} = queries[queries_at + (${i} * DOWN * DEPTH + ${d})];
          score${i} = score${i} + q${i}.x * turned[0] + q${i}.y * turned[1] + q${i}.z * turned[2] + q${i}.w * turned[3];
          //#end
        }
        //#end
      }
    }

    let is_key = (vec4i(0, 1, 2, 3) + (first + 4 * x)) < vec4i(keys);
    //#for i 4
    score${i} = select(vec4f(LOWEST), logits(batch, row${i}, min(first / 4 + x, (keys - 1) / 4), score${i}), is_key);
    let most${i} = max(max(score${i}.x, score${i}.y), max(score${i}.z, score${i}.w));
    //#end
    shared_rows[thread] = vec4f(most0, most1, most2, most3);
    workgroupBarrier();
    let before = peak;
    for (var other = 0; other < 16; other++) { peak = max(peak, shared_rows[y * 16 + other]); }
    let fade = exp(before - peak);
    //#for i 4
    let weight${i} = select(vec4f(), exp(score${i} - peak[${i}]), is_key);
    results[(${i} * DOWN + y) * 16 + x] = weight${i};
    total[${i}] = total[${i}] * fade[${i}] + (weight${i}.x + weight${i}.y) + (weight${i}.z + weight${i}.w);
    //#end

    for (var j = 0; j < ${columns}; j++) {
      //#for i 4
      var sum${i} = sums0[${i}] * fade[${i}];
      //#end
      for (var part = 0; part < 16 / DEPTH; part++) {
        let start = part * DEPTH;
        if (first + 4 * start >= keys) { break; }
        //#for t ${key_turns}
        let value${t} = load_value(batch, min(left + j * ACROSS + x, n - 1), min(first + 4 * start + ${t} * DOWN + y, keys - 1));
        //#end
        workgroupBarrier();
        //#for t ${key_turns}
        staged[thread + ${t} * THREADS] = value${t};
        //#end
        workgroupBarrier();
        for (var turn = 0; turn < DEPTH / ${unrolled}; turn++) {
          let step = turn * ${unrolled};
          let values_at = u32(step * 64 + x);
          let weights_at = u32(y * 16 + start + step);
          //#for d ${unrolled}
          {
            //#for q 4
            let v${q} = staged[values_at + (${d} * 4 + ${q}) * 16];
            //#end
            //#for i 4
            let w${i} = results[weights_at + (${i} * DOWN * 16 + ${d})];
            sum${i} = sum${i} + w${i}.x * v0 + w${i}.y * v1 + w${i}.z * v2 + w${i}.w * v3;
            //#end
          }
          //#end
        }
      }
      sums0 = mat4x4f(sum0, sum1, sum2, sum3);
      ${next_sums}
    }
  }

  shared_rows[thread] = total;
  workgroupBarrier();
  total = vec4f();
  for (var other = 0; other < 16; other++) { total += shared_rows[y * 16 + other]; }
  for (var j = 0; j < ${columns}; j++) {
    let column = left + j * ACROSS + x;
    //#for i 4
    store(batch, row${i}, min(column, n - 1), sums0[${i}], peak[${i}], total[${i}], (top + ${i} * DOWN + y < m) && (column < n));
    //#end
    ${next_sums}
  }
}
