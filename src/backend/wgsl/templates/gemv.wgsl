/// A row times a matrix. Threads side by side take neighbouring columns, and slices share the sum. The hooks are:
///   find_statistics(thread_id)                   norms of the row, which the other hooks then use
///   multiply(batch, row, column, k)              a stretch of the sum, with the weights unpacked in registers
///   store(batch, row, column, result, is_real)   the epilogue
var<workgroup> sums: array<${vector}, ${across} * ${slices}>;

${entry}
  //#if ${has_statistics}
  find_statistics(thread_id);
  //#end
  var sum = ${vector}();
  for (var k = split * SLICES + slice; k < ${k}; k += splits * SLICES) {
    sum += multiply(batch, top, min(left + x, n - 1), k);
  }
  sums[thread] = sum;
  workgroupBarrier();
  const LEADERS = min(SLICES, 8);
  if (slice < LEADERS) {
    for (var i = 1; i < SLICES / LEADERS; i++) { sum += sums[thread + i * LEADERS * ACROSS]; }
    sums[thread] = sum;
  }
  workgroupBarrier();
  if (slice == 0 && left + x < n) {
    for (var i = 1; i < LEADERS; i++) { sum += sums[thread + i * ACROSS]; }
    store(batch, top, left + x, sum, true);
  }
}
