/// Steps of a loop, with a workgroup for each sequence. Each stage is recurrence_stage.wgsl.
var<workgroup> sums: array<vec4f, ${threads}>;

${entry}
  if (group >= ${rows}) { return; }
  let first = ${first};
  let end = ${end};
  for (var step = first; step < end; step++) {
${stages}
  }
}
