/// An inclusive scan. Each lane of a row takes one stretch of it, twice: for its total, then for the results.
/// The hooks are load(row, at), combine(a, b) and store(row, at, result).
const LANES = ${lanes};
var<workgroup> totals: array<${type}, ${threads}>;

${entry}  let lane = thread % LANES;
  let row = group * (${threads} / LANES) + thread / LANES;
  let stretch = (${length} + LANES - 1) / LANES;
  let start = lane * stretch;
  let end = select(0, min(start + stretch, ${length}), (row < ${rows}));
  var running: ${type} = ${identity};
  if (lane < LANES - 1) {
    for (var at = start; at < end; at++) { running = combine(running, load(row, at)); }
  }
  totals[thread] = running;
  workgroupBarrier();
  running = ${identity};
  for (var before = thread - lane; before < thread; before++) { running = combine(running, totals[before]); }
  for (var at = start; at < end; at++) {
    running = combine(running, load(row, at));
    store(row, at, running);
  }
}
