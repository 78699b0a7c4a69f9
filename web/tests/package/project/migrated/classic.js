// Runs in a page, and then in a classic worker.
/* global ort, importScripts */
async function double() {
  ort.env.wasm.numThreads = 2;
  const session = await ort.InferenceSession.create("/double.onnx");
  const { y } = await session.run({ x: new ort.Tensor("float32", [1, 2]) });
  return `${y.data} with ${session.report().threads} threads`;
}

if (globalThis.document) {
  new Worker("classic.js").onmessage = async ({ data }) =>
    (document.title = `${await double().catch(String)}; ${data}`);
} else {
  importScripts("/node_modules/onnxruntime-web/dist/ort.min.js");
  double().catch(String).then(postMessage);
}
