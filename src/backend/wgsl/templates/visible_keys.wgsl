/// The first and last block of 64 keys that any query of a workgroup can see, as keys. It borrows the vec4f array `results`.
  //#if ${is_limited}
  if (thread < HEIGHT) { results[thread] = vec4f(vec2f(visible_keys(batch, min(top + thread, m - 1)) / 64), 0, 0); }
  workgroupBarrier();
  if (thread == 0) {
    var widest = results[0];
    for (var i = 1; i < HEIGHT; i++) { widest = vec4f(min(widest.x, results[i].x), max(widest.yzw, results[i].yzw)); }
    results[0] = widest;
  }
  let visible = vec2i(workgroupUniformLoad(&results[0]).xy) * 64;
  //#else
  let visible = vec2i(0, keys - 1);
  //#end
