// The API of onnxruntime-web.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

test("has what transformers.js relies on", async () => {
  const result = await inPage(async ({ ort, create }) => {
    ort.env.wasm.proxy = false;
    ort.env.webgpu.powerPreference = "high-performance";
    const session = await create("sum_and_product", { logSeverityLevel: 3, graphOptimizationLevel: "all" });
    // As from another copy of onnxruntime-common.
    const a = { type: "float32", data: Float32Array.of(1, 2), dims: [1, 2], location: "cpu" };
    const { sum } = await session.run({ a, b: new ort.Tensor("float32", [3, 4], [1, 2]) });
    sum.dims = [2];
    return {
      names: [session.inputNames, session.outputNames],
      metadata: session.inputMetadata[0],
      sum: [sum instanceof ort.Tensor, sum.location, sum.type, sum.dims, [...sum.data]],
      versions: [ort.env.versions.web === ort.env.versions.common, ort.env.wasm.wasmPaths],
    };
  });
  assert.deepEqual(result, {
    names: [
      ["a", "b"],
      ["sum", "product"],
    ],
    metadata: { name: "a", isTensor: true, type: "float32", shape: ["rows", 2] },
    sum: [true, "cpu", "float32", [2], [4, 6]],
    versions: [true, {}],
  });
});

test("float16 goes in as either kind of array", async () => {
  const results = await inPage(async ({ ort, create }) => {
    const session = await create("half");
    const halves = Float16Array.of(1.5, -3, 0.25);
    const run = async (data) => [...(await session.run({ x: new ort.Tensor("float16", data) })).y.data];
    return [await run(halves), await run(new Uint16Array(halves.buffer))];
  });
  assert.deepEqual(results, Array(2).fill([2.25, 9, 0.0625]));
});

test("outputs stay on the GPU where asked, on the device that both modules share", async () => {
  const result = await inPage(async ({ kiln, ort, create, gpuBuffer, readFloats, failure }) => {
    const session = await create("sum_and_product", { preferredOutputLocation: { sum: "gpu-buffer" } });
    const device = await ort.env.webgpu.device;
    const b = ort.Tensor.fromGpuBuffer(gpuBuffer(device, [10, 20]), { dataType: "float32", dims: [1, 2] });
    const first = await session.run({ a: new ort.Tensor("float32", [1, 2], [1, 2]), b });
    const second = await session.run({ a: first.sum, b });
    const locations = [first.sum.location, first.product.location];
    const inBuffer = await readFloats(device, first.sum.gpuBuffer, 2);
    first.sum.dispose();
    return {
      shared: device === (await kiln.defaultDevice()),
      locations,
      values: [inBuffer, [...(await second.sum.getData())], [...second.product.data]],
      disposed: await failure(() => session.run({ a: first.sum, b })),
    };
  });
  assert.deepEqual(result, {
    shared: true,
    locations: ["gpu-buffer", "cpu"],
    values: [
      [11, 22],
      [21, 42],
      [110, 440],
    ],
    disposed: 'input "a": the tensor is disposed',
  });
});

test("a tensor on the GPU may have any type, and new dims", async () => {
  const result = await inPage(async ({ ort, create }) => {
    const options = { preferredOutputLocation: "gpu-buffer" };
    const [bytes, double, pairs] = await Promise.all(
      ["bytes", "double", "sum_and_product"].map((name) => create(name, options)),
    );
    const { signed } = await bytes.run({ x: new ort.Tensor("uint8", [1, 127]) });
    const { y } = await double.run({ x: new ort.Tensor("float32", [1, 2]) });
    y.dims = [1, 2];
    const { product } = await pairs.run({ a: y, b: y });
    return [signed.type, [...(await signed.getData())], [...(await product.getData())]];
  });
  assert.deepEqual(result, ["int8", [1, 127], [4, 16]]);
});

test("fetches choose outputs, and may give tensors to fill", async () => {
  const result = await inPage(async ({ ort, create, gpuBuffer, readFloats, failure }) => {
    const session = await create("sum_and_product");
    const device = await ort.env.webgpu.device;
    const a = new ort.Tensor("float32", [3, 4], [1, 2]);
    const sum = new ort.Tensor("float32", [0, 0], [1, 2]);
    const product = ort.Tensor.fromGpuBuffer(gpuBuffer(device, [0, 0]), { dataType: "float32", dims: [1, 2] });
    const run = (...rest) => session.run({ a, b: a }, ...rest);
    const filled = await run({ sum, product }, { tag: "frame" });
    return {
      chosen: await Promise.all(
        [["product"], { sum: null }, { tag: "frame" }].map(async (second) => Object.keys(await run(second))),
      ),
      filled: [filled.sum === sum, [...sum.data], await readFloats(device, product.gpuBuffer, 2)],
      unknown: await failure(() => run(["total"])),
      misfit: await failure(() => run({ sum: new ort.Tensor("float32", [0]) })),
    };
  });
  assert.deepEqual(result, {
    chosen: [["product"], ["sum"], ["sum", "product"]],
    filled: [true, [6, 8], [9, 16]],
    unknown: 'fetches: expected some of "sum", "product", got "total"',
    misfit: 'output "sum": the run made float32[1,2], but the tensor given for it is float32[1]',
  });
});

