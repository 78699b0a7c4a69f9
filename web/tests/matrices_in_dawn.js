// Runs the cases that bench/run_cases.py has laid out at a URL, and prints each one's fault and its use of matrices.
import { create, globals } from "webgpu";

import { faultOf } from "../../bench/cases.js";
import * as ort from "../dist/ort.js";

Object.assign(globalThis, globals);
navigator.gpu = create(["enable-dawn-features=allow_unsafe_apis"]);

const { release } = ort.InferenceSession.prototype;
let onMatrices;
ort.InferenceSession.prototype.release = function () {
  onMatrices = this.report({ sources: true }).kernels.some(({ wgsl }) => wgsl.includes("subgroupMatrixMultiply"));
  return release.call(this);
};

const [root] = process.argv.slice(2);
const results = {};
for (const layout of await (await fetch(`${root}/cases.json`)).json()) {
  results[layout.folder] = { fault: await faultOf(ort, `${root}/${layout.folder}`, layout, {}), onMatrices };
}
console.log(JSON.stringify(results));
(await ort.env.webgpu.device).destroy();
delete navigator.gpu;
