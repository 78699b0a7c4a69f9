// Times one workload on one runtime. Each has a worker of its own, so that a crash or a hang spoils no other.
import { ARRAYS } from "./bench/common.js";
import { timeRuns } from "./bench/measure.js";
import { download } from "./download.js";
import { make } from "./recipes.js";

async function openKiln() {
  const ort = await import("./kiln/ort.js");
  // Or it would compile the shaders of the workload before while this one is timed.
  await (await import("./kiln/index.js")).forgetShaders();
  return ort;
}

async function openOnnxRuntime(wasm) {
  const ort = await import("./onnxruntime-web/ort.webgpu.bundle.min.mjs");
  ort.env.wasm.wasmBinary = await wasm.arrayBuffer();
  ort.env.wasm.numThreads = 1;
  // As Kiln asks, so that both get the same of two GPUs.
  ort.env.webgpu.powerPreference = "high-performance";
  return ort;
}

async function makeWorkload(ort, folder) {
  const spec = await (await download(`${folder}/case.json`)).json();
  const read = async (file) =>
    file in spec.recipes ? make(spec.recipes[file]) : (await download(`${folder}/${file}`)).arrayBuffer();
  const feeds = {};
  for (const { name, type, dims, file } of spec.inputs)
    feeds[name] = new ort.Tensor(type, new ARRAYS[type](await read(file)), dims);
  const externalData = [{ path: "model.data", data: new Uint8Array(await read("model.data")) }];
  return { read, spec, feeds, externalData, model: new Uint8Array(await read("model.onnx")) };
}

/** With `wasm`, which is its module, the runtime is onnxruntime-web. */
async function measure({ folder, wasm, capture }) {
  const ort = await (wasm ? openOnnxRuntime(wasm) : openKiln());
  const { model, externalData, ...workload } = await makeWorkload(ort, folder);
  // `tune` is Kiln's own: these are the times of a first visit.
  const options = { executionProviders: ["webgpu"], preferredOutputLocation: "gpu-buffer", externalData, tune: false };
  const start = performance.now();
  const session = await ort.InferenceSession.create(model, { ...options, enableGraphCapture: !!capture });
  const create_ms = performance.now() - start;
  const result = await timeRuns(ort, session, workload, { capture });
  const { vendor, architecture, description } = (await ort.env.webgpu.device).adapterInfo;
  const adapter = [vendor, architecture, description].filter(Boolean).join(" ") || "unnamed adapter";
  return {
    ...result,
    create_ms,
    adapter,
    capture,
    version: ort.env.versions.web,
    profile: session.report?.().device_profile,
  };
}

onmessage = ({ data }) =>
  measure(data).then(postMessage, (error) => postMessage({ failure: `${error?.message ?? error}` }));
