// The API of onnxruntime-web, over Kiln's own. Tensor and env are onnxruntime-common's, as they are there.
import { type InferenceSessionFactory, Tensor } from "onnxruntime-common";

import { env } from "./ort/env.js";
import { InferenceSession } from "./ort/session.js";

export type { Env, OnnxValue, OnnxValueDataLocation, TensorConstructor, TypedTensor } from "onnxruntime-common";
export { env, InferenceSession, Tensor };
export default { env, InferenceSession: InferenceSession satisfies InferenceSessionFactory, Tensor };
