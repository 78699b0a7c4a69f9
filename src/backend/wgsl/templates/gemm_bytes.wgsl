/// Arithmetic::Bytes for gemm.wgsl. A word holds the codes of four steps, and signed ones are flipped to unsigned,
/// for which more GPUs have an instruction. The products are of the codes as they are; what their zeros change follows from each row's and each column's own sum.
/// The further hooks are left_zero(batch, row) and right_zero(batch, column).
//#section definitions
var<workgroup> row_sums: array<atomic<i32>, ${rows} * ${down}>;
var<workgroup> column_sums: array<atomic<i32>, 4 * ${columns} * ${across}>;
var<private> seen_left: array<i32, ${left_turns}>;
var<private> seen_right: vec4i;

fn left_staged(loaded: vec4u, turn: u32) -> vec4u {
  let words = loaded ^ vec4u(${left_flip});
  //#if ${has_right_zero}
  seen_left[turn] += dot(unsigned_dots(0x01010101u, words), vec4(1));
  //#end
  return words;
}

/// From four steps of four columns to a word for each column.
fn right_staged(loaded: vec4u) -> vec4u {
  let words = transpose_bytes(loaded) ^ vec4u(${right_flip});
  //#if ${has_left_zero}
  seen_right += unsigned_dots(0x01010101u, words);
  //#end
  return words;
}

//#section start
  /// wgpu-native does not clear workgroup memory.
  for (var at = thread_id; at < HEIGHT; at += THREADS) { atomicStore(&row_sums[at], 0); }
  for (var at = thread_id; at < 4 * WIDTH; at += THREADS) { atomicStore(&column_sums[at], 0); }
  workgroupBarrier();
//#section multiply
        //#for i ${rows}
        let a${i} = left_words(a_at + ${i} * DOWN * SPAN, word);
        //#for q ${words}
        let a${i}_${q} = a${i}[${q}];
        //#for j ${columns}
        sum${i}_${j} += unsigned_dots(a${i}_${q}, b${j}_${q});
        //#end
        //#end
        //#end
//#section finish
  //#if ${has_right_zero}
  //#for i ${left_turns}
  if (thread_id + ${i} * THREADS < RIGHT) {
    atomicAdd(&row_sums[(thread_id + ${i} * THREADS) / SPAN], seen_left[${i}]);
  }
  //#end
  //#end
  //#if ${has_left_zero}
  //#for c 4
  atomicAdd(&column_sums[${c} * WIDTH + thread_id % WIDTH], seen_right[${c}]);
  //#end
  //#end
  workgroupBarrier();
  if (slice == 0) {
    let steps = select(0, 16 * depth, split == 0);
    //#for j ${columns}
    let right_zeros${j} = right_zero(batch, min(left + ${j} * ACROSS + x, n - 1));
    var column_sums${j} = -steps * right_zeros${j};
    //#if ${has_left_zero}
    //#for c 4
    column_sums${j}[${c}] += atomicLoad(&column_sums[${c} * WIDTH + ${j} * ACROSS + x]);
    //#end
    //#end
    //#end
    //#for i ${rows}
    let left_zeros${i} = left_zero(batch, min(top + ${i} * DOWN + y, m - 1));
    //#for j ${columns}
    //#if ${has_left_zero}
    sum${i}_${j} -= left_zeros${i} * column_sums${j};
    //#end
    //#if ${has_right_zero}
    sum${i}_${j} -= right_zeros${j} * atomicLoad(&row_sums[${i} * DOWN + y]);
    //#end
    //#end
    //#end
  }
