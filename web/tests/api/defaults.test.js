// What a program gets without asking: fresh random numbers, memory that is given back, and a back end that works.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";
import { notInFirefox } from "../support/which_browser.js";

test("pages draw other random numbers, unless the session or the node has a seed", async () => {
  const visit = () =>
    inPage(async ({ load, floats, list }) => {
      const draws = async (options) => {
        const session = await load("random", options);
        const runs = [await session.run({ x: floats([0, 0, 0, 0]) }), await session.run({ x: floats([0, 0, 0, 0]) })];
        const of = (name) => Promise.all(runs.map((outputs) => list(outputs[name])));
        return { y: await of("y"), seeded: await of("seeded") };
      };
      return { plain: await draws(), withSeed: await draws({ seed: 5 }) };
    });
  const [first, second] = [await visit(), await visit()];
  assert.notDeepEqual(first.plain.y[0], second.plain.y[0]);
  assert.deepEqual(first.plain.seeded, second.plain.seeded);
  assert.notDeepEqual(...first.plain.seeded);
  assert.deepEqual(first.withSeed, second.withSeed);
  assert.notDeepEqual(...first.withSeed.y);
});

test("pools shrink to nothing once all is released, and while another session runs on", async () => {
  const { busy, beside } = await inPage(async ({ kiln, load, floats, watchMemory, until, picture }) => {
    const held = watchMemory();
    const [session, small] = [await load("double"), await load("double")];
    const { y } = await session.run({ x: floats(new Float32Array(3_000_000)) });
    await y.read("float32");
    const largest = await kiln.argMax(y);
    const pixels = await kiln.toPixels(await createImageBitmap(picture([[1, 2, 3, 4]])));
    session.release();
    for (const tensor of [y, largest, pixels]) tensor.dispose();
    const busy = held();
    while (held() > 100_000) {
      const outputs = await small.run({ x: floats([1]) });
      await outputs.y.read();
      outputs.y.dispose();
    }
    const beside = held();
    small.release();
    await until(() => held() === 0);
    return { busy, beside };
  });
  assert.ok(busy > 12_000_000 && beside > 0, `${busy}, then ${beside}`);
});

test("runs whose outputs are never read wait for the GPU", async () => {
  const ahead = await inPage(async ({ kiln, load, floats }) => {
    const { queue } = await kiln.defaultDevice();
    const session = await load("double");
    const x = floats(new Float32Array(500_000));
    let [unfinished, most] = [0, 0];
    for (let run = 0; run < 40; run++) {
      (await session.run({ x })).y.dispose();
      most = Math.max(most, ++unfinished);
      void queue.onSubmittedWorkDone().then(() => unfinished--);
    }
    return most;
  });
  assert.ok(ahead <= 10, `${ahead} runs ahead`);
});

test("run and fetches compute only the outputs they name", async () => {
  const result = await inPage(async ({ ort, load, create, floats, list, failure, watchMemory }) => {
    const [own, compatible] = [await load("spread"), await create("spread")];
    const held = watchMemory();
    const outputs = await own.run({ x: floats([2]) }, { outputs: ["small"] });
    const fetched = await compatible.run({ x: new ort.Tensor("float32", [3]) }, ["small"]);
    return {
      names: [Object.keys(outputs), Object.keys(fetched)],
      values: [...(await list(outputs.small)), ...fetched.small.data],
      isSmall: held() < 100_000,
      unknown: await failure(() => own.run({ x: floats([2]) }, { outputs: ["tiny"] })),
    };
  });
  assert.deepEqual(result, {
    names: [["small"], ["small"]],
    values: [-2, -3],
    isSmall: true,
    unknown: 'outputs: expected some of "small", "large", got "tiny"',
  });
});

test("using disposes sessions, tensors and all of a run's outputs", async () => {
  const messages = await inPage(`async ({ load, floats, failure }) => {
    const later = [];
    {
      using session = await load("spread");
      using x = floats([2]);
      using outputs = await session.run({ x });
      later.push(() => session.run({}), () => x.read(), () => outputs.small.read(), () => outputs.large.read());
    }
    return Promise.all(later.map(failure));
  }`);
  assert.deepEqual(messages, ["the session is released", ...Array(3).fill("the tensor is disposed")]);
});

/** A browser may finalize in any order. Here other objects wait until a task after the newest array. */
function finalizeArraysFirst() {
  let afterArray = Promise.resolve();
  globalThis.FinalizationRegistry = class extends FinalizationRegistry {
    constructor(callback) {
      super(({ value, resume }) => {
        if (!resume) return afterArray.then(() => callback(value));
        callback(value);
        setTimeout(resume);
      });
    }
    register(target, value, token) {
      const held = { value };
      if (target instanceof ArrayBuffer) afterArray = new Promise((resolve) => (held.resume = resolve));
      super.register(target, held, token);
    }
  };
}

