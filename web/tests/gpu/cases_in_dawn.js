// Runs the cases that bench/run_cases.py has laid out at a URL, and prints each one's fault and its arithmetic.
import { create, globals } from "webgpu";

import { faultOf } from "../../../bench/pages/cases.js";
import * as ort from "../../dist/ort.js";

Object.assign(globalThis, globals);
const [root, given] = process.argv.slice(2);
const { experimental, ...options } = JSON.parse(given);
navigator.gpu = create(experimental ? ["enable-dawn-features=allow_unsafe_apis"] : []);

const { release } = ort.InferenceSession.prototype;
let used;
ort.InferenceSession.prototype.release = function () {
  const { kernels, plan } = this.report({ sources: true });
  const onMatrices = kernels.some(({ wgsl }) => wgsl.includes("subgroupMatrixMultiply"));
  const arithmetic = kernels.find((kernel) => kernel.arithmetic)?.arithmetic;
  const hasShuffles = kernels.some(({ wgsl }) => wgsl.includes("subgroupShuffleXor"));
  used = { onMatrices, arithmetic, hasShuffles, tile: /tile (\d+x\d+)/.exec(plan)?.[1] };
  return release.call(this);
};

const results = {};
for (const layout of await (await fetch(`${root}/cases.json`)).json()) {
  results[layout.folder] = {
    fault: await faultOf(ort, `${root}/${layout.folder}`, layout, { executionProviders: ["webgpu"], ...options }),
    ...used,
  };
}
console.log(JSON.stringify(results));
(await ort.env.webgpu.device).destroy();
delete navigator.gpu;
