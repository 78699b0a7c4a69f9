/// How the tiled templates begin: which tile a workgroup has, and where in it a thread is. Columns count vectors.
  const DOWN = ${down};
  const ACROSS = ${across};
  const SLICES = ${slices};
  const THREADS = DOWN * ACROSS * SLICES;
  const HEIGHT = ${rows} * DOWN;
  const WIDTH = ${columns} * ACROSS;
  if (group >= ${workgroups}) { return; }
  let m = ${m};
  let n = ${n};
  let splits = ${splits};
  //#if ${is_bottom_first}
  let batch = i32(u32(group) % u32(splits * ${batches}));
  let tile = u32(${tiles} - 1) - u32(group) / u32(splits * ${batches});
  //#else
  let batch = i32(u32(group) / u32(${tiles}));
  let tile = u32(group - batch * ${tiles});
  //#end
  let top = i32(tile / u32(${tiles_across})) * HEIGHT;
  let left = i32(tile % u32(${tiles_across})) * WIDTH;
  let split = i32(u32(batch) / u32(${batches}));
  //#if ${is_in_squares}
  /// Four neighbours form a square, so that two and two read the same staged vector of either factor in one access.
  let x = i32(thread_id / 2 % ACROSS);
  let y = i32(thread_id / (2 * ACROSS) % (DOWN / 2) * 2 + thread_id % 2);
  //#else
  let x = i32(thread_id % ACROSS);
  let y = i32(thread_id / ACROSS % DOWN);
  //#end
  let slice = i32(thread_id / (ACROSS * DOWN));
