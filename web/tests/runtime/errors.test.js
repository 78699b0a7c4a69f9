// Bad input and a failing GPU give errors that name their cause: never zeros, never a hang.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

function assertMatches(messages, patterns) {
  assert.equal(messages.length, patterns.length);
  patterns.forEach((pattern, i) => assert.match(String(messages[i]), pattern));
}

test("a browser without WebGPU, or without an adapter, is told so", async () => {
  const body = ({ load, failure }) => failure(() => load("double"));
  assert.match(await inPage(body, { prepare: () => delete Navigator.prototype.gpu }), /needs WebGPU, which is missing/);
  const prepare = () => void (navigator.gpu.requestAdapter = async () => null);
  assert.match(await inPage(body, { prepare }), /offers no adapter/);
});

test("control characters in a model's names stay text in its errors", async () => {
  const message = await inPage(async ({ kiln, bytes, failure }) => {
    const model = await bytes("double.onnx");
    const text = new TextDecoder("latin1").decode(model);
    model.set([0x1b, 0x0a], text.search(/Add|Mul/));
    return failure(() => kiln.Session.load(model));
  });
  assert.match(message, /\\x1b\\x0a/);
  assert.doesNotMatch(message, /\p{Cc}/u);
});

test("a name that is no UTF-8 is reported with replacement characters", async () => {
  const nodes = await inPage(async ({ kiln, bytes }) => {
    const model = await bytes("double.onnx");
    // The output's name is one byte, as the field 2 of its node and the field 1 of its declaration.
    for (const key of [0x12, 0x0a])
      model[model.findIndex((_, i) => `${model.slice(i, i + 3)}` === `${key},1,121`) + 2] = 0xe2;
    const session = await kiln.Session.load(model, { dimensions: { n: 4 } });
    return [session.outputs[0].name, ...session.report({ sources: true }).kernels[0].nodes];
  });
  assert.deepEqual(nodes, ["\ufffd", "Add \ufffd"]);
});

test("what cannot be loaded is named", async () => {
  const messages = await inPage(async ({ kiln, load, bytes, failure }) => [
    await failure(() => load("absent")),
    await failure(() => kiln.Session.load(42)),
    await failure(() => kiln.Session.load(new TextEncoder().encode("<!doctype html><title>Not found</title>"))),
    await failure(async () => kiln.Session.load((await bytes("double.onnx")).slice(0, 30))),
    await failure(() => load("unknown")),
    await failure(async () => kiln.Session.load(await bytes("external.onnx"))),
    await failure(() => load("external", { externalData: { "ramp.bin": new Uint8Array(8) } })),
    await failure(() => load("double", { dimensions: { n: -1 } })),
    await failure(() => load("double", { signal: AbortSignal.abort(new Error("no longer wanted")) })),
    await failure(() => load("double")),
  ]);
  assertMatches(messages, [
    /absent\.onnx: the server answered 404/,
    /expected a URL, a Blob, a stream or bytes/,
    /ONNX|HTML/,
    /ONNX|truncated/,
    /Frobnicate/,
    /"ramp.bin", but the option externalData has nothing/,
    /ramp\.bin/,
    /dimension "n"/,
    /no longer wanted/,
    /no error/,
  ]);
});

test("a bad input is named, and the session stays usable", async () => {
  const messages = await inPage(async ({ kiln, load, floats, list, failure }) => {
    const session = await load("accumulate");
    const [x, disposed, moved] = [floats([1, 2, 3, 4]), floats([0, 0, 0, 0]), new Float32Array(4)];
    const transferred = new kiln.Tensor("float32", moved);
    disposed.dispose();
    moved.buffer.transfer();
    const states = [floats([1, 2]), new kiln.Tensor("int32", new Int32Array(4)), [0, 0, 0, 0], disposed, transferred];
    const feeds = [{ x }, { x, State: x }, ...states.map((state) => ({ x, state }))];
    const messages = await Promise.all(feeds.map((inputs) => failure(() => session.run(inputs))));
    return [...messages, await list((await session.run({ x, state: x })).next)];
  });
  assertMatches(messages, [
    /missing input "state"; the model takes "x", "state"/,
    /unknown input "State"/,
    /"state".*float32\[4\].*float32\[2\]/,
    /"state".*float32\[4\].*int32\[4\]/,
    /"state": expected a Tensor/,
    /"state": the tensor is disposed/,
    /"state": the tensor's array has been transferred/,
    /^1.5,3,4.5,6$/,
  ]);
});