test("takes part of a buffer, external data and fixed dimensions", async () => {
  const result = await inPage(async ({ ort, create, bytes, failure }) => {
    const model = await bytes("double.onnx");
    const options = { freeDimensionOverrides: { n: 2 } };
    const fixed = await ort.InferenceSession.create(Uint8Array.of(0, ...model, 0).buffer, 1, model.length, options);
    const external = await create("external", {
      externalData: [{ path: "./ramp.bin", data: await bytes("ramp.bin") }],
    });
    const x = new ort.Tensor("float32", [1]);
    return {
      compiledAtLoad: fixed.report().compilations,
      misfit: await failure(() => fixed.run({ x })),
      last: (await external.run({ x })).y.data.at(-1),
      released: await fixed.release().then(() => failure(() => fixed.run({ x }))),
    };
  });
  assert.equal(result.compiledAtLoad, 1);
  assert.match(result.misfit, /"x".*float32\[2\].*float32\[1\]/);
  assert.equal(result.last, 5_000_003);
  assert.equal(result.released, "the session is released");
});

test("uses the device that the program sets", async () => {
  const y = await inPage(async ({ ort, create, readFloats }) => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    ort.env.webgpu.device = device;
    const session = await create("double", { preferredOutputLocation: "gpu-buffer" });
    return readFloats(device, (await session.run({ x: new ort.Tensor("float32", [4]) })).y.gpuBuffer, 1);
  });
  assert.deepEqual(y, [8]);
});

test("creates sessions after the loss of a device that the program set, or chose by its adapter", async () => {
  const results = await inPage(async ({ ort, create }) => {
    const results = [];
    const run = async () => {
      const session = await create("double", { executionProviders: ["webgpu"] });
      results.push((await session.run({ x: new ort.Tensor("float32", [results.length]) })).y.data[0]);
    };
    const lose = async () => {
      const device = await ort.env.webgpu.device;
      device.destroy();
      await device.lost;
    };
    const newDevice = async () => (await navigator.gpu.requestAdapter()).requestDevice();
    ort.env.webgpu.device = await newDevice();
    await lose();
    await run();
    const own = (ort.env.webgpu.device = await newDevice());
    ort.env.webgpu.device = undefined;
    own.destroy();
    await run();
    ort.env.webgpu.adapter = await navigator.gpu.requestAdapter();
    for (let turn = 0; turn < 2; turn++) {
      await lose();
      await run();
    }
    return results;
  });
  assert.deepEqual(results, [0, 2, 4, 6]);
});

test("refuses what it cannot honour", async () => {
  const [accepted, ...refused] = await inPage(async ({ ort, create, failure }) => {
    const attempts = [
      { executionProviders: ["webnn", { name: "webgpu", preferredLayout: "NHWC" }, "wasm"], enableGraphCapture: true },
      { executionProviders: ["abacus"] },
      { preferredOutputLocation: "texture" },
    ];
    const onHost = async () => {
      const session = await create("float64", { extra: { session: { disable_cpu_ep_fallback: "1" } } });
      await session.run({ x: new ort.Tensor("float64", [1, 4]) });
    };
    return Promise.all([...attempts.map((options) => () => create("double", options)), onHost].map(failure));
  });
  assert.equal(accepted, "no error");
  const patterns = [/executionProviders.*"abacus"/, /"texture"/, /Sqrt/];
  patterns.forEach((pattern, i) => assert.match(refused[i], pattern));
});

test("exports all that onnxruntime-web does, also as its default", async () => {
  const { named, inDefault } = await inPage(async ({ ort }) => ({
    named: Object.keys(ort),
    inDefault: Object.keys(ort.default).filter((name) => ort.default[name] === ort[name]),
  }));
  const expected = [...Object.keys(await import("onnxruntime-common")), "listSupportedBackends"];
  assert.deepEqual(named.sort(), [...expected, "default"].sort());
  assert.deepEqual(inDefault.sort(), expected.sort());
});

test("runs that overlap each get their own result", async () => {
  const results = await inPage(async ({ ort, create }) => {
    const session = await create("double");
    const run = async (x) => [...(await session.run({ x: new ort.Tensor("float32", x) })).y.data];
    return Promise.all([[1], [2, 3], [4, 5], [6]].map(run));
  });
  assert.deepEqual(results, [[2], [4, 6], [8, 10], [12]]);
});
