/// The first and last block of keys that any query of a workgroup can see, as keys. It borrows `results`, an array of `staged`.
  //#if ${is_limited}
  if (thread < HEIGHT) { results[thread] = ${staged}((visible_keys(batch, min(top + thread, m - 1)) / ${block}).xyxy); }
  workgroupBarrier();
  if (thread == 0) {
    var widest = vec4i(results[0]);
    for (var i = 1; i < HEIGHT; i++) {
      widest = vec4(min(widest.x, i32(results[i].x)), max(widest.yzw, vec3i(results[i].yzw)));
    }
    results[0] = ${staged}(widest);
  }
  let visible = vec2i(workgroupUniformLoad(&results[0]).xy) * ${block};
  //#else
  let visible = vec2i(0, keys - 1);
  //#end
