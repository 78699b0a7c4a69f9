import { double } from "library";

/** Runs the library here and in a worker, and puts both results in the title. */
export function show() {
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  const inWorker = new Promise((resolve) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = ({ message }) => resolve(`the worker failed: ${message}`);
  });
  Promise.all([double("/double.onnx").catch(String), inWorker]).then(
    (results) => (document.title = results.join("; ")),
  );
}
