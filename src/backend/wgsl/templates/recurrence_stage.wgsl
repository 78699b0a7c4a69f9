/// What would be a kernel of its own. Threads side by side take neighbouring points, and slices share a sum. The hooks are:
///   multiplyN(step, row, at, k)     a stretch of the sum
///   hold, multiply_held             the same, leaving its weights in registers or taking them from there
///   storeN(step, row, at, result)   the epilogue, or without a sum all of the stage
    let turns${number} = ${turns};
    for (var turn = 0; turn < turns${number}; turn++) {
      let at = turn * ${across} + thread % ${across};
      //#if ${has_sum}
      let slice = thread / ${across};
      let k_turns = ${k_turns};
      var sum = vec4f();
      //#if ${holds}
      if (turn == 0 && slice < ${k}) {
        if (step == first) { _ = hold(step, group, min(at, ${points} - 1), slice); }
        sum = multiply_held(step, group, min(at, ${points} - 1), slice);
      }
      for (var i = i32(turn == 0); i < k_turns; i++) {
      //#else
      for (var i = 0; i < k_turns; i++) {
      //#end
        let k = i * ${slices} + slice;
        if (k < ${k}) { sum += multiply${number}(step, group, min(at, ${points} - 1), k); }
      }
      sums[thread] = sum;
      workgroupBarrier();
      if (slice == 0 && at < ${points}) {
        for (var i = 1; i < ${slices}; i++) { sum += sums[thread + i * ${across}]; }
        store${number}(step, group, at, sum);
      }
      workgroupBarrier();
      //#else
      if (at < ${points}) { store${number}(step, group, at); }
      //#end
    }
    storageBarrier();
