// Runs models of the kinds that GPUs get wrong, against values from ONNX Runtime's CPU.
import { faultOf } from "./cases/cases.js";
import { defaultDevice } from "./kiln/index.js";
import * as ort from "./kiln/ort.js";

/** Resolves to a report as text. `progress` gets how many cases are done, and how many there are. */
export async function selfTest(progress) {
  const { adapterInfo: info, features } = await defaultDevice();
  const root = new URL("cases", import.meta.url);
  const cases = await (await fetch(`${root}/cases.json`)).json();
  const faults = [];
  for (const [done, layout] of cases.entries()) {
    const fault = await faultOf(ort, `${root}/${layout.folder}`, layout, { executionProviders: ["webgpu"] });
    if (fault) faults.push(`${layout.folder}: ${fault}`);
    progress(done + 1, cases.length);
  }
  return [
    `Kiln self-test: ${cases.length - faults.length} passed, ${faults.length} failed`,
    `Adapter: ${[info.vendor, info.architecture, info.description].filter(Boolean).join(" ") || "unnamed adapter"}`,
    `Features: ${[...features].sort().join(", ")}`,
    `Browser: ${navigator.userAgent}`,
    ...faults,
  ].join("\n");
}
