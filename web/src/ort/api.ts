// What onnxruntime-web exports. Tensor, env and the types are onnxruntime-common's, as they are there.
export type * from "onnxruntime-common";
export {
  Tensor,
  TRACE,
  TRACE_EVENT_BEGIN,
  TRACE_EVENT_END,
  TRACE_FUNC_BEGIN,
  TRACE_FUNC_END,
} from "onnxruntime-common";
export { listSupportedBackends, registerBackend } from "./backends.js";
export { env } from "./env.js";
export { LoraAdapter } from "./lora.js";
export { InferenceSession } from "./session.js";
