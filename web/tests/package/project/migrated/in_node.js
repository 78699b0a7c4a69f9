// It ends by itself, with its sessions, their threads and the GPU's device still open.
import { createRequire } from "node:module";

import { last, ort } from "library/node";
import * as imported from "onnxruntime-node";
import * as web from "onnxruntime-web";

const common = createRequire(import.meta.url)("onnxruntime-common");
const warnings = [];
console.warn = (warning) => warnings.push(warning);
ort.env.wasm.numThreads = 2;
const on = (...executionProviders) => ({ executionProviders });

const results = {
  isShared: imported.InferenceSession === ort.InferenceSession && ort.Tensor === common.Tensor,
  cpu: await last("external.onnx", on("cpu")),
  web: await last("double.onnx", on("wasm"), web),
  common: await last("double.onnx", on("cpu"), common),
  accelerated: [await last("double.onnx", on("cuda", "cpu")), await last("double.onnx", on({ name: "dml" }))],
  gpu: await last("double.onnx", on("webgpu")).catch(({ message }) => message),
  warnings,
};
console.log(JSON.stringify(results));
