/// Arithmetic::Halves for gemm.wgsl. A word holds two steps. Runs of 32 terms are summed in float16; with Staging::Ahead
/// those of the even and the odd steps side by side. Its sums are whole, with no splits or slices, so that it can judge
/// them. A tile whose factors do not suit float16 is computed again in float32, through the further hooks
///   exact_left(batch, row, k, part), exact_right(batch, column, k, step)
//#section definitions
var<workgroup> left_peaks: array<atomic<u32>, ${rows} * ${down}>;
var<workgroup> right_peak: atomic<u32>;
var<workgroup> doubt: atomic<u32>;
var<workgroup> is_in_doubt: u32;
var<private> seen_left: array<vec2h, ${left_turns}>;
var<private> seen_right: vec2h;

fn peak_with(peak: vec2h, words: vec4u) -> vec2h {
  return max(max(peak, abs(pair(words.x))), max(max(abs(pair(words.y)), abs(pair(words.z))), abs(pair(words.w))));
}

fn left_staged(words: vec4u, turn: u32) -> vec4u {
  seen_left[turn] = peak_with(seen_left[turn], words);
  return words;
}

//#if ${has_nibbles}
/// From a word of codes, two of scales and one of zero points. A code in the last bits of 1024 is added to it.
fn right_staged(fetched: vec4u) -> vec4u {
  const SHIFTS = vec4u(0, 4, 8, 12);
  let codes = ((fetched.xxxx >> SHIFTS) & vec4u(0x000f000f)) | vec4u(0x64006400);
  let zeros = ((vec4u(${zeros}) >> SHIFTS) & vec4u(15)) * 0x10001 + 0x64006400;
  let scales = vec4(pair(fetched.y), pair(fetched.z));
  var words = vec4u();
  //#for i 4
  let weights${i} = (pair(codes[${i}]) - pair(zeros[${i}])) * scales[${i}];
  seen_right = max(seen_right, abs(weights${i}));
  words[${i}] = pack2x16float(vec2f(weights${i}));
  //#end
  return words;
}
//#else
fn right_staged(words: vec4u) -> vec4u {
  seen_right = peak_with(seen_right, words);
  //#if ${is_ahead}
  return transpose_halves(words);
  //#else
  return words;
  //#end
}
//#end

/// Whether a row's sums are as good as float16 can give, by the peaks of its two factors, its sums and its runs.
fn suits_halves(peaks: vec4f) -> bool {
  let left = peaks.x;
  let right = peaks.y;
  let term = left * right;
  // No run can overflow, and no factor was cut to float16's range.
  let is_bounded = term < 1000 && max(left, right) < 65000;
  // Some GPUs flush what is below 2^-14.
  let is_normal = min(left, right) >= 0x1p-8;
  // Large terms or runs that cancel would have swallowed the others, and tiny ones have underflowed.
  let stands_out = peaks.z >= max(max(term / 16, peaks.w / 3), 0x1p-11);
  return is_bounded && ((is_normal && stands_out) || (${is_left_exact} && left == 0));
}

//#section start
  /// wgpu-native does not clear workgroup memory.
  for (var at = thread_id; at < HEIGHT; at += THREADS) { atomicStore(&left_peaks[at], 0); }
  atomicStore(&doubt, 0);
  atomicStore(&right_peak, 0);
  workgroupBarrier();
  var run_length = 0;
  //#for i ${rows}
  var run${i} = vec2h();
  //#for j ${columns}
  var low${i}_${j} = vec4h();
  //#if ${is_ahead}
  var high${i}_${j} = vec4h();
  //#end
  //#end
  //#end
//#section multiply
        //#for j ${columns}
        //#for q ${words}
        let b_low${j}_${q} = vec4(pair(b${j}_${q}.x), pair(b${j}_${q}.y));
        let b_high${j}_${q} = vec4(pair(b${j}_${q}.z), pair(b${j}_${q}.w));
        //#end
        //#end
        //#for i ${rows}
        let a${i} = left_words(a_at + ${i} * DOWN * SPAN, word);
        //#for q ${words}
        let a${i}_${q} = pair(a${i}[${q}]);
        //#for j ${columns}
        //#if ${is_ahead}
        low${i}_${j} = fma(a${i}_${q}.xyxy, b_low${j}_${q}, low${i}_${j});
        high${i}_${j} = fma(a${i}_${q}.xyxy, b_high${j}_${q}, high${i}_${j});
        //#else
        low${i}_${j} = fma(a${i}_${q}.yyyy, b_high${j}_${q}, fma(a${i}_${q}.xxxx, b_low${j}_${q}, low${i}_${j}));
        //#end
        //#end
        //#end
        //#end
