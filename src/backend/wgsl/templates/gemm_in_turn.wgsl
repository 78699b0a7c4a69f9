/// The loop of gemm.wgsl with Staging::InTurn.
  for (var start = split * SPAN; start < depth; start += splits * SPAN) {
    workgroupBarrier();
    //#for i ${left_turns}
    let left_at${i} = thread_id + ${i} * THREADS;
    if (left_at${i} < RIGHT) {
      staged[left_at${i}] = load_left(batch, min(top + i32(left_at${i} / SPAN), m - 1),
                                      min(start + i32(left_at${i} % SPAN), depth - 1));
    }
    //#end
    //#for i ${right_turns}
    let right_at${i} = thread_id + ${i} * THREADS;
    if (right_at${i} < 4 * SPAN * WIDTH) {
      staged[RIGHT + right_at${i}] = load_right(batch, min(left + i32(right_at${i} % WIDTH), n - 1),
                                                min(start + i32(right_at${i} / (4 * WIDTH)), depth - 1),
                                                i32(right_at${i} / WIDTH % 4));
    }
    //#end
    workgroupBarrier();
    // A driver that knew the count would unroll this loop, and hold the factors of all its steps at once.
    for (var k = slice; k < min(SPAN, depth - start); k += SLICES) {
${multiply}
    }
  }
