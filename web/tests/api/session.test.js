// Kiln's own API.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";
import { ADAPTER } from "../support/which_browser.js";

test("runs a model, and reports on what", async () => {
  const { inputs, sum, product, report } = await inPage(async ({ load, floats, list }) => {
    const session = await load("sum_and_product");
    const { sum, product } = await session.run({ a: floats([1, 2, 3, 4], [2, 2]), b: floats([5, 6, 7, 8], [2, 2]) });
    return {
      inputs: session.inputs,
      sum: [sum.dtype, sum.shape, sum.location, await list(sum)],
      product: await list(product),
      report: session.report({ sources: true }),
    };
  });
  const shape = [
    { size: null, name: "rows" },
    { size: 2, name: "" },
  ];
  assert.deepEqual(inputs[0], { name: "a", dtype: "float32", shape });
  assert.deepEqual(sum, ["float32", [2, 2], "gpu", [6, 8, 10, 12]]);
  assert.deepEqual(product, [5, 12, 21, 32]);
  assert.equal(report.adapter.name, ADAPTER);
  assert.equal(report.adapter.software, true);
  assert.deepEqual(report.host_nodes, []);
  assert.match(report.kernels[0].wgsl, /@compute/);
});

test("takes a model as a URL, a Blob, a buffer or a view into one", async () => {
  const results = await inPage(async ({ kiln, bytes, floats, list }) => {
    const model = await bytes("double.onnx");
    const padded = Uint8Array.of(255, 255, 255, ...model, 255);
    const sources = [new URL("/models/double.onnx", location), new Blob([model]), model.buffer, padded.subarray(3, -1)];
    const sessions = await Promise.all(sources.map((source) => kiln.Session.load(source)));
    return Promise.all(sessions.map(async (session) => list((await session.run({ x: floats([21]) })).y)));
  });
  assert.deepEqual(results, [[42], [42], [42], [42]]);
});

test("moves inputs and outputs of every size class without loss", async () => {
  const wrong = await inPage(async ({ kiln, load }) => {
    const session = await load("bytes");
    const wrong = [];
    for (const length of [0, 1, 3, 4097, 65535, 65537, (2 << 20) + 1, (5 << 20) + 2, (70 << 20) + 3]) {
      const data = new Uint8Array(length);
      for (let i = 0; i < length; i++) data[i] = i % 127;
      const { y, signed } = await session.run({ x: new kiln.Tensor("uint8", data) });
      data.fill(0);
      const result = await y.read();
      if (result.length !== length || result.some((value, i) => value !== 2 * (i % 127))) wrong.push(length);
      for (const tensor of [y, signed]) tensor.dispose();
    }
    return wrong;
  });
  assert.deepEqual(wrong, []);
});

test("large weights, inside the model or beside it, reach the GPU and not the heap", async () => {
  const prepare = () => {
    const { instantiate } = WebAssembly;
    WebAssembly.instantiate = async (module, imports) => {
      const { readSource } = imports.kiln;
      globalThis.readIntoHeap = 0;
      imports.kiln.readSource = (...args) => ((globalThis.readIntoHeap += args[3]), readSource(...args));
      return instantiate(module, imports);
    };
  };
  const body = async ({ load, floats }) => {
    const externalData = { "ramp.bin": "/models/ramp.bin" };
    const sessions = await Promise.all([load("weighted"), load("external", { externalData })]);
    const right = sessions.map(async (session) => {
      const y = await (await session.run({ x: floats([1]) })).y.read();
      return y.length === 5_000_003 && y.every((value, i) => value === i + 1);
    });
    return { right: await Promise.all(right), read: globalThis.readIntoHeap };
  };
  const { right, read } = await inPage(body, { prepare });
  assert.deepEqual(right, [true, true]);
  assert.ok(read > 0 && read < 1e6, `${read} bytes were read into the heap`);
});

test("state stays on the GPU, and is fed back", async () => {
  const { state, cache, branch } = await inPage(async ({ load, floats, list }) => {
    const [accumulate, append] = await Promise.all([load("accumulate"), load("append")]);
    let [state, past] = [floats([0, 0, 0, 0]), floats([], [0, 2])];
    for (let step = 0; step < 13; step++) {
      const { next } = await accumulate.run({ x: floats([1, 2, 4, 8]), state });
      const { present } = await append.run({ x: floats([step, -step - 1], [1, 2]), past });
      for (const tensor of [state, past]) tensor.dispose();
      [state, past] = [next, present];
    }
    const first = await append.run({ x: floats([100, 100], [1, 2]), past });
    await append.run({ x: floats([200, 200], [1, 2]), past });
    return { state: await list(state), cache: await list(past), branch: (await list(first.present)).slice(-2) };
  });
  const geometric = 2 - 2 ** -12;
  assert.deepEqual(state, [geometric, 2 * geometric, 4 * geometric, 8 * geometric]);
  assert.deepEqual(cache, Array.from({ length: 13 }, (_, step) => [step, -step - 1]).flat());
  assert.deepEqual(branch, [100, 100]);
});

test("a steady run creates nothing, and submits its upload, its pass and its read-back at once", async () => {
  const counts = await inPage(async ({ kiln, load, ramp, counting }) => {
    const session = await load("double");
    const counts = [];
    for (const length of [8, 1_500_000]) {
      const x = new kiln.Tensor("float32", ramp(length));
      const runs = async (count) => {
        for (let i = 0; i < count; i++) {
          const { y } = await session.run({ x });
          await y.read();
          y.dispose();
        }
      };
      await runs(4);
      counts.push(await counting(() => runs(10)));
    }
    return counts;
  });
  const steady = { buffers: 0, groups: 0, pipelines: 0, passes: 10, submits: 10 };
  assert.deepEqual(counts, [steady, steady]);
});

