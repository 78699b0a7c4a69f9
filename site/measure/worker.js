// Times one workload on one runtime. Each has a worker of its own, so that a crash or a hang spoils no other.
import { ARRAYS } from "../bench/common.js";
import { timeRuns } from "../bench/measure.js";
import { download } from "../download.js";
import { make } from "../recipes.js";
import { servePage } from "../serve_page.js";

async function openKiln() {
  const ort = await import("../kiln/ort.js");
  // Or it would compile the shaders of the workload before while this one is timed.
  await (await import("../kiln/index.js")).forgetShaders();
  return ort;
}

async function openOnnxRuntime({ script, wasm }) {
  const ort = await import(`../onnxruntime-web/${script}`);
  ort.env.wasm.wasmBinary = await wasm.arrayBuffer();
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

async function adapterOf(ort) {
  const { vendor, architecture, description } = (await ort.env.webgpu.device).adapterInfo;
  return [vendor, architecture, description].filter(Boolean).join(" ") || "unnamed adapter";
}

/** With a `build` of it, the runtime is onnxruntime-web. */
async function measure({ folder, isOnGpu, build, capture = false }) {
  const ort = await (build ? openOnnxRuntime(build) : openKiln());
  ort.env.wasm.numThreads = 1;
  const { model, externalData, ...workload } = await makeWorkload(ort, folder);
  // `tune` is Kiln's own: these are the times of a first visit.
  const options = isOnGpu
    ? {
        executionProviders: ["webgpu"],
        preferredOutputLocation: "gpu-buffer",
        enableGraphCapture: capture,
        tune: false,
      }
    : { executionProviders: ["wasm"] };
  const start = performance.now();
  const session = await ort.InferenceSession.create(model, { ...options, externalData });
  const create_ms = performance.now() - start;
  return {
    ...(await timeRuns(ort, session, workload, isOnGpu ? { capture } : { threads: 1 })),
    create_ms,
    adapter: isOnGpu ? await adapterOf(ort) : "one thread of the CPU",
    capture,
    version: ort.env.versions.web,
    profile: session.report?.().device_profile,
  };
}

servePage(measure);
