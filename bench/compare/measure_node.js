// Times one workload on onnxruntime-node's WebGPU provider as `kiln bench` does, for native.py.
//
//   node bench/compare/measure_node.js PACKAGE WORKLOAD_FOLDER RUNS OUTPUT_FILE
//
// Every run uploads all inputs and reads back all outputs, but for state. The first run's first output goes to the file.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";

import { ARRAYS, median } from "../pages/common.js";

const UNSTEADY_RUNS = 4;

// The provider's native code takes float16 only as a Uint16Array, which its Tensor would convert to this class.
delete globalThis.Float16Array;

const [ortPackage, folder, runs, outputFile] = process.argv.slice(2);
const ort = createRequire(import.meta.url)(resolve(ortPackage));
const spec = JSON.parse(readFileSync(join(folder, "case.json"), "utf8"));
const state = Object.entries(spec.tokens ? {} : spec.feedback);
const feeds = {};
for (const { name, type, dims, file } of spec.inputs) {
  feeds[name] = new ort.Tensor(type, new ARRAYS[type](new Uint8Array(readFileSync(join(folder, file))).buffer), dims);
}

let start = performance.now();
const session = await ort.InferenceSession.create(join(folder, "model.onnx"), {
  executionProviders: ["webgpu"],
  preferredOutputLocation: Object.fromEntries(state.map(([output]) => [output, "gpu-buffer"])),
  logSeverityLevel: 3,
});
const create_ms = performance.now() - start;

const times = [];
while (times.length < UNSTEADY_RUNS + Number(runs)) {
  start = performance.now();
  const outputs = await session.run(feeds);
  times.push(performance.now() - start);
  if (times.length === 1) writeFileSync(outputFile, outputs[spec.expected[0].name].data);
  for (const [output, input] of state) {
    feeds[input].dispose();
    feeds[input] = outputs[output];
  }
}
console.log(JSON.stringify({ cold_start_ms: create_ms + times[0], median_ms: median(times.slice(UNSTEADY_RUNS)) }));