test("a run finds the staging buffers of the one before, though mappings arrive one at a time", async () => {
  const { buffers } = await inPage(async ({ kiln, load, ramp, counting, replacing }) => {
    const session = await load("double");
    const x = new kiln.Tensor("float32", ramp(600_000));
    const run = async () => {
      const { y } = await session.run({ x });
      await y.read();
      y.dispose();
    };
    for (let i = 0; i < 4; i++) await run();
    let [latest, awaited] = [Promise.resolve(), 0];
    const oneAtATime = (mapAsync, ...args) => {
      awaited++;
      return (latest = Promise.all([latest, mapAsync(...args)]).then(async () => {
        await new Promise((resolve) => setTimeout(resolve));
        awaited--;
      }));
    };
    const runs = async () => {
      for (let i = 0; i < 4; i++) {
        await run();
        if (awaited > 0) throw new Error(`${awaited} mappings are behind the result's`);
      }
    };
    return replacing(GPUBuffer.prototype, "mapAsync", oneAtATime, () => counting(runs));
  });
  assert.equal(buffers, 0);
});

test("runs may overlap, with changing sizes, while they compile and while they wait for a count", async () => {
  const wrong = await inPage(async ({ kiln, load, ramp, list }) => {
    const [double, nonZero] = await Promise.all([load("double"), load("non_zero")]);
    const runs = [1, 7, 40_000, 2, 7, 40_001, 0, 300].map(async (length, i) => {
      const x = new kiln.Tensor("float32", ramp(length, -i));
      const running = [double.run({ x }), nonZero.run({ x })];
      x.dispose();
      const [{ y }, { where }] = await Promise.all(running);
      const expected = [ramp(length, -i).map((value) => 2 * value), ramp(length).slice(i + 1)];
      return `${await list(y)};${await list(where)}` === expected.join(";") ? [] : [length];
    });
    return (await Promise.all(runs)).flat();
  });
  assert.deepEqual(wrong, []);
});

test("a small input decides a shape, and an output that is known on the CPU reads like any other", async () => {
  const results = await inPage(async ({ kiln, load, floats, list }) => {
    const session = await load("reshape");
    const run = async (...sizes) => {
      const shape = new kiln.Tensor("int64", BigInt64Array.from(sizes, BigInt));
      const { y, dims } = await session.run({ x: floats([1, 2, 3, 4, 5, 6]), shape });
      return [y.shape, await list(dims), (await list(y)).at(-1), dims.gpuBuffer.size >= 16];
    };
    return [await run(2, 3), await run(-1, 1)];
  });
  assert.deepEqual(results, [
    [[2, 3], [2, 3], -6, true],
    [[6, 1], [6, 1], -6, true],
  ]);
});

test("shares a device and its buffers with the application", async () => {
  const result = await inPage(async ({ kiln, load, list, gpuBuffer, readFloats }) => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const session = await load("double", { device });
    // Twelve bytes, which a kernel that reads vectors would overrun.
    const buffer = gpuBuffer(device, [1, 2, 3]);
    const x = kiln.Tensor.fromGpuBuffer("float32", buffer, [3]);
    const first = await list((await session.run({ x })).y);
    device.queue.writeBuffer(buffer, 0, Float32Array.of(10));
    const { y } = await session.run({ x });
    x.dispose();
    const second = await readFloats(device, y.gpuBuffer, 3);
    device.queue.writeBuffer(y.gpuBuffer, 0, Float32Array.of(-1));
    return { first, second, written: await list(y), kept: await readFloats(device, buffer, 3) };
  });
  assert.deepEqual(result, { first: [2, 4, 6], second: [20, 4, 6], written: [-1, 4, 6], kept: [10, 2, 3] });
});

test("outputs outlive their session, and runs under way outlive its release", async () => {
  const y = await inPage(async ({ load, floats, list }) => {
    const session = await load("double");
    const running = session.run({ x: floats([1, 2]) });
    session.release();
    return list((await running).y);
  });
  assert.deepEqual(y, [2, 4]);
});

test("the garbage collector frees outputs that were never disposed", async () => {
  const { buffers } = await inPage(async ({ kiln, load, ramp, counting, collectGarbage }) => {
    const session = await load("double");
    const x = new kiln.Tensor("float32", ramp(8));
    const forget = async () => {
      for (let i = 0; i < 20; i++) await session.run({ x });
    };
    await forget();
    for (let i = 0; i < 5; i++) await collectGarbage();
    await new Promise((resolve) => setTimeout(resolve, 200));
    return counting(forget);
  });
  assert.ok(buffers <= 1, `20 runs made ${buffers} more buffers`);
});

test("work on the CPU is reported, or is an error where it is forbidden", async () => {
  const { y, notes, refusal } = await inPage(async ({ kiln, load, list, failure }) => {
    const inputs = { x: new kiln.Tensor("float64", Float64Array.of(2, 9)) };
    const session = await load("float64");
    const y = await list((await session.run(inputs)).y);
    const refusal = await failure(async () => (await load("float64", { allowHost: false })).run(inputs));
    return { y, notes: session.report().host_nodes, refusal };
  });
  assert.deepEqual(y, [Math.SQRT2, 3]);
  assert.match(notes[0].node, /Sqrt/);
  assert.match(refusal, /Sqrt/);
});