//#section after_turn
      run_length += ${depth};
      if (run_length >= (4 << ${is_ahead}) || is_last_turn) {
        run_length = 0;
        //#for i ${rows}
        //#for j ${columns}
        //#if ${is_ahead}
        sum${i}_${j} += folded_pairs(low${i}_${j}, high${i}_${j});
        let run${i}_${j} = max(abs(low${i}_${j}), abs(high${i}_${j}));
        high${i}_${j} = vec4h();
        //#else
        sum${i}_${j} += vec4f(low${i}_${j});
        let run${i}_${j} = abs(low${i}_${j});
        //#end
        run${i} = max(run${i}, max(run${i}_${j}.xy, run${i}_${j}.zw));
        low${i}_${j} = vec4h();
        //#end
        //#end
      }
//#section finish
  //#for i ${left_turns}
  if (thread_id + ${i} * THREADS < RIGHT) {
    atomicMax(&left_peaks[(thread_id + ${i} * THREADS) / SPAN],
        bitcast<u32>(f32(max(seen_left[${i}].x, seen_left[${i}].y))));
  }
  //#end
  atomicMax(&right_peak, bitcast<u32>(f32(max(seen_right.x, seen_right.y))));
  workgroupBarrier();
  // A word for each row, with the peaks of this thread's sums and runs.
  var peaks = vec4u();
  //#for i ${rows}
  var sizes${i} = vec4f();
  //#for j ${columns}
  sizes${i} = max(sizes${i}, abs(sum${i}_${j}));
  //#end
  let size${i} = max(max(sizes${i}.x, sizes${i}.y), max(sizes${i}.z, sizes${i}.w));
  peaks[${i} % 4] = pack2x16float(min(vec2(size${i}, f32(max(run${i}.x, run${i}.y))), vec2(65504)));
  if (${i} % 4 == 3) { staged[(${i} / 4 * DOWN + y) * ACROSS + x] = peaks; }
  //#end
  workgroupBarrier();
  for (var row = thread_id; row < HEIGHT; row += THREADS) {
    let first = (row / (4 * DOWN) * DOWN + row % DOWN) * ACROSS;
    var of_row = vec2f();
    for (var i = 0u; i < u32(min(ACROSS, n - left)); i++) {
      of_row = max(of_row, unpack2x16float(staged[first + i][row / DOWN % 4]));
    }
    let of_factors = bitcast<vec2f>(vec2(atomicLoad(&left_peaks[row]), atomicLoad(&right_peak)));
    if (!suits_halves(vec4(of_factors, of_row))) { atomicStore(&doubt, 1); }
  }
  workgroupBarrier();
  if (thread == 0) { is_in_doubt = atomicLoad(&doubt); }
  if (workgroupUniformLoad(&is_in_doubt) != 0) {
    //#for i ${rows}
    //#for j ${columns}
    sum${i}_${j} = vec4f();
    //#end
    //#end
    for (var turn = 0; turn < 0x7fffffff; turn++) {
      let start = (turn >> 1) * SPAN;
      if (start >= depth) { break; }
      let part = turn & 1;
      workgroupBarrier();
      for (var at = thread_id; at < RIGHT; at += THREADS) {
        staged[at] = bitcast<vec4u>(exact_left(batch, min(top + i32(at / SPAN), m - 1),
            min(start + i32(at % SPAN), depth - 1), part));
      }
      for (var at = thread_id; at < 4 * SPAN * WIDTH; at += THREADS) {
        staged[RIGHT + at] = bitcast<vec4u>(exact_right(batch, min(left + i32(at % WIDTH), n - 1),
                                                        min(start + i32(at / (4 * WIDTH)), depth - 1),
                                                            4 * part + i32(at / WIDTH % 4)));
      }
      workgroupBarrier();
      for (var step = 0u; step < u32(4 * min(SPAN, depth - start)); step++) {
        let a_at = u32(y * SPAN) + step / 4;
        //#for j ${columns}
        let b${j} = bitcast<vec4f>(staged[RIGHT + step * WIDTH + u32(${j} * ACROSS + x)]);
        //#for i ${rows}
        sum${i}_${j} += bitcast<f32>(staged[a_at + ${i} * DOWN * SPAN][step % 4]) * b${j};
        //#end
        //#end
      }
    }
  }