test("a tensor is checked when it is made", async () => {
  const messages = await inPage(async ({ kiln: { Tensor, defaultDevice }, failure, gpuBuffer }) => {
    const device = await defaultDevice();
    const attempts = [
      () => new Tensor("float", new Float32Array(1)),
      () => new Tensor("float32", new Int32Array(1)),
      () => new Tensor("float32", new Float32Array(3), [2, 2]),
      () => new Tensor("float32", new Float32Array(1), [-1, -1]),
      () => Tensor.fromGpuBuffer("float32", gpuBuffer(device, [1]), [2]),
      () => Tensor.fromGpuBuffer("float32", gpuBuffer(device, [1], GPUBufferUsage.UNIFORM), [1]),
    ];
    return Promise.all(attempts.map(failure));
  });
  assertMatches(messages, [
    /no element type "float"/,
    /as Float32Array, got Int32Array/,
    /expected 16 bytes of data, got 12/,
    /whole numbers/,
    /at least 8 bytes, got 4/,
    /the usage STORAGE/,
  ]);
});

test("use after dispose or release, or on another device, is an error", async () => {
  const messages = await inPage(async ({ load, floats, failure }) => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const [session, elsewhere] = await Promise.all([load("double"), load("double", { device })]);
    const { y } = await session.run({ x: floats([1]) });
    const strayed = await failure(() => elsewhere.run({ x: y }));
    for (let twice = 0; twice < 2; twice++) (y.dispose(), session.release());
    const attempts = [() => y.read(), () => y.gpuBuffer, () => session.run({ x: floats([1]) }), () => session.report()];
    return [strayed, ...(await Promise.all(attempts.map(failure)))];
  });
  assertMatches(messages, [/another GPUDevice/, /is disposed/, /is disposed/, /is released/, /is released/]);
});

test("a destroyed input buffer spoils what is computed from it, and nothing else", async () => {
  const messages = await inPage(async ({ kiln, load, floats, list, failure, gpuBuffer }) => {
    const session = await load("double");
    const buffer = gpuBuffer(await kiln.defaultDevice(), [1, 2, 3, 4]);
    const x = kiln.Tensor.fromGpuBuffer("float32", buffer, [4]);
    const before = await list((await session.run({ x })).y);
    buffer.destroy();
    const { y } = await session.run({ x });
    const downstream = (await session.run({ x: y })).y;
    const failures = [await failure(() => y.read()), await failure(() => downstream.read())];
    return [before, ...failures, await list((await session.run({ x: floats([5, 6, 7, 8]) })).y)];
  });
  assertMatches(messages, [/^2,4,6,8$/, /refused.*destroyed/s, /refused.*destroyed/s, /^10,12,14,16$/]);
});

test("a spoilt output stays spoilt under new dims", async () => {
  const message = await inPage(async ({ ort, create, failure, gpuBuffer }) => {
    const options = { preferredOutputLocation: "gpu-buffer", freeDimensionOverrides: { n: 4, rows: 2 } };
    const [double, pairs] = await Promise.all([create("double", options), create("sum_and_product", options)]);
    const buffer = gpuBuffer(await ort.env.webgpu.device, [1, 2, 3, 4]);
    buffer.destroy();
    const { y } = await double.run({ x: ort.Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: [4] }) });
    y.dims = [2, 2];
    return failure(async () => (await pairs.run({ a: y, b: y })).sum.getData());
  });
  assert.match(message, /refused.*destroyed/s);
});

