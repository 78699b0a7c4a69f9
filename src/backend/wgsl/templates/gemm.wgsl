/// Every matrix product and dense convolution. Columns and k count vectors of four. The hooks are:
///   load_left(batch, row, k)                     four steps of one row
///   load_right(batch, column, k, k_lane)         one step of four columns
///   store(batch, row, column, result, is_real)   the epilogue, which writes only if is_real
/// Sums are separate variables, since not every compiler keeps arrays in registers.
var<workgroup> staged: array<${vector}, ${shared_size}>;

${entry}  const SPAN = ${depth} * SLICES;
  const RIGHT = HEIGHT * SPAN;
  let depth = ${k};
  //#for i ${rows}
  //#for j ${columns}
  var sum${i}_${j} = ${vector}();
  //#end
  //#end

  // Each turn fetches one tile while it multiplies the one before.
  const IS_RAGGED = ${is_ragged};
  let stride = splits * SPAN;
  for (var start = split * SPAN; start < depth + stride; start += stride) {
    let last = select(0x7fffffff, depth - 1, IS_RAGGED);
    //#for i ${left_turns}
    let left_at${i} = thread_id + ${i} * THREADS;
    let left_k${i} = start + i32(left_at${i} % SPAN);
    var next_left${i} = ${vector}();
    //#end
    //#for i ${right_turns}
    let right_at${i} = thread_id + ${i} * THREADS;
    let right_k${i} = start + i32(right_at${i} / (4 * WIDTH));
    var next_right${i} = ${vector}();
    //#end
    // With no branch around each, the loads are in flight together even where their hooks go on to unpack them.
    if (start < depth) {
      //#for i ${left_turns}
      next_left${i} = load_left(batch, min(top + i32(left_at${i} / SPAN), m - 1), min(left_k${i}, last));
      //#end
      //#for i ${right_turns}
      next_right${i} = load_right(batch, min(left + i32(right_at${i} % WIDTH), n - 1), min(right_k${i}, last),
                                  i32(right_at${i} / WIDTH % 4));
      //#end
    }
    if (start >= stride) {
      //#loop d ${depth}
        let k = slice * ${depth} + d;
        //#for j ${columns}
        //#for q 4
        let b${j}_${q} = staged[RIGHT + (k * 4 + ${q}) * WIDTH + ${j} * ACROSS + x];
        //#end
        //#end
        //#for i ${rows}
        let a${i} = staged[(${i} * DOWN + y) * SPAN + k];
        //#for j ${columns}
        sum${i}_${j} = sum${i}_${j} + a${i}.x * b${j}_0 + a${i}.y * b${j}_1 + a${i}.z * b${j}_2 + a${i}.w * b${j}_3;
        //#end
        //#end
      //#end
    }
    if (start >= depth) { break; }
    workgroupBarrier();
    //#for i ${left_turns}
    if (left_at${i} < RIGHT) { staged[left_at${i}] = select(next_left${i}, ${vector}(), IS_RAGGED && left_k${i} >= depth); }
    //#end
    //#for i ${right_turns}
    if (right_at${i} < 4 * SPAN * WIDTH) {
      staged[RIGHT + right_at${i}] = select(next_right${i}, ${vector}(), IS_RAGGED && right_k${i} >= depth);
    }
    //#end
    workgroupBarrier();
  }

  //#if ${is_sliced}
  //#for j ${columns}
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
    if (row < m && column < n) { store(batch, row, column, total, true); }
  }
  //#end
  //#else
  for (var first = 0; first < ${rows}; first += ${stored_rows}) {
    // With no branch around each row, the epilogues' loads are in flight together.
    //#for j ${columns}
    if (left + ${j} * ACROSS + x < n) {
      //#for i ${stored_rows}
      let row${i} = top + (first + ${i}) * DOWN + y;
      store(batch, min(row${i}, m - 1), left + ${j} * ACROSS + x, sum${i}_${j}, (row${i} < m));
      //#end
    }
    //#end
    ${next_rows}
  }
  //#end
}
