/// Every matrix product and dense convolution. Columns and k count vectors of four. The hooks are:
///   load_left(batch, row, k)                     four steps of one row
///   load_right(batch, column, k, step)           one step of four columns
///   store(batch, row, column, result, is_real)   the epilogue, which writes only if is_real
/// An arithmetic, such as gemm_halves.wgsl, has these sections:
///   definitions, start, finish   before `main`, before the loop and after it
///   stage                        with the staging of the steps from `start` on
///   multiply                     adds to a thread's sums the products of `words` words: those of its rows from `word` on
///                                at `a_at`, and b0_0 and so on
///   after_turn                   after each turn's steps, with `is_last_turn`
/// It defines left_staged(loaded, turn) and right_staged(loaded), through which each load goes to workgroup memory.
/// Where it packs several steps in a word, k counts vectors of four words, and the loads give vec4u.
/// A shader's compiler takes longer for each signed operation, so staged places are an unsigned start and a constant.
/// Sums are separate variables, since not every compiler keeps arrays in registers.
//#if ${shared_size}
var<workgroup> staged: array<${staged}, ${shared_size}>;

//#end
//#if ${is_packed}
fn left_words(at: u32, word: u32) -> vec4u {
  //#if ${is_ahead}
  return staged[at];
  //#else
  var words = vec4u();
  //#for q ${words}
  words[${q}] = staged[at][word + ${q}];
  //#end
  return words;
  //#end
}

//#end
${definitions}${entry}  const SPAN = ${depth} * SLICES;
  const RIGHT = HEIGHT * SPAN;
  let depth = ${k};
  //#for i ${rows}
  //#for j ${columns}
  var sum${i}_${j} = ${vector}();
  //#end
  //#end

${start}${loop}${finish}
  //#if ${is_sliced}
  let sums_at = u32((slice * HEIGHT + y) * ACROSS + x);
  //#for j ${columns}
  // The slices' sums meet in workgroup memory, and all threads share the epilogue.
  workgroupBarrier();
  //#for i ${rows}
  staged[sums_at + ${i} * DOWN * ACROSS] = bitcast<${staged}>(sum${i}_${j});
  //#end
  workgroupBarrier();
  for (var at = thread_id; at < HEIGHT * ACROSS; at += THREADS) {
    var total = bitcast<${vector}>(staged[at]);
    for (var other = 1u; other < SLICES; other++) { total += bitcast<${vector}>(staged[other * HEIGHT * ACROSS + at]); }
    let row = top + i32(at / ACROSS);
    let column = left + ${j} * ACROSS + i32(at % ACROSS);
    if (row < m && column < n) { store(batch, row, column, total, true); }
  }
  //#end
  //#else
  //#if ${later_rows}
  for (var first = 0; first < ${rows}; first += ${stored_rows}) {
  //#else
  {
    const first = 0;
  //#end
    let first_row = top + first * DOWN + y;
    let last_row = m - 1;
    // With no branch around each row, the epilogues' loads are in flight together.
    //#for j ${columns}
    let column${j} = left + ${j} * ACROSS + x;
    if (column${j} < n) {
      //#for i ${stored_rows}
      let row${i} = first_row + ${i} * DOWN;
      store(batch, min(row${i}, last_row), column${j}, sum${i}_${j}, (row${i} < m));
      //#end
    }
    //#end
    //#if ${later_rows}
    ${next_rows}
    //#end
  }
  //#end
}
