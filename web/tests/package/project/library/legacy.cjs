const { env, InferenceSession } = require("onnxruntime-web/wasm");

module.exports = { env, InferenceSession };
