// onnxruntime-node, and onnxruntime-web in Node. onnxruntime-common is the program's own copy here, as it is for them.
import { type InferenceSession as Ort, registerBackend } from "onnxruntime-common";

import { messageOf } from "../base/errors.js";
import { describeAdapter } from "../gpu/adapter.js";
import * as base from "../ort/api.js";
import { ACCELERATORS } from "../ort/options.js";
import { type Providers, withProviders } from "./providers.js";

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

/** onnxruntime-node fails without the accelerator that is named. Kiln goes on, but says once what it lacks. */
async function warnWithoutGpu(named: Providers): Promise<Providers> {
  const names = named.map(nameOf);
  const accelerator = names.find((name) => ACCELERATORS.includes(name));
  const problem = accelerator && !names.includes("webgpu") && (await whyNoGpu());
  if (problem && !hasWarned) {
    hasWarned = true;
    console.warn(`Kiln runs on the CPU in place of "${accelerator}": ${problem}`);
  }
  return named;
}

export * from "../ort/api.js";
export const InferenceSession = withProviders(base.InferenceSession, warnWithoutGpu);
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
      get outputMetadata() {
        return session.outputMetadata;
      },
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
