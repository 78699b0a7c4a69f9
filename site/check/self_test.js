// Runs models of the kinds that GPUs get wrong, against values from ONNX Runtime's CPU.
import { faultOf } from "../cases/cases.js";
import { download } from "../download.js";
import { unlessAborted } from "../jobs.js";
import { defaultDevice } from "../kiln/index.js";
import * as ort from "../kiln/ort.js";
import { backend } from "../shell.js";

async function describeGpu() {
  const { adapterInfo: info, features } = await defaultDevice();
  return [
    `Adapter: ${[info.vendor, info.architecture, info.description].filter(Boolean).join(" ") || "unnamed adapter"}`,
    `Features: ${[...features].sort().join(", ")}`,
  ];
}

/** Resolves to a report as text. `say` gets how far it is. */
export async function selfTest(signal, say) {
  say("Downloading the cases…");
  const isOnGpu = (await backend) === "gpu";
  const options = { executionProviders: [isOnGpu ? "webgpu" : "wasm"] };
  const root = new URL("../cases", import.meta.url);
  const cases = await (await download(`${root}/cases.json`, { signal })).json();
  const faults = [];
  for (const [done, layout] of cases.entries()) {
    say(`Case ${done + 1} of ${cases.length}…`);
    const fault = await unlessAborted(faultOf(ort, `${root}/${layout.folder}`, layout, options), signal);
    if (fault) faults.push(`${layout.folder}: ${fault}`);
  }
  return [
    `Kiln self-test: ${cases.length - faults.length} passed, ${faults.length} failed`,
    ...(isOnGpu ? await describeGpu() : ["Back end: the CPU"]),
    `Browser: ${navigator.userAgent}`,
    ...faults,
  ].join("\n");
}
