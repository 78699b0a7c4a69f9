// onnxruntime-web and all its entry points but /webgl. As there, only a session that names the GPU runs on it: a small
// model is quicker on the CPU.
import * as base from "../ort/api.js";
import { asksForRegistered } from "../ort/backends.js";
import { withProviders } from "./providers.js";

export * from "../ort/api.js";
export const InferenceSession = withProviders(base.InferenceSession, (named) =>
  named.length > 0 || asksForRegistered({}) ? named : ["wasm"],
);
export default { ...base, InferenceSession };
