// What onnxruntime-web lets programs do, beyond what its documentation promises.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";

import { inPage, modelsFolder } from "../support/browser.js";

test("a declared scalar may have any shape, and no other rank may differ", async () => {
  const results = await inPage(async ({ ort, create, failure }) => {
    const x = new ort.Tensor("float32", [8, 4]);
    const results = [];
    for (const provider of ["webgpu", "wasm"]) {
      const session = await create("by_rate", { executionProviders: [provider] });
      const run = async (values, dims) => (await session.run({ x, rate: new ort.Tensor("int64", values, dims) })).y;
      for (const rate of [
        [[2], [1]],
        [[4], []],
        [[2, 4], [2]],
      ])
        results.push([...(await run(...rate)).data]);
      results.push(await failure(() => session.run({ x: x.reshape([1, 2]), rate: new ort.Tensor("int64", [1]) })));
    }
    return results;
  });
  const expected = [[4, 2], [2, 1], [4, 1], 'input "x": expected float32[2], got float32[1,2]'];
  assert.deepEqual(results, [...expected, ...expected]);
});

test("tensors may be copied and assigned to as in old versions, or come from them", async () => {
  const results = await inPage(async ({ ort, create, failure }) => {
    const session = await create("double");
    const double = async (x) => structuredClone((await session.run({ x })).y).data[0];
    const assigned = new ort.Tensor("float32", [0]);
    assigned.data = Float32Array.of(3);
    const download = async () => Float32Array.of(4);
    const results = [
      await double({ dims: [1], type: "float32", data: Float32Array.of(1), size: 1 }),
      await double({ ...new ort.Tensor("float32", [2]) }),
      await double(assigned),
      await double(ort.Tensor.fromMLTensor({}, { dataType: "float32", dims: [1], download })),
    ];
    assigned.dispose();
    return [...results, await failure(() => assigned.data)];
  });
  assert.deepEqual(results, [2, 4, 6, 8, "The tensor is disposed."]);
});

test("env.webgpu.device is the device itself once there is one", async () => {
  const results = await inPage(async ({ kiln, ort, create }) => {
    await create("double");
    const first = ort.env.webgpu.device;
    const isDefault = first === (await kiln.defaultDevice());
    first.destroy();
    await first.lost;
    await create("double");
    const second = ort.env.webgpu.device;
    ort.env.webgpu.adapter = await navigator.gpu.requestAdapter();
    const third = await ort.env.webgpu.device;
    await create("double");
    return [
      isDefault,
      second instanceof GPUDevice,
      new Set([first, second, third]).size,
      third === ort.env.webgpu.device,
    ];
  });
  assert.deepEqual(results, [true, true, 3, true]);
});

test("buffers need no usage but STORAGE", async () => {
  const results = await inPage(async ({ ort, create, gpuBuffer, readFloats, ramp, failure }) => {
    const [onGpu, onCpu] = [await create("double"), await create("double", { executionProviders: ["wasm"] })];
    const { device } = ort.env.webgpu;
    const { STORAGE, COPY_SRC } = GPUBufferUsage;
    const results = [];
    // Sizes that are bound as they are, padded first, and copied in several parts.
    for (const count of [4, 3, 2_100_001]) {
      const wrap = (buffer) => ort.Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: [count] });
      const empty = (usage) => wrap(device.createBuffer({ size: 4 * count, usage }));
      const [x, between, y] = [
        wrap(gpuBuffer(device, ramp(count), STORAGE)),
        empty(STORAGE),
        empty(STORAGE | COPY_SRC),
      ];
      await onGpu.run({ x }, { y: between });
      await onGpu.run({ x: between }, { y });
      const read = [await readFloats(device, y.gpuBuffer, count), (await onCpu.run({ x: between })).y.data];
      results.push(read.every((values) => values.length === count && values.every((value, i) => value === 4 * i)));
      if (count === 3) results.push(await failure(() => onGpu.run({ x }, { y: empty(COPY_SRC) })));
    }
    return results;
  });
  const refusal = 'output "y": the GPUBuffer given for it has neither the usage STORAGE nor COPY_DST';
  assert.deepEqual(results, [true, true, refusal, true]);
});

test("outputMetadata has the shapes that follow from the inputs'", async () => {
  const shapes = await inPage(async ({ create }) => {
    const sessions = [await create("undeclared"), await create("undeclared", { freeDimensionOverrides: { n: 4 } })];
    sessions.push(await create("non_zero"));
    return sessions.map(({ outputMetadata }) => outputMetadata.map(({ shape }) => shape.join()));
  });
  assert.deepEqual(shapes, [["n,6", ",3", "a,6", ",3", "n,3"], ["4,6", "8,3", "4,6", "4,3", "4,3"], ["1,"]]);
});