test("a validation error in Kiln's own work ends that session, and others go on", async () => {
  const messages = await inPage(async ({ load, floats, list, failure, replacing }) => {
    const [session, neighbour] = await Promise.all([load("double"), load("double")]);
    const run = async (which) => list((await which.run({ x: floats([1]) })).y);
    await run(session);
    const tooMany = (dispatch) => dispatch(2 ** 31);
    const broken = await replacing(GPUComputePassEncoder.prototype, "dispatchWorkgroups", tooMany, () =>
      failure(() => run(session)),
    );
    const later = await failure(() => run(session));
    const { y } = await neighbour.run({ x: floats([2]) });
    return [broken, later, await list((await (await load("double")).run({ x: y })).y)];
  });
  assertMatches(messages, [/refused.*group.*2147483648/is, /refused.*group.*2147483648/is, /^8$/]);
});

test("a shader that does not compile is reported with the compiler's message", async () => {
  const messages = await inPage(async ({ load, floats, list, failure, replacing }) => {
    const session = await load("double");
    const run = async () => list((await session.run({ x: floats([1]) })).y);
    const spoil = (create, { code }) => create({ code: `${code}\nconst broken = nonsense;` });
    return [await replacing(GPUDevice.prototype, "createShaderModule", spoil, () => failure(run)), await run()];
  });
  assertMatches(messages, [/did not compile.*nonsense/s, /^2$/]);
});

test("a failed allocation says how much was needed, and a new session works", async () => {
  const messages = await inPage(async ({ load, floats, failure, replacing }) => {
    // A software adapter does not run out, so the error is played: an invalid buffer, and the word in its scope.
    let exhausted = false;
    const refuse = (create, wish) => ((exhausted = wish.size > 1e7), create(exhausted ? { ...wish, usage: 0 } : wish));
    const tell = (pop) => {
      const popped = pop();
      return exhausted ? ((exhausted = false), Promise.resolve(new GPUOutOfMemoryError("played"))) : popped;
    };
    const refused = await replacing(GPUDevice.prototype, "createBuffer", refuse, () =>
      replacing(GPUDevice.prototype, "popErrorScope", tell, () => failure(() => load("weighted"))),
    );
    const { y } = await (await load("weighted")).run({ x: floats([1]) });
    return [refused, (await y.read()).at(-1)];
  });
  assertMatches(messages, [
    /out of GPU memory for a buffer of 2000\d{4} bytes.*2000\d{4} bytes were needed in all/,
    /^5000003$/,
  ]);
});

test("a lost device rejects reads and runs, and a new session gets a new device", async () => {
  const messages = await inPage(async ({ kiln, load, floats, list, failure }) => {
    const session = await load("double");
    const run = async (which) => (await which.run({ x: floats([1]) })).y;
    const [early, late] = [await run(session), await run(session)];
    const device = await kiln.defaultDevice();
    const reading = failure(() => early.read());
    device.destroy();
    const failures = [await reading, await failure(() => late.read()), await failure(() => run(session))];
    return [...failures, await list(await run(await load("double")))];
  });
  assertMatches(messages, [/device was lost/, /device was lost/, /device was lost/, /^2$/]);
});

test("model bytes that are transferred away during the load are noticed", async () => {
  const message = await inPage(async ({ kiln, bytes, failure, replacing }) => {
    const model = await bytes("weighted.onnx");
    const transferSoon = (create, wish) => {
      if (wish.mappedAtCreation) queueMicrotask(() => model.length > 0 && model.buffer.transfer());
      return create(wish);
    };
    return replacing(GPUDevice.prototype, "createBuffer", transferSoon, () => failure(() => kiln.Session.load(model)));
  });
  assert.match(message, /transferred/);
});
