// What onnxruntime-web exports. Tensor, env and the types are onnxruntime-common's, as they are there.
import type * as Ort from "onnxruntime-common";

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
export { InferenceSession } from "./session.js";

export type LoraAdapter = Ort.LoraAdapter;
export const LoraAdapter: Ort.LoraAdapterFactory = {
  create: () => Promise.reject(new Error("Kiln has no LoRA adapters")),
};
