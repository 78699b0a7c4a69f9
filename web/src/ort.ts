/**
 * The API of onnxruntime-web, over Kiln's own. It also exports onnxruntime-common's `Tensor`, `env` and types.
 * @module kiln-onnx/ort
 */
export * from "./ort/api.js";
/** @hidden */
export * as default from "./ort/api.js";
