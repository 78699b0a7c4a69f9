// Where the time of a steady run of measure.js goes: each dispatch on the GPU, and each phase on the CPU.
//
//   python3 bench/browse.py /bench/kernels/kernel_times.js workload=face-detector [top=20] [wgsl=INDEX] [runtime=URL]
//
// The workload runs twice: as it is for the phases and the stages of the cold start, then with a timed pass for each dispatch.

import { hideExperimentalFeatures, holdsResult, median } from "../pages/common.js";
import measure from "../pages/measure.js";

const MOST_DISPATCHES = 2048;

/** Replaces a method by `wrapper`, which gets the original bound to its object and arguments. */
function wrap(object, name, wrapper) {
  const original = object[name];
  object[name] = function (...args) {
    return wrapper.call(this, (...other) => original.apply(this, other.length > 0 ? other : args), ...args);
  };
  return () => (object[name] = original);
}

/** Calls `before` at the start of each run of the sessions that `ort` creates from now on. */
function watchRuns(ort, before) {
  return wrap(ort.InferenceSession, "create", async (create) => {
    const session = await create();
    wrap(session, "run", (run) => (before(session), run()));
    return session;
  });
}

/** Fills `moments` with when each stage of loading and of the first run ended, from the call that creates the session. */
function watchColdStart(ort, moments) {
  let start;
  const mark = (name) => (moments[name] = performance.now() - start);
  return [
    wrap(ort.InferenceSession, "create", (create) => ((start = performance.now()), create())),
    wrap(GPUDevice.prototype, "createComputePipelineAsync", (create) => {
      if (start === undefined || "cold_read_at_ms" in moments) return create();
      moments.cold_first_pipeline_at_ms ??= performance.now() - start;
      moments.cold_pipelines = (moments.cold_pipelines ?? 0) + 1;
      mark("cold_last_pipeline_at_ms");
      return create().finally(() => mark("cold_compiled_at_ms"));
    }),
    wrap(GPUBuffer.prototype, "unmap", function (unmap) {
      unmap();
      if ("cold_read_at_ms" in moments) return;
      if (holdsResult(this)) mark("cold_read_at_ms");
      if (this.usage & GPUBufferUsage.MAP_WRITE) mark("cold_uploaded_at_ms");
    }),
  ];
}

/** The moments of each run at which WebGPU is called, as times between them. */
async function cpuPhases(ort, args) {
  const runs = [];
  const mark = (name) => runs.length > 0 && (runs.at(-1)[name] = performance.now());
  const count = (name) => runs.length > 0 && runs.at(-1)[name]++;
  const cold = {};
  const undo = [
    ...watchColdStart(ort, cold),
    watchRuns(ort, () => runs.push({ start: performance.now(), submits: 0, nudges: 0, buffers: 0, groups: 0 })),
    wrap(GPUDevice.prototype, "createBuffer", (call) => (count("buffers"), call())),
    wrap(GPUDevice.prototype, "createBindGroup", (call) => (count("groups"), call())),
    wrap(GPUCommandEncoder.prototype, "beginComputePass", (call) => (runs.at(-1)?.pass || mark("pass"), call())),
    wrap(GPUQueue.prototype, "submit", (call, buffers) => {
      call();
      count(buffers.length > 0 ? "submits" : "nudges");
      if (buffers.length > 0) mark("submitted");
    }),
    wrap(GPUBuffer.prototype, "getMappedRange", function (call) {
      if (holdsResult(this)) mark("mapped");
      return call();
    }),
    wrap(GPUBuffer.prototype, "unmap", function (call) {
      call();
      if (holdsResult(this)) mark("copied");
    }),
  ];
  const result = await measure(args);
  for (const restore of undo.toReversed()) restore();
  const steady = (figure) => median(runs.slice(4).map(figure));
  return {
    ...result,
    ...cold,
    upload_ms: steady((run) => run.pass - run.start),
    encode_ms: steady((run) => run.submitted - run.pass),
    wait_ms: steady((run) => run.mapped - run.submitted),
    copy_out_ms: steady((run) => run.copied - run.mapped),
    submits: steady((run) => run.submits),
    nudges: steady((run) => run.nudges),
    new_buffers: steady((run) => run.buffers),
    new_groups: steady((run) => run.groups),
  };
}

