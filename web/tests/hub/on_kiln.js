// Runs a case in a page, on transformers.js as it is published, with an import map that puts Kiln under it.
import { CASES } from "./cases.js";

const imports = { "onnxruntime-web/webgpu": "/kiln/ort.js", "onnxruntime-common": "/kiln/ort.js" };
const importMap = { type: "importmap", textContent: JSON.stringify({ imports }) };
document.head.append(Object.assign(document.createElement("script"), importMap));

/** Notes what each session has compiled so far, and computed on the host, after each of its runs. */
function watchRuns({ prototype }, say) {
  const sessions = new Map();
  const { run } = prototype;
  prototype.run = async function (...args) {
    const outputs = await run.apply(this, args);
    const { compilations, pipelines, host_nodes, kernels } = this.report();
    if (!sessions.has(this))
      sessions.set(this, { decodes: this.outputNames.some((name) => /^present/.test(name)), runs: [] });
    sessions.get(this).runs.push({ compilations, host_nodes });
    say(
      `${(performance.now() / 1000).toFixed(0)} s: ${compilations} plans, ${pipelines} pipelines, ${kernels.length} dispatches`,
    );
    return outputs;
  };
  return sessions;
}

export default async function ({ name }, say) {
  const ort = await import("onnxruntime-web/webgpu");
  const transformers = await import("/transformers/transformers.web.js");
  const folder = "/models";
  const local = { localModelPath: folder, allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false };
  Object.assign(transformers.env, local);
  const sessions = watchRuns(ort.InferenceSession, say);
  const read = async (file) => new Uint8Array(await (await fetch(`${folder}/${file}`)).arrayBuffer());
  const outputs = await CASES[name].run({ transformers, ort, device: "webgpu", folder, read });
  return { outputs, sessions: [...sessions.values()] };
}
