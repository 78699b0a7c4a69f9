/// The loop of gemm.wgsl with Staging::InTurn.
  for (var start = split * SPAN; start < depth; start += splits * SPAN) {
    workgroupBarrier();
    //#for i ${left_turns}
    let left_at${i} = thread_id + ${i} * THREADS;
    let left_k${i} = start + i32(left_at${i} % SPAN);
    if (left_at${i} < RIGHT && left_k${i} < depth) {
      staged[left_at${i}] = left_staged(load_left(batch, min(top + i32(left_at${i} / SPAN), m - 1), left_k${i}), ${i});
    }
    //#end
    //#for i ${right_turns}
    let right_at${i} = thread_id + ${i} * THREADS;
    let right_k${i} = start + i32(right_at${i} / (4 * WIDTH));
    if (right_at${i} < 4 * SPAN * WIDTH && right_k${i} < depth) {
      staged[RIGHT + right_at${i}] = right_staged(load_right(batch, min(left + i32(right_at${i} % WIDTH), n - 1),
                                                             right_k${i}, i32(right_at${i} / WIDTH % 4)));
    }
    //#end
${stage}    workgroupBarrier();
    // A driver that knew the count would unroll this loop, and hold the factors of all its steps at once.
    const PARTS = 4 / ${words};
    let steps = (min(SPAN, depth - start) + (SLICES - 1 - slice)) / SLICES * PARTS;
    for (var step = 0; step < steps; step++) {
        let k = i32(u32(step) / PARTS) * SLICES + slice;
        let word = u32(step) % PARTS * ${words};
        let a_at = u32(y * SPAN + k);
        let b_at = u32(RIGHT + k * (4 * WIDTH) + x) + word * WIDTH;
        //#for j ${columns}
        //#for q ${words}
        let b${j}_${q} = staged[b_at + (${q} * WIDTH + ${j} * ACROSS)];
        //#end
        //#end
${multiply}    }
    let is_last_turn = start + splits * SPAN >= depth;
${after_turn}  }
