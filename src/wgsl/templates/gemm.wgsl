/// Every matrix product and dense convolution. Columns and k count vectors of four. The hooks are:
///   load_left(batch, row, k)               four steps of one row
///   load_right(batch, column, k, k_lane)   one step of four columns
///   store(batch, row, column, result)      the epilogue
/// Sums are separate variables, since not every compiler keeps arrays in registers.
const DOWN = ${down};
const ACROSS = ${across};
const SLICES = ${slices};
const THREADS = DOWN * ACROSS * SLICES;
const HEIGHT = ${rows} * DOWN;
const WIDTH = ${columns} * ACROSS;
//#if ${shared_size}
var<workgroup> staged: array<${vector}, ${shared_size}>;
//#end

fn multiply_add(sum: ${vector}, a: ${vector}, b0: ${vector}, b1: ${vector}, b2: ${vector}, b3: ${vector}) -> ${vector} {
  return sum + a.x * b0 + a.y * b1 + a.z * b2 + a.w * b3;
}

${entry}  if (group >= ${workgroups}) { return; }
  let m = ${m};
  let n = ${n};
  let depth = ${k};
  let batch = i32(u32(group) / u32(${tiles}));
  let tile = u32(group - batch * ${tiles});
  let top = i32(tile / u32(${tiles_across})) * HEIGHT;
  let left = i32(tile % u32(${tiles_across})) * WIDTH;
  let split = i32(u32(batch) / u32(${batches}));
  let x = i32(thread_id % ACROSS);
  let y = i32(thread_id / ACROSS % DOWN);
  let slice = i32(thread_id / (ACROSS * DOWN));
  //#for i ${rows}
  //#for j ${columns}
  var sum${i}_${j} = ${vector}();
  //#end
  //#end

  //#if ${is_staged}
  const SPAN = ${depth} * SLICES;
  const RIGHT = HEIGHT * SPAN;
  // Each turn fetches one tile while it multiplies the one before.
  let stride = ${splits} * SPAN;
  for (var start = split * SPAN; start < depth + stride; start += stride) {
    //#for i ${left_turns}
    let left_at${i} = thread_id + ${i} * THREADS;
    var next_left${i} = ${vector}();
    if (start + i32(left_at${i} % SPAN) < depth) {
      next_left${i} = load_left(batch, min(top + i32(left_at${i} / SPAN), m - 1), start + i32(left_at${i} % SPAN));
    }
    //#end
    //#for i ${right_turns}
    let right_at${i} = thread_id + ${i} * THREADS;
    var next_right${i} = ${vector}();
    if (start + i32(right_at${i} / (4 * WIDTH)) < depth) {
      next_right${i} = load_right(batch, min(left + i32(right_at${i} % WIDTH), n - 1),
                                  start + i32(right_at${i} / (4 * WIDTH)), i32(right_at${i} / WIDTH % 4));
    }
    //#end
    if (start >= stride) {
      //#for d ${depth}
      {
        let k = slice * ${depth} + ${d};
        //#for j ${columns}
        //#for q 4
        let b${j}_${q} = staged[RIGHT + (k * 4 + ${q}) * WIDTH + ${j} * ACROSS + x];
        //#end
        //#end
        //#for i ${rows}
        let a${i} = staged[(${i} * DOWN + y) * SPAN + k];
        //#for j ${columns}
        sum${i}_${j} = multiply_add(sum${i}_${j}, a${i}, b${j}_0, b${j}_1, b${j}_2, b${j}_3);
        //#end
        //#end
      }
      //#end
    }
    if (start >= depth) { break; }
    workgroupBarrier();
    //#for i ${left_turns}
    if (left_at${i} < RIGHT) { staged[left_at${i}] = next_left${i}; }
    //#end
    //#for i ${right_turns}
    if (right_at${i} < 4 * SPAN * WIDTH) { staged[RIGHT + right_at${i}] = next_right${i}; }
    //#end
    workgroupBarrier();
  }
  //#else
  let stride = ${splits} * SLICES;
  var k = split * SLICES + slice;
  //#if ${is_unrolled}
  // Several steps a turn keep more loads in flight.
  for (; k + (${depth} - 1) * stride < depth; k += ${depth} * stride) {
    //#for d ${depth}
    //#for j ${columns}
    //#for q 4
    let b${d}_${j}_${q} = load_right(batch, min(left + ${j} * ACROSS + x, n - 1), k + ${d} * stride, ${q});
    //#end
    //#end
    //#for i ${rows}
    let a${d}_${i} = load_left(batch, min(top + ${i} * DOWN + y, m - 1), k + ${d} * stride);
    //#for j ${columns}
    sum${i}_${j} = multiply_add(sum${i}_${j}, a${d}_${i}, b${d}_${j}_0, b${d}_${j}_1, b${d}_${j}_2, b${d}_${j}_3);
    //#end
    //#end
    //#end
  }
  //#end
  for (; k < depth; k += stride) {
    //#for j ${columns}
    //#for q 4
    let b${j}_${q} = load_right(batch, min(left + ${j} * ACROSS + x, n - 1), k, ${q});
    //#end
    //#end
    //#for i ${rows}
    let a${i} = load_left(batch, min(top + ${i} * DOWN + y, m - 1), k);
    //#for j ${columns}
    sum${i}_${j} = multiply_add(sum${i}_${j}, a${i}, b${j}_0, b${j}_1, b${j}_2, b${j}_3);
    //#end
    //#end
  }
  //#end

  //#for j ${columns}
  //#if ${is_sliced}
  // The slices' sums meet in workgroup memory, and all threads share the epilogue.
  workgroupBarrier();
  //#for i ${rows}
  staged[slice * HEIGHT * ACROSS + (${i} * DOWN + y) * ACROSS + x] = sum${i}_${j};
  //#end
  workgroupBarrier();
  for (var at = thread_id; at < HEIGHT * ACROSS; at += THREADS) {
    var total = staged[at];
    for (var other = 1u; other < SLICES; other++) { total += staged[other * HEIGHT * ACROSS + at]; }
    let row = top + i32(at / ACROSS);
    let column = left + ${j} * ACROSS + i32(at % ACROSS);
    if (row < m && column < n) { store(batch, row, column, total); }
  }
  //#else
  if (left + ${j} * ACROSS + x < n) {
    //#for i ${rows}
    if (top + ${i} * DOWN + y < m) { store(batch, top + ${i} * DOWN + y, left + ${j} * ACROSS + x, sum${i}_${j}); }
    //#end
  }
  //#end
  //#end
}