for (const [order, prepare, options = {}] of [
  ["the browser's order", undefined],
  ["another order", finalizeArraysFirst, notInFirefox("the order is played on Chromium's collector")],
]) {
  test(`outputs that are dropped hold a bounded amount, finalized in ${order}`, options, async () => {
    const most = await inPage(
      async ({ load, floats, watchMemory }) => {
        const session = await load("spread");
        const held = watchMemory();
        let most = 0;
        for (let run = 0; run < 100; run++) {
          const { small } = await session.run({ x: floats([run]) });
          await small.read();
          most = Math.max(most, held());
        }
        return most;
      },
      { prepare },
    );
    // All of them would take 800 MB.
    assert.ok(most < 160e6, `${most} bytes`);
  });
}

test("a shader that does not compile at the first run falls back", async () => {
  const result = await inPage(async ({ ort, create, replacing }) => {
    const session = await create("double");
    const run = async (...values) => [...(await session.run({ x: new ort.Tensor("float32", values) })).y.data];
    const spoil = (real, { code }) => real({ code: `${code} }` });
    const values = await replacing(GPUDevice.prototype, "createShaderModule", spoil, async () => [
      ...(await Promise.all([run(1, 2), run(3)])),
      await run(4, 5, 6),
    ]);
    const { backend, fallbacks } = session.report();
    return { values, backend, reasons: fallbacks.map(({ reason }) => reason.split(":")[0]) };
  });
  assert.deepEqual(result.values, [[2, 4], [6], [8, 10, 12]]);
  assert.equal(result.backend, "cpu");
  assert.deepEqual(result.reasons, ["a shader did not compile"]);
});

test("a shader that has failed before anyone waits for it falls back, at load and in a run", async () => {
  const backends = await inPage(async ({ load, floats, replacing }) => {
    // With such a clock each step of compiling gets a task of its own.
    let now = 0;
    performance.now = () => (now += 100);
    const refuse = () => Promise.reject(new Error("played"));
    return replacing(GPUDevice.prototype, "createComputePipelineAsync", refuse, async () => {
      const fixed = await load("double", { fallbacks: ["cpu"], dimensions: { n: 2 } });
      const dynamic = await load("double", { fallbacks: ["cpu"] });
      await dynamic.run({ x: floats([1, 2]) });
      return [fixed, dynamic].map((session) => session.report().backend);
    });
  });
  assert.deepEqual(backends, ["cpu", "cpu"]);
});

test("a shader that does not compile spoils no model that compiles beside it", async () => {
  const backends = await inPage(async ({ load, floats, replacing }) => {
    const sessions = [await load("grow", { fallbacks: ["cpu"] }), await load("double", { fallbacks: ["cpu"] })];
    // With such a clock no task comes between the two.
    performance.now = () => 0;
    const spoil = (real, { code }) => real({ code: code.replaceAll(" = exp(", " = nonsense(") });
    await replacing(GPUDevice.prototype, "createShaderModule", spoil, () =>
      Promise.all(sessions.map((session) => session.run({ x: floats([1, 2]) }))),
    );
    return sessions.map((session) => session.report().backend);
  });
  assert.deepEqual(backends, ["cpu", "gpu"]);
});

test("a run that falls back is right although its session is released meanwhile", async () => {
  const values = await inPage(async ({ load, floats, list, replacing }) => {
    const session = await load("double", { fallbacks: ["cpu"] });
    const spoil = (real, { code }) => real({ code: `${code} }` });
    return replacing(GPUDevice.prototype, "createShaderModule", spoil, async () => {
      const running = session.run({ x: floats([1, 2]) });
      session.release();
      return list((await running).y);
    });
  });
  assert.deepEqual(values, [2, 4]);
});

test("verify compares the plans that real inputs use, also through ort.js", async () => {
  const { refusal, value, backend } = await inPage(async ({ ort, load, create, floats, failure, replacing }) => {
    const [own, compatible] = [await load("grow", { verify: {} }), await create("grow", { verify: {} })];
    await own.run({ x: floats([1]) });
    const spoil = (real, { code }) => real({ code: code.replaceAll(" = exp(", " = exp2(") });
    return replacing(GPUDevice.prototype, "createShaderModule", spoil, async () => ({
      refusal: await failure(() => own.run({ x: floats([1, 2, 3, 4, 5]) })),
      value: (await compatible.run({ x: new ort.Tensor("float32", [1, 2, 3, 4, 5]) })).y.data[0],
      backend: compatible.report().backend,
    }));
  });
  assert.match(refusal, /failed verification.*Exp grow/);
  assert.ok(Math.abs(value - Math.E) < 1e-5);
  assert.equal(backend, "cpu");
});

test("with no provider named, the CPU back end comes before a software adapter", async () => {
  const backends = await inPage(async ({ create }) => {
    const settings = [{}, { preferredOutputLocation: "gpu-buffer" }, { executionProviders: ["webgpu", "wasm"] }];
    const sessions = await Promise.all(
      settings.map((options) => create("double", { executionProviders: [], ...options })),
    );
    return sessions.map((session) => session.report().backend);
  });
  assert.deepEqual(backends, ["cpu", "gpu", "gpu"]);
});
