/// Flash attention in float16 on subgroup matrices, with float32 scores and sums. The hooks are those of attention.wgsl.
/// `lefts` holds the queries and then the weights. Each subgroup has SIDE queries, and ACROSS neighbouring lanes
/// share one of them in the softmax.
const LOWEST = -0x1.fffffep127f;
// Rows are 16 bytes longer than their data, so that those of one matrix lie in different banks.
const STRIDE = ${stride};
const RESULTS_STRIDE = STRIDE - 1;
var<workgroup> lefts: array<vec2u, ${down} * STRIDE>;
var<workgroup> staged: array<vec2u, 64 * STRIDE>;
var<workgroup> results: array<vec4f, ${down} * RESULTS_STRIDE>;

${entry}  const SIDE = ${side};
  const DEPTH = ${depth};
  let keys = ${keys};
  let head = ${head};
  let first_row = subgroup * SIDE;
  let place = i32(first_row + lane / ACROSS);
  let part = i32(lane % ACROSS);
  let row = min(top + place, m - 1);
${visible}
  for (var at = thread; at < HEIGHT * DEPTH; at += THREADS) {
    let query = load_query(batch, min(top + at / DEPTH, m - 1), min(at % DEPTH, head - 1));
    lefts[at / DEPTH * STRIDE + at % DEPTH] = select(vec2u(), halves(query), at % DEPTH < head);
  }
  workgroupBarrier();
  //#for d ${matrices_deep}
  let query${d} = subgroupMatrixLoad<Left, row_major>(&lefts, first_row * STRIDE + ${d} * SIDE / 4, STRIDE);
  //#end
  var peak = LOWEST;
  var total = 0f;
  //#for j ${columns}
  var sum${j} = vec4f();
  //#end

  for (var first = visible.x + split * 64; first <= visible.y; first += splits * 64) {
    //#for t ${key_turns}
    {
      let at = thread_id + ${t} * THREADS;
      let d = i32(at % DEPTH);
      let key = load_key(batch, min(first + i32(at / DEPTH), keys - 1), min(d, head - 1));
      staged[at / DEPTH * STRIDE + at % DEPTH] = select(vec2u(), halves(key), d < head);
    }
    //#end
    workgroupBarrier();
    //#for t ${value_turns}
    let value_at${t} = thread_id + ${t} * THREADS;
    let value${t} = load_value(batch, min(left + i32(value_at${t} % WIDTH), n - 1),
                               min(first + i32(value_at${t} / WIDTH), keys - 1));
    //#end
    for (var j = 0u; j < ${key_matrices}; j++) {
      var scores = Sums();
      //#for d ${matrices_deep}
      let key${d} = subgroupMatrixLoad<Right, col_major>(&staged, j * SIDE * STRIDE + ${d} * SIDE / 4, STRIDE);
      scores = subgroupMatrixMultiplyAccumulate(query${d}, key${d}, scores);
      //#end
      subgroupMatrixStore<row_major>(&results, first_row * RESULTS_STRIDE + j * SIDE / 4, scores, RESULTS_STRIDE);
    }
    workgroupBarrier();

    let before = peak;
    //#for i ${score_turns}
    let at${i} = part + ${i} * ACROSS;
    let is_key${i} = (vec4i(0, 1, 2, 3) + (first + 4 * at${i})) < vec4i(keys);
    let products${i} = results[place * RESULTS_STRIDE + at${i}];
    let score${i} = select(vec4f(LOWEST), logits(batch, row, min(first / 4 + at${i}, (keys - 1) / 4), products${i}), is_key${i});
    peak = max(peak, max(max(score${i}.x, score${i}.y), max(score${i}.z, score${i}.w)));
    //#end
    for (var other = 1u; other < ACROSS; other *= 2) { peak = max(peak, subgroupShuffleXor(peak, other)); }
    let fade = exp(before - peak);
    total *= fade;
    //#for i ${score_turns}
    let weight${i} = select(vec4f(), exp(score${i} - peak), is_key${i});
    total += (weight${i}.x + weight${i}.y) + (weight${i}.z + weight${i}.w);
    lefts[place * STRIDE + at${i}] = halves(weight${i});
    //#end
    //#for t ${value_turns}
    staged[value_at${t} / WIDTH * STRIDE + value_at${t} % WIDTH] = halves(value${t});
    //#end
    workgroupBarrier();

    //#for k ${key_matrices}
    let weights${k} = subgroupMatrixLoad<Left, row_major>(&lefts, first_row * STRIDE + ${k} * SIDE / 4, STRIDE);
    //#end
    for (var j = 0u; j < ${value_matrices}; j++) {
      var sums = Sums();
      //#for k ${key_matrices}
      let values${k} = subgroupMatrixLoad<Right, row_major>(&staged, ${k} * SIDE * STRIDE + j * SIDE / 4, STRIDE);
      sums = subgroupMatrixMultiplyAccumulate(weights${k}, values${k}, sums);
      //#end
      subgroupMatrixStore<row_major>(&results, first_row * RESULTS_STRIDE + j * SIDE / 4, sums, RESULTS_STRIDE);
    }
    workgroupBarrier();
    //#for j ${columns}
    sum${j} = sum${j} * fade + results[place * RESULTS_STRIDE + part + ${j} * ACROSS];
    //#end
  }

  for (var other = 1u; other < ACROSS; other *= 2) { total += subgroupShuffleXor(total, other); }
  //#for j ${columns}
  let column${j} = left + part + ${j} * ACROSS;
  store(batch, row, min(column${j}, n - 1), sum${j}, peak, total, (top + place < m) && (column${j} < n));
  //#end
}
