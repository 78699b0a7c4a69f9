/// A Sort or a Suppress, a workgroup to a row. The row streams through SLOTS places in workgroup memory, which admit
/// only keys that can still be among the least, and are sorted whenever half of them are taken. So either at most half
/// as many are wanted, or the row fits them.
/// A Suppress makes such a pass for each batch of candidates, and in the next strikes out what conflicts with those
/// that it has kept. It notes that after its results, where each thread owns the flags of its own positions.
/// The hooks are load(row, at), less(a, b) and store(row, place, result), and for a Suppress is_candidate(row, at),
/// conflicts(row, at, earlier) and is_flagged(row, place).
const THREADS = ${threads};
const SLOTS = ${slots};
const HALF = SLOTS / 2;
var<workgroup> keys: array<${type}, SLOTS>;
var<workgroup> positions: array<i32, SLOTS>;
var<workgroup> taken: atomic<i32>;
var<workgroup> agreed: i32;
//#if ${suppresses}
var<workgroup> chosen: array<i32, HALF>;
var<workgroup> masks: array<atomic<u32>, 32>;
//#end

fn precedes(a: ${type}, a_at: i32, b: ${type}, b_at: i32) -> bool {
  return less(a, b) || (!less(b, a) && a_at < b_at);
}

/// A bitonic network in which each exchange puts the lesser first, so that it needs no padding.
fn sort_slots(thread: i32, count: i32) {
  for (var run = 1; run < count; run *= 2) {
    for (var gap = run; gap > 0; gap /= 2) {
      for (var pair = thread; pair < min(count, HALF); pair += THREADS) {
        let a = pair + (pair & -gap);
        let b = a ^ select(gap, 2 * gap - 1, gap == run);
        if (b >= count) { continue; }
        let key = keys[a];
        let at = positions[a];
        if (precedes(keys[b], positions[b], key, at)) {
          keys[a] = keys[b];
          positions[a] = positions[b];
          keys[b] = key;
          positions[b] = at;
        }
      }
      workgroupBarrier();
    }
  }
}

${entry}  if (group >= ${rows}) { return; }
  let length = ${length};
  let limit = ${limit};
  //#if ${suppresses}
  let wanted = HALF;
  var kept = 0;
  var fresh = 0;
  var last_key: ${type};
  var last_at = 0;
  if (thread < 32) { atomicStore(&masks[thread], 0u); }
  for (var batch = 0; kept < limit; batch++) {
  //#else
  let wanted = limit;
  if (wanted > 0) {
  //#end
    var count = 0;
    var has_cutoff = false;
    var cutoff: ${type};
    for (var start = 0; start < length; start += HALF) {
      if (thread == 0) { atomicStore(&taken, count); }
      workgroupBarrier();
      for (var at = start + thread; at < min(start + HALF, length); at += THREADS) {
        let key = load(group, at);
        //#if ${suppresses}
        if (!is_candidate(group, at)) { continue; }
        if (batch > 0) {
          let flag = 1 + limit + at;
          if (!precedes(last_key, last_at, key, at) || (batch > 1 && is_flagged(group, flag))) { continue; }
          var is_struck = false;
          for (var other = 0; other < fresh && !is_struck; other++) { is_struck = conflicts(group, at, chosen[other]); }
          store(group, flag, i32(is_struck));
          if (is_struck) { continue; }
        }
        //#end
        if (has_cutoff && !less(key, cutoff)) { continue; }
        let slot = atomicAdd(&taken, 1);
        keys[slot] = key;
        positions[slot] = at;
      }
      workgroupBarrier();
      if (thread == 0) { agreed = atomicLoad(&taken); }
      count = workgroupUniformLoad(&agreed);
      if (count > HALF || start + HALF >= length) {
        sort_slots(thread, count);
        count = min(count, wanted);
        has_cutoff = true;
        cutoff = keys[wanted - 1];
      }
    }
  //#if ${suppresses}
    /// Candidates are settled 32 at a time. Each has a bit for the earlier ones of those that it conflicts with, and its
    /// own bit for any that was kept before them.
    fresh = 0;
    for (var first = 0; first < count && kept + fresh < limit; first += 32) {
      let own = thread % 32;
      for (var other = thread / 32; other < fresh + own && first + own < count; other += THREADS / 32) {
        var earlier = positions[first + max(other - fresh, 0)];
        if (other < fresh) { earlier = chosen[other]; }
        if (conflicts(group, positions[first + own], earlier)) {
          atomicOr(&masks[own], 1u << u32(select(other - fresh, own, other < fresh)));
        }
      }
      workgroupBarrier();
      if (thread == 0) {
        var keeps = 0u;
        var total = fresh;
        for (var i = 0; i < min(32, count - first) && kept + total < limit; i++) {
          let bit = 1u << u32(i);
          if ((atomicExchange(&masks[i], 0u) & (keeps | bit)) != 0) { continue; }
          keeps |= bit;
          chosen[total] = positions[first + i];
          total++;
        }
        agreed = total;
      }
      fresh = workgroupUniformLoad(&agreed);
    }
    for (var place = thread; place < fresh; place += THREADS) { store(group, 1 + kept + place, chosen[place]); }
    kept += fresh;
    if (count < HALF) { break; }
    last_key = keys[HALF - 1];
    last_at = positions[HALF - 1];
  }
  if (thread == 0) { store(group, 0, kept); }
  //#else
    for (var place = thread; place < count; place += THREADS) { store(group, place, positions[place]); }
  }
  //#end
}
