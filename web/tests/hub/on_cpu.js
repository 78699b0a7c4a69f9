// `node on_cpu.js FOLDER CASE` prints what ONNX Runtime's CPU gives, and `node on_cpu.js` describes the cases.
import { readFile } from "node:fs/promises";

import { CASES } from "./cases.js";

async function run(folder, name) {
  const [transformers, ort] = await Promise.all([import("@huggingface/transformers"), import("onnxruntime-node")]);
  Object.assign(transformers.env, { localModelPath: folder, allowRemoteModels: false, useFSCache: false });
  const read = async (file) => new Uint8Array(await readFile(`${folder}/${file}`));
  return CASES[name].run({ transformers, ort, device: "cpu", folder, read });
}

const [folder, name] = process.argv.slice(2);
console.log(JSON.stringify(name ? await run(folder, name) : CASES));
