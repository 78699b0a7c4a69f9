// Verifying, profiling, benchmarking and falling back.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

/** Makes the GPU take an absolute value for each square root, as a faulty driver might. */
function miscompile() {
  const { createShaderModule } = GPUDevice.prototype;
  GPUDevice.prototype.createShaderModule = function ({ code }) {
    return createShaderModule.call(this, { code: code.replaceAll("sqrt(", "abs(") });
  };
}

test("verify passes a sound GPU, and names the node of a fault that shows in the second frame", async () => {
  const body = async ({ load, floats }) =>
    (await load("recurrent")).verify({ frames: [{ state: floats([0, 0, 0, 0]) }], state: { next: "state" } });
  const sound = await inPage(body);
  assert.deepEqual([sound.passed, sound.frames, sound.divergence], [true, 3, null]);
  const faulty = await inPage(body, { prepare: miscompile });
  const types = { inputs: ["float32[4]"], outputs: ["float32[4]"] };
  assert.deepEqual(faulty.divergence, { cause: "wrong-kernel", frame: 2, node: "Sqrt root", ...types });
});

test("a failed verification at load is an error, or a fallback that warns once", async () => {
  const body = async ({ load, floats, list, failure }) => {
    const warnings = [];
    const refusal = await failure(() => load("recurrent", { verify: {} }));
    const session = await load("recurrent", {
      verify: {},
      fallbacks: ["reference"],
      onWarning: (text) => warnings.push(text),
    });
    const { next } = await session.run({ x: floats([1, 1, 1, 1]), state: floats([1, 4, 9, 16]) });
    return { refusal, warnings, report: session.report(), next: await list(next) };
  };
  const { refusal, warnings, report, next } = await inPage(body, { prepare: miscompile });
  assert.match(refusal, /failed verification.*Sqrt root/);
  assert.deepEqual([warnings.length, report.backend, report.fallbacks[0].backend], [1, "reference", "gpu"]);
  assert.deepEqual(next, [2, 3, 4, 5]);
});

test("after WebGPU's own error at load, the fallback's results work with later sessions", async () => {
  const { warnings, fallbacks, best } = await inPage(async ({ kiln, load, floats, list, replacing }) => {
    const warnings = [];
    const options = { fallbacks: ["cpu"], onWarning: (text) => warnings.push(text) };
    await kiln.defaultDevice();
    const refuse = (create, wish) => create({ ...wish, usage: 0 });
    const session = await replacing(GPUDevice.prototype, "createBuffer", refuse, () => load("weighted", options));
    const { y } = await session.run({ x: floats([1]) });
    return { warnings, fallbacks: session.report().fallbacks, best: await list(await kiln.argMax(y)) };
  });
  assert.deepEqual([fallbacks.length, fallbacks[0].backend, best], [1, "gpu", [5_000_002]]);
  assert.deepEqual(warnings, [`Kiln is falling back to the cpu back end; gpu: ${fallbacks[0].reason}`]);
});

test("without WebGPU, a listed fallback runs the model", async () => {
  const body = async ({ load, floats, ramp }) => {
    const session = await load("double", { fallbacks: ["reference"], onWarning() {} });
    const { y } = await session.run({ x: floats(ramp(5000)) });
    return [(await y.read()).at(-1), session.report().fallbacks[0].reason];
  };
  const [last, reason] = await inPage(body, { prepare: () => delete Navigator.prototype.gpu });
  assert.equal(last, 9998);
  assert.match(reason, /needs WebGPU/);
});

test("a profile has kernels, pipelines and transfers, and says where timestamps are missing", async () => {
  const [timed, untimed, refusal] = await inPage(async ({ load, failure }) => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const profile = async (options) =>
      (await load("double", { dimensions: { n: 1e5 }, ...options })).profile({ runs: 3 });
    const session = await load("double");
    return [await profile(), await profile({ device }), await failure(() => session.profile({ state: { z: "x" } }))];
  });
  assert.ok(timed.report.adapter.features.includes("timestamp-query"));
  assert.ok(timed.total_ms > 0 && timed.kernels[0].gb_per_s > 0 && timed.compile_ms[0] > 0);
  assert.deepEqual(
    timed.trace.traceEvents.map(({ name }) => name),
    ["x", "Add y", "y"],
  );
  assert.deepEqual([untimed.timestamps, untimed.kernels, untimed.transfers.length], [false, [], 2]);
  assert.match(refusal, /output "z": the model has no such output/);
});

test("a benchmark flags the first ever, times the page's steps apart, and gives no speed for wrong outputs", async () => {
  const body = async ({ kiln, bytes, floats }) => {
    const preprocess = () => ({ x: floats([1, 2, 3, 4]), state: floats([4, 4, 4, 4]) });
    const options = { trial: { runs: 3 }, preprocess, postprocess: ({ next }) => next.read() };
    const model = await bytes("recurrent.onnx");
    return [await kiln.benchmark(model, options), await kiln.benchmark(model)];
  };
  const [first, second] = await inPage(body);
  assert.deepEqual([first.first_ever, second.first_ever, first.check.frames], [true, false, 2]);
  assert.ok(Object.values(first.times).every((time) => typeof time === "number"));
  assert.deepEqual([second.times.preprocess_ms, second.times.runs], [null, 20]);
  const [wrong] = await inPage(body, { prepare: miscompile });
  assert.deepEqual([wrong.times, wrong.check.passed], [null, false]);
});

test("an endless Loop can be aborted, and the session goes on", async () => {
  const [message, values] = await inPage(async ({ kiln, load, floats, list, failure }) => {
    const session = await load("loop");
    const inputs = (count) => ({ x: floats([1, 2]), count: new kiln.Tensor("int64", BigInt64Array.of(count), []) });
    const aborted = await failure(() => session.run(inputs(1n << 27n), { signal: AbortSignal.timeout(1000) }));
    return [aborted, await list((await session.run(inputs(3n))).y)];
  });
  assert.match(message, /timed out/);
  assert.deepEqual(values, [-1, -2]);
});

test("GPU memory is freed and the core's heap is level after 10,000 runs of changing sizes and 200 sessions", async () => {
  const prepare = () => {
    const { instantiate } = WebAssembly;
    WebAssembly.instantiate = async (module, imports) => {
      const instance = await instantiate(module, imports);
      if ("createBuffer" in imports.kiln) globalThis.core = instance;
      return instance;
    };
  };
  const body = async ({ kiln, load, bytes, watchMemory, until }) => {
    const held = watchMemory();
    const model = await bytes("accumulate.onnx");
    const cycle = async (runs, sessions) => {
      const session = await load("double");
      for (let run = 0; run < runs; run++) {
        const { y } = await session.run({ x: new kiln.Tensor("float32", new Float32Array(1 + ((run * 7919) % 5000))) });
        if (run % 100 === 99) await y.read();
        y.dispose();
      }
      for (let i = 0; i < sessions; i++) (await kiln.Session.load(model)).release();
      session.release();
      // A receipt that is still on its way outlives the release, until the next sweeps.
      await until(() => held() === 0);
      // A block too large for any gap lies at the top of the heap.
      const core = globalThis.core.exports;
      const shape = core.scratch(8e6 + 8);
      new Float64Array(core.memory.buffer, shape, 1)[0] = 8e6;
      const block = core.hostTensor(2, 1, 8e6);
      const top = core.dataOf(block);
      core.dropTensor(block);
      return top;
    };
    return [await cycle(1000, 20), await cycle(10_000, 200)];
  };
  const [first, last] = await inPage(body, { prepare });
  assert.ok(last <= first + 250_000, `a heap of ${first} bytes became ${last}`);
});