test("providers and options that Kiln lacks do not stop a program", async () => {
  const results = await inPage(async ({ ort, create }) => {
    ort.env.wasm.numThreads = 1.5;
    const settings = [
      ...["webgl", { name: "webnn", deviceType: "npu" }, "cuda", "xnnpack"].map((name) => ({
        executionProviders: [name],
      })),
      ...ort.listSupportedBackends().map(({ name }) => ({ executionProviders: [name] })),
      { executionProviders: [{ name: "webgpu", forceCpuNodeNames: ["add"] }] },
      { enableProfiling: true, optimizedModelFilePath: "optimised.onnx", preferredOutputLocation: "ml-tensor" },
    ];
    const run = async (options) => {
      const session = await create("double", options);
      session.startProfiling();
      const { y } = await session.run({ x: new ort.Tensor("float32", [2]) }, { y: null, other: null });
      session.endProfiling();
      return y.data[0];
    };
    return Promise.all(settings.map(run));
  });
  assert.deepEqual(results, Array(8).fill(4));
});

test("a registered back end runs the sessions that name it", async () => {
  const results = await inPage(async ({ ort, create }) => {
    const handler = { inputNames: ["x"], outputNames: ["y"], run: async ({ x }) => ({ y: x }) };
    ort.registerBackend("echo", { init: async () => {}, createInferenceSessionHandler: async () => handler }, 1);
    const sessions = await Promise.all(
      [["echo"], []].map((executionProviders) => create("double", { executionProviders })),
    );
    const x = new ort.Tensor("float32", [2]);
    return Promise.all(sessions.map(async (session) => (await session.run({ x })).y.data[0]));
  });
  assert.deepEqual(results, [2, 4]);
});

test("a LoRA adapter's weights hold for the runs that name it", async () => {
  execFileSync("python", [join(import.meta.dirname, "lora_models.py"), modelsFolder()]);
  const { results, messages } = await inPage(async ({ ort, create, bytes, failure }) => {
    const file = await bytes("lora.onnx_adapter");
    const adapters = await Promise.all([file, "/models/lora.onnx_adapter"].map(ort.LoraAdapter.create));
    const x = new ort.Tensor("float32", [1, 1], [1, 2]);
    const [results, messages] = [[], []];
    for (const [i, provider] of ["webgpu", "wasm"].entries()) {
      const session = await create("lora", { executionProviders: [provider] });
      const run = async (...activeLoraAdapters) => [...(await session.run({ x }, { activeLoraAdapters })).y.data];
      results.push(await run(adapters[i]), await run());
      await adapters[i].release();
      messages[0] = await failure(() => run(adapters[i]));
    }
    for (const wrong of ["/models/lora.onnx", file.subarray(0, -8)])
      messages.push(await failure(() => ort.LoraAdapter.create(wrong)));
    return { results, messages };
  });
  assert.deepEqual(results, [
    [31, 301],
    [1, 1],
    [31, 301],
    [1, 1],
  ]);
  [/not released/, /expected a .onnx_adapter file/, /cannot load the LoRA adapter/].forEach((pattern, i) =>
    assert.match(messages[i], pattern),
  );
});

test("without an adapter, sessions that name no provider neither warn nor keep asking for one", async () => {
  const prepare = () => {
    globalThis.requests = 0;
    GPU.prototype.requestAdapter = async () => (globalThis.requests++, null);
  };
  const body = async ({ create }) => {
    const warnings = [];
    console.warn = (text) => warnings.push(text);
    await create("double", { executionProviders: [] });
    const before = globalThis.requests;
    for (const executionProviders of [[], ["wasm"], ["webgl"]]) await create("double", { executionProviders });
    const requests = globalThis.requests - before;
    await create("double", { logSeverityLevel: 3 });
    return { warnings, requests };
  };
  assert.deepEqual(await inPage(body, { prepare }), { warnings: [], requests: 0 });
});

test("on the page's own thread, one long kernel leaves the page its turns", async () => {
  const { turns, isRight } = await inPage(async ({ ort, create, replacing }) => {
    ort.env.wasm.proxy = true;
    const session = await create("square", { executionProviders: ["wasm"] });
    const x = new ort.Tensor("float32", new Float32Array(1024 * 1024).fill(1), [1024, 1024]);
    await session.run({ x });
    let [now, turns] = [performance.now(), 0];
    const count = (post, message) => (turns++, post(message));
    // With this clock, a turn is due whenever the kernel asks.
    const run = () =>
      replacing(
        performance,
        "now",
        () => (now += 10),
        () => session.run({ x }),
      );
    const { y } = await replacing(MessagePort.prototype, "postMessage", count, run);
    return { turns, isRight: y.data.every((value) => value === 1024) };
  });
  assert.ok(isRight);
  assert.ok(turns >= 8, `${turns} turns`);
});
