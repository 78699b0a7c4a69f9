// The cold start of one or more workloads, all loaded at once, on a first visit and again after reloading the page.
//   python3 bench/browse.py /bench/pages/visits.js workloads=face-detector,detr-r50 [runtime=URL] [deviceProfile=NAME]
// It counts from creating the sessions to the last first output, and the runtime's import, but no download of a model.
// On the second visit Kiln compiles the first one's shaders during those downloads, so their length matters.
import { hideExperimentalFeatures } from "./common.js";
import { readWorkload } from "./measure.js";

export default async function visits({ runtime = "/kiln/ort.js", workloads, deviceProfile }) {
  hideExperimentalFeatures();
  const importStart = performance.now();
  const ort = await import(runtime);
  const import_ms = performance.now() - importStart;
  const loaded = await Promise.all(workloads.split(",").map((name) => readWorkload(ort, name)));

  const start = performance.now();
  const firstRun = async ({ model, feeds, externalData }) =>
    (await ort.InferenceSession.create(model, { executionProviders: ["webgpu"], externalData, deviceProfile })).run(
      feeds,
    );
  // onnxruntime-web refuses to create or run two sessions at a time.
  if (runtime.startsWith("/kiln/")) await Promise.all(loaded.map(firstRun));
  else for (const workload of loaded) await firstRun(workload);
  const ms = import_ms + performance.now() - start;

  if (sessionStorage.first) return { first_visit_ms: Number(sessionStorage.first), second_visit_ms: ms };
  sessionStorage.first = ms;
  location.reload();
  return new Promise(() => undefined);
}
