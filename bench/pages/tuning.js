// Times a workload from one profile before and after tuning, and beside it from another profile, untuned.
//
//     python3 bench/browse.py /bench/pages/tuning.js workload=clip-vit-b16 from=adreno beside=nvidia
//
// `ratio` is the tuned time over the other profile's. `budget` is in milliseconds. `timestamps=0` tunes by the page's
// clock. `detail=1` adds each size class with its candidates, and both sessions' GPU time by kind of kernel.
import { hideExperimentalFeatures, readCase } from "./common.js";
import { readWorkload, timeRuns } from "./measure.js";

const STEADY_MS = 1500;
const IDLE_MS = 1000;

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
  const create = (deviceProfile) => ort.InferenceSession.create(model, { ...options, deviceProfile });
  // The sessions take turns run by run, since the time of a short run drifts by a third within one page.
  let latest = Promise.resolve();
  const inTurn = (run) => (latest = latest.then(run));
  const time = async (sessions, steadyMs) => {
    const cases = await Promise.all(sessions.map(() => readCase(ort.Tensor, root)));
    return Promise.all(
      sessions.map((session, i) => timeRuns(ort, session, { read, ...cases[i] }, { steadyMs, inTurn })),
    );
  };
  // Meets all the sizes, and gives the plans for them time to compile.
  const warmUp = async (sessions) => {
    await time(sessions, isDynamic ? STEADY_MS : 0);
    if (isDynamic) await new Promise((resolve) => setTimeout(resolve, IDLE_MS));
  };

  const tuned = await create(from);
  const isDynamic = tuned.report().compilations === 0;
  await warmUp([tuned]);
  // Before the other sessions exist, whose pipelines would spare it some compiling.
  const found = await tuned.tune(budget ? { budgetMs: Number(budget) } : {});
  const [untuned, other] = [await create(from), await create(beside)];
  if (isDynamic) await warmUp([untuned, other]);
  const [before, after, theirs] = await time([untuned, tuned, other], STEADY_MS);

  if (detail) {
    const kernels = [`${from}, tuned: ${countKernels(tuned)}`, `${beside}: ${countKernels(other)}`];
    await say([...found.classes.map(describe), ...kernels].join("\n"));
  }
  return {
    before_ms: before.steady_ms,
    after_ms: after.steady_ms,
    beside_ms: theirs.steady_ms,
    ratio: after.steady_ms / theirs.steady_ms,
    errors_before: [before.error, before.later_error],
    errors_after: [after.error, after.later_error],
    tuning_ms: found.ms,
    compile_ms: found.compile_ms,
    gpu_ms: found.gpu_ms,
    classes: found.classes.length,
    classes_left: found.classes_left,
  };
}
