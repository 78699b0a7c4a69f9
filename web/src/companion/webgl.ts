// onnxruntime-web/webgl, whose sessions run on the GPU by default.
import { withProviders } from "./providers.js";
import * as base from "./web.js";

export * from "./web.js";
export const InferenceSession = withProviders(base.InferenceSession, (named) => (named.length > 0 ? named : ["webgl"]));
export default { ...base.default, InferenceSession };
