// onnxruntime-node, and onnxruntime-web in Node. onnxruntime-common is the program's own copy here, as it is for them.
import { type InferenceSession as Ort, registerBackend } from "onnxruntime-common";

import { messageOf } from "../base/errors.js";
import { describeAdapter } from "../gpu/adapter.js";
import * as base from "../ort/api.js";
import { type Providers, withProviders } from "./providers.js";

/** WebGPU stands in for these. */
const ACCELERATORS = ["cuda", "tensorrt", "dml", "coreml", "qnn"];
/** Below that of a real onnxruntime-node, which a program may have kept. */
const PRIORITY = 50;

const nameOf = (provider: Ort.ExecutionProviderConfig) => (typeof provider === "string" ? provider : provider.name);
let hasWarned = false;

/** Empty if there is one. */
async function whyNoGpu(): Promise<string> {
  try {
    const { name, software } = describeAdapter(await base.env.webgpu.device);
    return software ? `the only adapter, ${name}, is a software one, which is slower` : "";
  } catch (error) {
    return messageOf(error);
  }
}

async function choose(named: Providers): Promise<Providers> {
  const accelerator = named.map(nameOf).find((name) => ACCELERATORS.includes(name));
  if (!accelerator) return named;
  const problem = await whyNoGpu();
  if (!problem) return [...named.filter((provider) => nameOf(provider) === "webgpu"), "webgpu", "cpu"];
  if (!hasWarned) console.warn(`Kiln runs on the CPU in place of "${accelerator}": ${problem}`);
  hasWarned = true;
  return ["cpu"];
}

export * from "../ort/api.js";
export const InferenceSession = withProviders(base.InferenceSession, choose);
export default { ...base, InferenceSession };

Object.assign(base.env.versions, { node: base.env.versions.common });

// Libraries for both runtimes take InferenceSession from onnxruntime-common, and import this only to register it there.
const backend: Parameters<typeof registerBackend>[1] = {
  init: () => Promise.resolve(),
  async createInferenceSessionHandler(model, options) {
    const session = await InferenceSession.create(model, options);
    return {
      inputNames: session.inputNames,
      outputNames: session.outputNames,
      inputMetadata: session.inputMetadata,
      outputMetadata: session.outputMetadata,
      run: (feeds, fetches, runOptions) => session.run(feeds, fetches, runOptions),
      dispose: () => session.release(),
      startProfiling: () => session.startProfiling(),
      endProfiling: () => session.endProfiling(),
    };
  },
};
try {
  for (const name of ["cpu", "wasm", "webgpu", ...ACCELERATORS]) registerBackend(name, backend, PRIORITY);
} catch {
  // The package is installed under both names, and its other copy came first.
}
