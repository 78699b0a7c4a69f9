// onnxruntime-web/webgl, whose sessions run on the GPU by default.
import { orElse, withProviders } from "./providers.js";
import * as base from "./web.js";

export * from "./web.js";
export const InferenceSession = withProviders(base.InferenceSession, orElse(["webgpu", "wasm"]));
export default { ...base.default, InferenceSession };
