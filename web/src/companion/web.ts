// onnxruntime-web and all its entry points but /webgl. As there, only a session that names the GPU runs on it: a small
// model is quicker on the CPU.
import * as base from "../ort/api.js";
import { orElse, withProviders } from "./providers.js";

export * from "../ort/api.js";
export const InferenceSession = withProviders(base.InferenceSession, orElse(["wasm"]));
export default { ...base, InferenceSession };
