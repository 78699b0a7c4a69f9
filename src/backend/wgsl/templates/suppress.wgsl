/// Greedy selection, a workgroup to a row, in as many rounds as it keeps candidates. Each thread owns the flags of
/// every THREADS-th candidate. The hooks are is_candidate(row, at), conflicts(row, at, earlier), is_alive(row, at),
/// limit() and store(row, at, result).
const THREADS = ${threads};
var<workgroup> first_alive: atomic<i32>;
var<workgroup> chosen: i32;

${entry}  if (group >= ${rows}) { return; }
  let length = ${length};
  var last = -1;
  for (var kept = 0; last < length; kept++) {
    if (thread == 0) { atomicStore(&first_alive, length); }
    workgroupBarrier();
    for (var at = thread; at < length; at += THREADS) {
      if (at <= last) { continue; }
      var alive = kept < limit();
      if (last < 0) {
        alive = alive && is_candidate(group, at);
      } else {
        alive = alive && is_alive(group, at) && !conflicts(group, at, last);
      }
      store(group, at, alive);
      if (alive) { atomicMin(&first_alive, at); }
    }
    workgroupBarrier();
    if (thread == 0) { chosen = atomicLoad(&first_alive); }
    last = workgroupUniformLoad(&chosen);
  }
}
