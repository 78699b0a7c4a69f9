/// The loop of gemm.wgsl with Staging::Ahead. It counts by one, or Chromium would add a 64-bit counter to end it.
  // Each turn fetches one tile while it multiplies the one before.
  let last = depth - 1;
  let stride = splits * SPAN;
  for (var turn = 0; turn < 0x7fffffff; turn++) {
    let start = split * SPAN + turn * stride;
    //#for i ${left_turns}
    let left_at${i} = thread_id + ${i} * THREADS;
    let left_k${i} = start + i32(left_at${i} % SPAN);
    var next_left${i} = ${staged}();
    //#end
    //#for i ${right_turns}
    let right_at${i} = thread_id + ${i} * THREADS;
    let right_k${i} = start + i32(right_at${i} / (4 * WIDTH));
    var next_right${i} = ${staged}();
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
        let a_at = u32(y * SPAN + k);
        let b_at = u32(RIGHT + k * (4 * WIDTH) + x);
        //#for j ${columns}
        //#for q 4
        let b${j}_${q} = staged[b_at + (${q} * WIDTH + ${j} * ACROSS)];
        //#end
        //#end
        const word = 0u;
${multiply}
      //#end
      let is_last_turn = start >= depth;
${after_turn}    }
    if (start >= depth) { break; }
    workgroupBarrier();
    if (start + SPAN > depth) {
      //#for i ${left_turns}
      next_left${i} = select(next_left${i}, ${staged}(${left_flip}), left_k${i} > last);
      //#end
      //#for i ${right_turns}
      next_right${i} = select(next_right${i}, ${staged}(${right_flip}), right_k${i} > last);
      //#end
    }
    //#for i ${left_turns}
    if (left_at${i} < RIGHT) { staged[left_at${i}] = left_staged(next_left${i}, ${i}); }
    //#end
    //#for i ${right_turns}
    if (right_at${i} < 4 * SPAN * WIDTH) { staged[RIGHT + right_at${i}] = right_staged(next_right${i}); }
    //#end
${stage}    workgroupBarrier();
  }
