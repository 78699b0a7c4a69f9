// The order in which the browser gets a model's pipelines.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

test("the browser has a few pipelines at a time, the longest first, whether or not it tells its cores", async () => {
  const prepare = () => Object.defineProperty(navigator, "hardwareConcurrency", { value: undefined });
  const body = async ({ floats, list, load, replacing }) => {
    const lengths = [];
    let [pending, most] = [0, 0];
    const { promise: allGenerated, resolve } = Promise.withResolvers();
    const held = async (create, wish) => {
      most = Math.max(most, ++pending);
      await allGenerated;
      return create(wish).finally(() => pending--);
    };
    const measured = (create, wish) => (wish.code.includes("sizes") && lengths.push(wish.code.length), create(wish));
    // The plan's one buffer of uniforms is made once all its shaders are written.
    const watched = (create, wish) => (wish.usage & GPUBufferUsage.UNIFORM && resolve(), create(wish));
    // Under this profile each output keeps a pipeline of its own.
    const options = { deviceProfile: "swiftshader" };
    const session = await replacing(GPUDevice.prototype, "createComputePipelineAsync", held, () =>
      replacing(GPUDevice.prototype, "createShaderModule", measured, () =>
        replacing(GPUDevice.prototype, "createBuffer", watched, () => load("powers", options)),
      ),
    );
    const inputs = session.inputs.map(({ name, shape }) => [name, floats(new Array(shape[0].size).fill(2))]);
    const outputs = Object.values(await session.run(Object.fromEntries(inputs)));
    return { lengths, most, powers: await Promise.all(outputs.map(async (y) => (await list(y))[0])) };
  };
  const { lengths, most, powers } = await inPage(body, { prepare });
  assert.deepEqual(
    powers,
    Array.from({ length: 20 }, (_, i) => 2 ** (i + 2)),
  );
  assert.equal(lengths.length, 20);
  assert.equal(most, 12);
  const queued = lengths.slice(most);
  assert.deepEqual(
    queued,
    queued.toSorted((a, b) => b - a),
  );
});
