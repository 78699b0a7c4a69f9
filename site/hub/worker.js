// A worker that loads a model through transformers.js on Kiln, and then answers requests with it.
import { env } from "../transformers.js";

env.allowLocalModels = false;
// The browser's own message names no address.
env.fetch = (url, options) =>
  fetch(url, options).catch((error) => {
    throw new Error(`no answer from ${url}: ${error.message}`);
  });

const sendPart = (part) => postMessage({ part });

/**
 * `load(name, options)` gets options for transformers.js, and gives a function that answers a request. That gets a
 * second one, which sends a part of the answer ahead.
 */
export function serve(load) {
  let answer = async ({ name, dtype, hub, backend }) => {
    env.remoteHost = hub;
    answer = await load(name, {
      dtype,
      device: backend === "gpu" ? "webgpu" : "wasm",
      progress_callback: ({ status, files }) => status === "progress_total" && sendPart(files),
    });
  };
  onmessage = ({ data }) =>
    answer(data, sendPart).then(
      (result) => postMessage({ result }),
      (error) => postMessage({ error: error.message }),
    );
  postMessage({});
}
