/// A row times a matrix. Threads side by side take neighbouring columns, and slices share the sum. The hooks are:
///   find_statistics(thread_id, subgroup_size)    norms of the row, which the other hooks then use
///   multiply(batch, row, column, k)              a stretch of the sum, with the weights unpacked in registers
///   store(batch, row, column, result, is_real)   the epilogue
${entry}
  //#if ${sums_with_statistics}
  find_statistics(thread_id, subgroup_size);
  //#end
  var sum = ${vector}();
  for (var k = split * SLICES + slice; k < ${k}; k += splits * SLICES) {
    sum += multiply(batch, top, min(left + x, n - 1), k);
  }
  //#if ${stores_with_statistics}
  find_statistics(thread_id, subgroup_size);
  //#end
  sum = sum_of_slices(sum, thread_id, subgroup_size);
  if (slice == 0 && left + x < n) { store(batch, top, left + x, sum, true); }
}
