// The API of onnxruntime-web, over Kiln's own.
export * from "./ort/api.js";
export * as default from "./ort/api.js";
