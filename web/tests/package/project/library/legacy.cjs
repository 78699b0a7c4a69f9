const { env } = require("onnxruntime-web/dist/ort-web.min.js");
const { InferenceSession } = require("onnxruntime-web/wasm");

module.exports = { env, InferenceSession };
