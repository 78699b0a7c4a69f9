// A worker that loads a model through transformers.js on Kiln, and then answers requests with it.
import { servePage } from "../serve_page.js";
import { env } from "../transformers.js";

env.allowLocalModels = false;
// The browser's own message names no address.
env.fetch = (url, options) =>
  fetch(url, options).catch((error) => {
    throw new Error(`no answer from ${url}: ${error.message}`);
  });

/**
 * `load(name, options)` gets options for transformers.js, and gives a function that answers a request. That gets a
 * second one, which sends a part of the answer ahead.
 */
export function serve(load) {
  let answer = async ({ name, dtype, hub, backend }, sendPart) => {
    env.remoteHost = hub;
    answer = await load(name, {
      dtype,
      device: backend === "gpu" ? "webgpu" : "wasm",
      progress_callback: ({ status, files }) => status === "progress_total" && sendPart(files),
    });
  };
  servePage((request, sendPart) => answer(request, sendPart));
  postMessage({});
}