/** Stands in for a compute pass, and opens a timed one for each dispatch. */
function timedPass(begin, run) {
  const state = { groups: [] };
  return {
    setPipeline: (pipeline) => (state.pipeline = pipeline),
    setBindGroup: (index, ...group) => (state.groups[index] = group),
    dispatchWorkgroups(...grid) {
      const at = 2 * run.grids.length;
      const timestampWrites = { querySet: run.querySet, beginningOfPassWriteIndex: at, endOfPassWriteIndex: at + 1 };
      const isKernel = state.pipeline.label !== "count submits";
      const pass = begin(isKernel && run.grids.push(grid) <= MOST_DISPATCHES ? { timestampWrites } : {});
      pass.setPipeline(state.pipeline);
      state.groups.forEach((group, index) => pass.setBindGroup(index, ...group));
      pass.dispatchWorkgroups(...grid);
      pass.end();
    },
    end() {},
  };
}

async function readMicroseconds(device, { querySet, grids }) {
  const [count, { QUERY_RESOLVE, COPY_SRC, COPY_DST, MAP_READ }] = [
    Math.min(grids.length, MOST_DISPATCHES),
    GPUBufferUsage,
  ];
  const resolved = device.createBuffer({ size: 16 * count, usage: QUERY_RESOLVE | COPY_SRC });
  const staging = device.createBuffer({ size: 16 * count, usage: MAP_READ | COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.resolveQuerySet(querySet, 0, 2 * count, resolved, 0);
  encoder.copyBufferToBuffer(resolved, 0, staging, 0, 16 * count);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  const stamps = new BigInt64Array(staging.getMappedRange());
  return Array.from({ length: count }, (_, i) => Number(stamps[2 * i + 1] - stamps[2 * i]) / 1000);
}

/** The median GPU time of each dispatch over the last runs, with its kernel in Kiln's report. */
async function gpuTimes(ort, args) {
  const device = await ort.env.webgpu.device;
  if (!device.features.has("timestamp-query")) throw new Error("the device has no timestamp queries");
  const runs = [];
  let session;
  watchRuns(ort, (running) => {
    session = running;
    const querySet =
      runs.length < 7
        ? device.createQuerySet({ type: "timestamp", count: 2 * MOST_DISPATCHES })
        : runs.shift().querySet;
    runs.push({ querySet, grids: [] });
  });
  wrap(GPUCommandEncoder.prototype, "beginComputePass", (begin) =>
    runs.length > 0 ? timedPass(begin, runs.at(-1)) : begin(),
  );
  await measure(args);
  const { grids } = runs.at(-1);
  const alike = runs.filter((run) => run.grids.length === grids.length);
  const times = await Promise.all(alike.map((run) => readMicroseconds(device, run)));
  const kernels = session.report?.({ sources: true }).kernels ?? [];
  return times[0].map((_, index) => ({
    index,
    us: median(times.map((run) => run[index])),
    grid: grids[index].join("x"),
    kind: "kernel",
    nodes: [],
    ...(kernels.length === grids.length ? kernels[index] : {}),
  }));
}

export default async function kernelTimes({ runtime = "/kiln/ort.js", top, wgsl, ...rest }, print) {
  if (!rest.experimental) hideExperimentalFeatures();
  const ort = await import(runtime);
  const args = { runtime, ...rest };
  await ort.env.webgpu.device;
  const phases = await cpuPhases(ort, args);
  const dispatches = await gpuTimes(ort, args);
  const sum = (list) => list.reduce((total, { us }) => total + us, 0);
  const shown = top ? dispatches.toSorted((a, b) => b.us - a.us).slice(0, Number(top)) : dispatches;
  const lines = shown.map(({ index, us, grid, kind, pipeline = "", nodes }) => {
    const cells = [String(index).padStart(4), `${us.toFixed(1).padStart(9)} us`, grid.padEnd(11), kind.padEnd(12)];
    return [...cells, `p${pipeline}`.padEnd(4), nodes.join(", ").slice(0, 110)].join("  ");
  });
  for (const [kind, list] of Map.groupBy(dispatches, ({ kind }) => kind)) {
    lines.push(`${String(list.length).padStart(4)}  ${sum(list).toFixed(1).padStart(9)} us  in all: ${kind}`);
  }
  if (wgsl) lines.push(dispatches[Number(wgsl)].wgsl);
  await print(lines.join("\n"));
  return { ...phases, dispatches: dispatches.length, gpu_ms: sum(dispatches) / 1000 };
}
