/// attention.wgsl for threads with few registers, with the same hooks. A thread has two or four queries. Scores and
/// sums are both products of a staged left factor (queries, weights) and a right one (keys, values), 16 steps at a time.
/// These are staged by step, so that a thread holds the factors of one or two steps, and not of four.
/// On halves they are staged as float16, and a thread whose run of 16 does not suit that computes it again in float32.
alias Staged = ${element};
alias Rows = vec${rows}f;
alias Sums = mat${rows}x4f;
/// Unlike those of a vector, its elements may be written by different threads.
alias Four = array<Staged, 4>;
const LOWEST = -0x1.fffffep127f;
const ROWS = ${rows};
const STEPS = 4 / ROWS;
var<workgroup> lefts: array<Four, ${down} * 4 * ROWS>;
var<workgroup> rights: array<Four, 16 * 16>;
//#if ${is_limited}
var<workgroup> results: array<vec4f, ${down} * ROWS>;
//#end

/// A driver that knew the count would unroll this loop, and hold the factors of all its steps at once.
fn plus_products(before: Sums, x: i32, y: i32, gain: Rows) -> Sums {
  var sums = before;
  for (var turn = 0; turn < ${product_turns}; turn++) {
    let a = lefts[y * 4 * ROWS + turn];
    //#for s ${steps}
    let b${s} = rights[(turn * STEPS + ${s}) * 16 + x];
    //#for i ${rows}
    sums[${i}] += gain[${i}] * f32(a[${s} * ROWS + ${i}]) * vec4f(vec4(b${s}[0], b${s}[1], b${s}[2], b${s}[3]));
    //#end
    //#end
  }
  return sums;
}

fn with_products(before: Sums, x: i32, y: i32, gain: Rows, is_of_scores: bool) -> Sums {
  workgroupBarrier();
  //#if ${is_on_halves}
  var run = mat${rows}x4h();
  for (var turn = 0; turn < ${product_turns}; turn++) {
    let a = lefts[y * 4 * ROWS + turn];
    //#for s ${steps}
    let b${s} = rights[(turn * STEPS + ${s}) * 16 + x];
    //#for i ${rows}
    run[${i}] = fma(vec4(a[${s} * ROWS + ${i}]), vec4(b${s}[0], b${s}[1], b${s}[2], b${s}[3]), run[${i}]);
    //#end
    //#end
  }
  var squares = Rows();
  var earlier = Rows();
  //#for i ${rows}
  let part${i} = vec4f(run[${i}]);
  squares[${i}] = dot(part${i}, part${i});
  earlier[${i}] = dot(before[${i}], before[${i}]);
  //#end
  // Scores lose precision where their parts are large, or where the scale magnifies what has underflowed. Sums must
  // be finite, and far above what may have underflowed.
  let most = select(0x1p127f, 128 / (${scale} * ${scale}) - 0x1p-4f, is_of_scores);
  let least = select(gain * gain * 0x1p-14f, Rows(), is_of_scores);
  let is_in_doubt = any(bitcast<vec${rows}u>(squares) >= vec${rows}(bitcast<u32>(max(most, 0)))) ||
      any(earlier + gain * gain * squares < least);
  var sums = before;
  //#for i ${rows}
  sums[${i}] += gain[${i}] * vec4f(select(run[${i}], vec4h(), is_in_doubt));
  //#end
  if (is_in_doubt) { sums = plus_products(sums, x, y, gain); }
  //#else
  let sums = plus_products(before, x, y, Rows(1));
  //#end
  workgroupBarrier();
  return sums;
}

${entry}  let keys = ${keys};
  let head = ${head};
${visible}
  var peak = Rows(LOWEST);
  var total = Rows();
  //#for j ${columns}
  var sums${j} = Sums();
  //#end

  for (var first = visible.x + split * 64; first <= visible.y; first += splits * 64) {
    var scores = Sums();
    for (var start = 0; start < head; start += 4) {
      let d = thread & 3;
      if (thread < 4 * HEIGHT) {
        let row = thread_id / 4;
        var query = vec4f();
        if (start + d < head) { query = load_query(batch, min(top + i32(row), m - 1), start + d); }
        //#for c 4
        lefts[(i32(row % DOWN) * 4 + d) * ROWS + ${c} / STEPS][${c} % STEPS * ROWS + row / DOWN] = Staged(query[${c}]);
        //#end
      }
      //#for t ${key_turns}
      let place${t} = (thread_id + ${t} * THREADS) / 4;
      var key${t} = vec4f();
      if (start + d < head) { key${t} = load_key(batch, min(first + i32(place${t}), keys - 1), start + d); }
      //#for c 4
      rights[(4 * d + ${c}) * 16 + i32(place${t} / 4)][place${t} % 4] = Staged(key${t}[${c}]);
      //#end
      //#end
      scores = with_products(scores, x, y, Rows(1), true);
    }

    let is_key = (vec4i(0, 1, 2, 3) + (first + 4 * x)) < vec4i(keys);
    var most = Rows();
    //#for i ${rows}
    scores[${i}] = select(vec4f(LOWEST), logits(batch, min(top + ${i} * DOWN + y, m - 1),
                                          min(first / 4 + x, (keys - 1) / 4), scores[${i}]), is_key);
    most[${i}] = max(max(scores[${i}].x, scores[${i}].y), max(scores[${i}].z, scores[${i}].w));
    //#end
    let before = peak;
    let peak_of_block = max(peak_of_row(most, thread_id, subgroup_size), Rows(LOWEST));
    peak = max(peak, peak_of_block);
    let fade = exp(before - peak);
    //#if ${is_on_halves}
    // Beside the block's own peak, no weight that matters is too small for float16.
    let base = peak_of_block;
    let gain = exp(base - peak);
    //#else
    let base = peak;
    const gain = Rows(1);
    //#end
    //#for i ${rows}
    let weight${i} = select(vec4f(), exp(scores[${i}] - base[${i}]), is_key);
    let staged_weight${i} = vec4<Staged>(weight${i});
    total[${i}] = total[${i}] * fade[${i}] + dot(weight${i}, vec4(gain[${i}]));
    //#for j ${columns}
    sums${j}[${i}] *= fade[${i}];
    //#end
    //#end

    for (var start = 0; start < 64 && first + start < keys; start += 16) {
      if (x / 4 == start / 16) {
        //#for c 4
        //#for i ${rows}
        lefts[(y * 4 + (x & 3)) * ROWS + ${c} / STEPS][${c} % STEPS * ROWS + ${i}] = staged_weight${i}[${c}];
        //#end
        //#end
      }
      //#for j ${columns}
      //#for t ${key_turns}
      let value${j}_${t} = vec4<Staged>(load_value(batch, min(left + ${j} * ACROSS + x, n - 1),
                                                   min(first + start + ${t} * DOWN + y, keys - 1)));
      rights[thread + ${t} * THREADS] = Four(value${j}_${t}.x, value${j}_${t}.y, value${j}_${t}.z, value${j}_${t}.w);
      //#end
      sums${j} = with_products(sums${j}, x, y, gain, false);
      //#end
    }
  }

  total = total_of_row(total, thread_id, subgroup_size);
  for (var j = 0; j < ${columns}; j++) {
    let column = left + j * ACROSS + x;
    //#for i ${rows}
    let row${i} = top + ${i} * DOWN + y;
    store(batch, min(row${i}, m - 1), min(column, n - 1), sums0[${i}], peak[${i}], total[${i}], (row${i} < m) && (column < n));
    //#end
    ${next_sums}
  }
}
