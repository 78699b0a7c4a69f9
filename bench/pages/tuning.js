// Times a workload from one profile before and after tuning, and beside it from another profile, untuned.
//
//     python3 bench/browse.py /bench/pages/tuning.js workload=clip-vit-b16 from=adreno beside=nvidia
//
// `ratio` is the tuned time over the other profile's. `budget` is in milliseconds. `timestamps=0` tunes by the page's
// clock. `detail=1` adds each size class with its candidates, and both sessions' GPU time by kind of kernel.
import { hideExperimentalFeatures, readCase } from "./common.js";
import { readWorkload, timeRuns } from "./measure.js";

const STEADY_MS = 400;

function hideTimestamps() {
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = function (descriptor = {}) {
    const requiredFeatures = [...(descriptor.requiredFeatures ?? [])].filter((name) => name !== "timestamp-query");
    return requestDevice.call(this, { ...descriptor, requiredFeatures });
  };
}

function describe({ name, kernels, before_ms, after_ms, candidates }) {
  const times = candidates.map(
    ({ schedule, ms, workgroups, outcome }) =>
      `${schedule} ${(1000 * ms).toFixed(1)}/${workgroups}${outcome === "no-faster" ? "" : ` ${outcome}`}`,
  );
  return `${kernels} x ${name}: ${before_ms.toFixed(3)} > ${after_ms.toFixed(3)} ms; us/workgroups: ${times.join(", ")}`;
}

/** As "gemm 12 nvidia": kinds, their counts, and the schedules that tuning chose. */
function countKernels(session) {
  const kinds = Object.groupBy(session.report().kernels, ({ kind, tuned }) =>
    `${kind} ${tuned?.schedule ?? ""}`.trim(),
  );
  return Object.entries(kinds).map(([name, { length }]) => `${length} ${name}`);
}

export default async function tuning(args, say) {
  const { runtime = "/kiln/ort.js", workload, from = "adreno", beside = "nvidia", budget, timestamps, detail } = args;
  hideExperimentalFeatures();
  if (timestamps === "0") hideTimestamps();
  const ort = await import(runtime);
  const { root, read, model, externalData } = await readWorkload(ort, workload);
  // Without `tune`, what one session finds reaches neither the other nor a later visit.
  const options = { executionProviders: ["webgpu"], preferredOutputLocation: "gpu-buffer", externalData, tune: false };
  const tuned = await ort.InferenceSession.create(model, { ...options, deviceProfile: from });
  const time = async (session) => {
    const inputs = { read, ...(await readCase(ort.Tensor, root)) };
    await timeRuns(ort, session, inputs, { steadyMs: 0 });
    // A plan for the sizes of the steady runs may be compiling in idle time.
    await new Promise((resolve) => setTimeout(resolve, inputs.spec.tokens ? 1500 : 0));
    return timeRuns(ort, session, { read, ...(await readCase(ort.Tensor, root)) }, { steadyMs: STEADY_MS });
  };
  const before = await time(tuned);
  // Before the other session exists, whose pipelines would spare it some compiling.
  const found = await tuned.tune(budget ? { budgetMs: Number(budget) } : {});
  const other = await ort.InferenceSession.create(model, { ...options, deviceProfile: beside });
  const [after, untuned] = [await time(tuned), await time(other)];

  if (detail) {
    const kernels = [`${from}, tuned: ${countKernels(tuned)}`, `${beside}: ${countKernels(other)}`];
    await say([...found.classes.map(describe), ...kernels].join("\n"));
  }
  return {
    before_ms: before.steady_ms,
    after_ms: after.steady_ms,
    beside_ms: untuned.steady_ms,
    ratio: after.steady_ms / untuned.steady_ms,
    errors_before: [before.error, before.later_error],
    errors_after: [after.error, after.later_error],
    tuning_ms: found.ms,
    compile_ms: found.compile_ms,
    gpu_ms: found.gpu_ms,
    classes: found.classes.length,
    classes_left: found.classes_left,
  };
}
