// The CPU back end in a page. cases.test.js runs whole suites on it.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

const withoutWebGpu = () => delete Navigator.prototype.gpu;

test("its files are fetched only when a session needs them", async () => {
  const [before, after] = await inPage(async ({ load, floats, list }) => {
    const fetched = () =>
      performance.getEntriesByType("resource").filter(({ name }) => name.includes("kiln-cpu")).length;
    await list((await (await load("double")).run({ x: floats([1]) })).y);
    const before = fetched();
    await load("double", { backend: "cpu" });
    return [before, fetched()];
  });
  assert.deepEqual([before, after], [0, 1]);
});

test("it has threads in an isolated page, and elsewhere one and the reason why", async () => {
  const body = async ({ load, floats, ramp }) => {
    const session = await load("double", { backend: "cpu", threads: 3 });
    const { y } = await session.run({ x: floats(ramp(1e5)) });
    const { threads, threads_reason, backend, adapter } = session.report();
    const right = (await y.read()).every((value, i) => value === 2 * i);
    return { threads, threads_reason, facts: [backend, adapter, y.location, right] };
  };
  const isolated = await inPage(body, { isolated: true });
  assert.deepEqual(isolated, { threads: 3, threads_reason: "", facts: ["cpu", null, "cpu", true] });
  const plain = await inPage(body);
  assert.deepEqual([plain.threads, plain.facts], [1, isolated.facts]);
  assert.match(plain.threads_reason, /not cross-origin isolated/);
  const forbid = () =>
    (globalThis.Worker = function () {
      throw new Error("forbidden");
    });
  const forbidden = await inPage(body, { isolated: true, prepare: forbid });
  assert.deepEqual(forbidden, {
    threads: 1,
    threads_reason: "a worker did not start: forbidden",
    facts: isolated.facts,
  });
});

test("without WebGPU, the GPU alone is an error, and both providers run here and say so", async () => {
  const body = async ({ ort, create, failure }) => {
    const warnings = [];
    console.warn = (text) => warnings.push(text);
    const refusal = await failure(() => create("double", { executionProviders: ["webgpu"] }));
    const results = [];
    for (const executionProviders of [["wasm"], ["cpu"], ["webgpu", "wasm"]]) {
      const session = await create("double", { executionProviders, preferredOutputLocation: "gpu-buffer" });
      const { y } = await session.run({ x: new ort.Tensor("float32", [1, 2]) });
      const { backend, fallbacks } = session.report();
      results.push([backend, fallbacks.length, warnings.length, ...y.data]);
    }
    return { refusal, warnings, results };
  };
  const { refusal, warnings, results } = await inPage(body, { prepare: withoutWebGpu });
  assert.match(refusal, /needs WebGPU/);
  assert.match(warnings[0], /falling back to the cpu back end; gpu: Kiln needs WebGPU/);
  assert.deepEqual(results, [
    ["cpu", 0, 0, 2, 4],
    ["cpu", 0, 0, 2, 4],
    ["cpu", 1, 1, 2, 4],
  ]);
});

for (const isolated of [false, true]) {
  const where = isolated ? "on workers" : "on the page's thread";

  test(`overlapping runs take their inputs as they were, ${where}`, async () => {
    const body = async ({ kiln, load }) => {
      const session = await load("double", { backend: "cpu", dimensions: { n: 1e5 } });
      const data = new Float32Array(1e5);
      const runs = [1, 2, 3, 4].map(async (value) => {
        const { y } = await session.run({ x: new kiln.Tensor("float32", data.fill(value)) });
        const reading = y.read();
        y.dispose();
        return [...new Set(await reading)];
      });
      return Promise.all(runs);
    };
    assert.deepEqual(await inPage(body, { isolated }), [[2], [4], [6], [8]]);
  });

  test(`state, computed shapes, float64, external weights and checks work ${where}`, async () => {
    const body = async ({ kiln, load, bytes, floats, list }) => {
      const open = (name, options) => load(name, { backend: "cpu", ...options });
      const cache = await open("append_to_rows");
      let past = floats([], [2, 0]);
      for (let i = 0; i < 4; i++) ({ present: past } = await cache.run({ x: floats([i, 10 + i], [2, 1]), past }));
      const { where } = await (await open("non_zero")).run({ x: floats([0, 3, -1, 2]) });
      const { y } = await (await open("float64")).run({ x: new kiln.Tensor("float64", Float64Array.of(2, 9)) });
      const external = await (
        await open("external", { externalData: { "ramp.bin": await bytes("ramp.bin") } })
      ).run({ x: floats([1]) });
      const checked = await open("recurrent", { verify: {} });
      const { values } = await kiln.topK(past, 1);
      const lists = await Promise.all([past, where, y, values].map(list));
      return [...lists, (await external.y.read()).at(-1), (await checked.profile({ runs: 2 })).kernels.length];
    };
    const expected = [[0, 1, 2, 3, 10, 11, 12, 13], [1, 3], [Math.SQRT2, 3], [3, 13], 5_000_003, 1];
    assert.deepEqual(await inPage(body, { isolated, prepare: withoutWebGpu }), expected);
  });
}

test("tensors pass between it and the GPU, and it outlives the GPU's loss", async () => {
  const result = await inPage(async ({ kiln, load, floats, list, failure }) => {
    const [gpu, cpu] = [await load("double"), await load("double", { backend: "cpu" })];
    let y = floats([1, 2]);
    for (const session of [gpu, cpu, gpu, cpu]) ({ y } = await session.run({ x: y }));
    const device = await kiln.defaultDevice();
    device.destroy();
    await device.lost;
    const refusals = [
      await failure(() => y.gpuBuffer),
      await failure(() => load("double", { backend: "cpu", threads: 1.5 })),
    ];
    return [await list((await cpu.run({ x: y })).y), ...refusals];
  });
  const refusals = [
    "the tensor is on the CPU, and has no GPUBuffer",
    "threads: expected 1 to 256, or 0 for the default, got 1.5",
  ];
  assert.deepEqual(result, [[32, 64], ...refusals]);
});

test("a module that cannot be fetched is named, and is asked for again", async () => {
  const [refusal, backend] = await inPage(async ({ load, failure, replacing }) => {
    const refuse = (real, url, ...rest) =>
      String(url).includes("kiln-cpu") ? new Response("", { status: 404 }) : real(url, ...rest);
    const open = () => load("double", { backend: "cpu" });
    return [await replacing(globalThis, "fetch", refuse, () => failure(open)), (await open()).report().backend];
  });
  assert.match(refusal, /cannot load .*kiln-cpu.*\.wasm.*404/);
  assert.equal(backend, "cpu");
});
