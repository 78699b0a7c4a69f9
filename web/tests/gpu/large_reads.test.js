// Results that come back in parts, and the workers that make their arrays.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

/** Counts the workers that are alive and the arrays that they have sent, on a machine with enough cores. */
function watchWorkers() {
  Object.defineProperty(navigator, "hardwareConcurrency", { value: 8, configurable: true });
  const seen = (globalThis.seen = { started: 0, alive: 0, arrays: new Set() });
  globalThis.Worker = class extends Worker {
    constructor(url, options) {
      seen.started++;
      super(globalThis.workerUrl ?? url, options);
      seen.alive++;
      this.addEventListener("message", ({ data }) => seen.arrays.add(data));
    }

    terminate() {
      seen.alive--;
      super.terminate();
    }
  };
  // Results of two parts and a bit, and of just over one. All are checked at the end, when none may have changed.
  globalThis.readUntil = async ({ kiln, load, ramp }, isEnough) => {
    const session = await load("double");
    const results = [];
    while (results.length < 6 || (results.length < 60 && !isEnough(results))) {
      const x = new kiln.Tensor("float32", ramp(results.length % 2 ? 2_097_155 : 1_048_577, results.length));
      const { y } = await session.run({ x });
      results.push(await y.read());
      y.dispose();
    }
    const isRight = (values, run) =>
      values.length === (run % 2 ? 2_097_155 : 1_048_577) && values.every((value, i) => value === 2 * (run + i));
    return results.every(isRight);
  };
}

test("large results that recur get arrays of their own from workers, which end when idle", async () => {
  const result = await inPage(
    async (page) => {
      const { seen, readUntil } = globalThis;
      let spares = 0;
      const isEnough = (results) => (spares = results.filter(({ buffer }) => seen.arrays.has(buffer)).length) >= 6;
      const isRight = await readUntil(page, isEnough);
      while (seen.alive > 0) await new Promise((resolve) => setTimeout(resolve, 100));
      return { isRight, hadSpares: spares >= 6, isRightAgain: await readUntil(page, () => true) };
    },
    { prepare: watchWorkers },
  );
  assert.deepEqual(result, { isRight: true, hadSpares: true, isRightAgain: true });
});

for (const [name, obstacle, started] of [
  ["their script is missing", `globalThis.workerUrl = "/kiln/missing.js"`, 2],
  ["one cannot be made", `globalThis.workerUrl = "http://["`, 1],
  [
    "they fail with an order in hand",
    `globalThis.workerUrl = "data:,onmessage = (e) => e.data ? fail() : postMessage(0)"`,
    2,
  ],
  ["there are two cores", `Object.defineProperty(navigator, "hardwareConcurrency", { value: 2 })`, 0],
]) {
  test(`large results need no workers where ${name}`, async () => {
    const result = await inPage(
      async (page) => {
        const { seen, readUntil } = globalThis;
        return { isRight: await readUntil(page, () => seen.alive === 0), started: seen.started, alive: seen.alive };
      },
      { prepare: `(${watchWorkers})(); ${obstacle}; undefined` },
    );
    assert.deepEqual(result, { isRight: true, started, alive: 0 });
  });
}
