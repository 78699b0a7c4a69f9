// Tuning in a page. The kernels really run, and their times are made up.
import assert from "node:assert/strict";
import { test } from "node:test";

import { withPage } from "../support/browser.js";

/** Takes timestamps away, and has the page's clock advance only for kernels: by more for those that ran first. */
function fakeTimes() {
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = function ({ requiredFeatures, ...rest }) {
    return requestDevice.call(this, {
      ...rest,
      requiredFeatures: [...requiredFeatures].filter((name) => !/time/.test(name)),
    });
  };
  const own = new Set();
  let now = 0;
  const { setPipeline, dispatchWorkgroups } = GPUComputePassEncoder.prototype;
  GPUComputePassEncoder.prototype.setPipeline = function (pipeline) {
    if (!globalThis.isTuning) own.add(pipeline);
    this.ms = !globalThis.isTuning || pipeline.label === "count submits" ? 0 : own.has(pipeline) ? 1 : 0.25;
    setPipeline.call(this, pipeline);
  };
  // Too short to be sliced: each slice would count as a whole kernel, and use up the tuner's budget.
  GPUComputePassEncoder.prototype.dispatchWorkgroups = function (...counts) {
    now += this.ms;
    dispatchWorkgroups.apply(this, counts);
  };
  globalThis.passTime = (ms) => (now += ms);
  const real = performance.now.bind(performance);
  // Slowly, so that polling still ends.
  performance.now = () => now + real() / 10_000;
}

async function visit(page, origin, body, prepare = () => {}) {
  await page.goto(origin);
  await page.evaluate(prepare);
  return page.evaluate(`import("/tests/support/page.js").then(${body})`);
}

/** What the first kernel is tuned to in new sessions, with tuning on and off. */
async function reportOfNewSessions({ load, create }) {
  const options = { deviceProfile: "portable", dimensions: { n: 2400, m: 64 } };
  // Nothing waits for the store, so give it the time of a load.
  await load("double");
  await caches.keys();
  const off = { deviceProfile: "portable", freeDimensionOverrides: options.dimensions, tune: false };
  return [await load("heavy", options), await create("heavy", off)].map((session) => session.report().kernels[0].tuned);
}

test("a winner serves the session at once, and the next visit; a corrupt store is as none", () =>
  withPage(async (page, origin) => {
    const tuneOnce = async ({ load, floats, list, ramp }) => {
      const session = await load("heavy", { deviceProfile: "portable" });
      const run = async () =>
        list((await session.run({ x: floats(ramp(2400), [2400, 1]), steps: floats(ramp(64)) })).y);
      await run();
      globalThis.isTuning = true;
      const tuning = await session.tune();
      return { tuning, y: await run(), tuned: session.report().kernels[0].tuned };
    };
    const { tuning, y, tuned } = await visit(page, origin, tuneOnce, fakeTimes);
    const kept = tuning.classes[0].candidates.find(({ outcome }) => outcome === "kept");
    assert.notEqual(kept.schedule, "portable");
    assert.equal(tuned.schedule, kept.schedule);
    assert.deepEqual(
      y,
      Array.from({ length: 2400 }, (_, row) => row + 63),
    );
    assert.deepEqual(await visit(page, origin, reportOfNewSessions), [tuned, null]);

    const spoil = async () => {
      const cache = await caches.open("kiln-tuning");
      for (const key of await cache.keys()) await cache.put(key, new Response(new Uint8Array(999).map((_, i) => i)));
    };
    assert.deepEqual(await visit(page, origin, reportOfNewSessions, spoil), [null, null]);
  }));

/** Runs one workgroup of each kernel, so that runs count for much work and take no time. */
function skipWork() {
  const { dispatchWorkgroups } = GPUComputePassEncoder.prototype;
  GPUComputePassEncoder.prototype.dispatchWorkgroups = function () {
    dispatchWorkgroups.call(this, 1);
  };
}

test("a session that has run for long tunes itself, and stores what it finds", () =>
  withPage(async (page, origin) => {
    const runForLong = async ({ load, floats, ramp }) => {
      const session = await load("heavy", { deviceProfile: "portable" });
      const inputs = { x: floats(ramp(2000), [2000, 1]), steps: floats(ramp(1500)) };
      for (let runs = 0; runs < 500 && !(await caches.has("kiln-tuning")); runs++) {
        globalThis.passTime(1000);
        (await session.run(inputs)).y.dispose();
        globalThis.isTuning = true;
        await session.idle();
      }
      // With no budget, this only waits for the store.
      await session.tune({ budgetMs: 0 });
      return (await (await caches.open("kiln-tuning")).matchAll())[0]?.text();
    };
    assert.match(
      await visit(page, origin, runForLong, `(${fakeTimes})(); (${skipWork})()`),
      /;portable columns 2048x2048 /,
    );
  }));

test("tuning by timestamps times each candidate, and misuse leaves the session usable", () =>
  withPage(async (page, origin) => {
    const { errors, tuning } = await visit(page, origin, async ({ create, ort, ramp, failure }) => {
      const session = await create("heavy", { deviceProfile: "portable" });
      const errors = [await failure(() => session.tune()), await failure(() => session.tune({ budgetMs: NaN }))];
      await session.run({ x: new ort.Tensor(ramp(2400), [2400, 1]), steps: new ort.Tensor(ramp(64)) });
      errors.push(await failure(() => session.tune({ signal: AbortSignal.abort(new Error("enough")) })));
      return { errors, tuning: await session.tune({ budgetMs: 100_000 }) };
    });
    assert.match(errors[0], /has to run first/);
    assert.deepEqual(errors.slice(1), ["budgetMs: expected a number from 0 up, got NaN", "enough"]);
    const { candidates } = tuning.classes[0];
    assert.ok(candidates.length > 1 && candidates.every(({ ms }) => ms > 0));
    assert.ok(candidates.every(({ outcome }) => ["kept", "no-faster", "unclear"].includes(outcome)));
  }));
