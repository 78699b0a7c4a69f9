// Tensors that stay on the GPU: caches, chains of sessions and what is too large for one buffer.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

test("a cache grows in place, and its tensors stay values", async () => {
  const { counts, short, left, right } = await inPage(async ({ kiln, load, floats, list, counting, readFloats }) => {
    const session = await load("append_to_rows");
    const append = async (past, value) => (await session.run({ past, x: floats([value, -value], [2, 1]) })).present;
    let past = floats([], [2, 0]);
    for (const value of [1, 2, 3]) await (past = await append(past, value)).finished();
    const short = past;
    const counts = await counting(async () => {
      for (let value = 4; value <= 20; value++) await (past = await append(past, value)).finished();
    });
    const [left, right] = [await append(past, 21), await append(past, 22)];
    const exposed = await readFloats(await kiln.defaultDevice(), left.gpuBuffer, 42);
    return { counts, short: await list(short), left: exposed, right: await list(right) };
  });
  const rows = (...values) => [...values, ...values.map((value) => -value)];
  const twenty = Array.from({ length: 20 }, (_, i) => i + 1);
  assert.deepEqual(counts, { buffers: 0, groups: 0, pipelines: 0, passes: 17, submits: 17 });
  assert.deepEqual([short, left, right], [rows(1, 2, 3), rows(...twenty, 21), rows(...twenty, 22)]);
});

test("an input and an output may be larger than any buffer", async () => {
  const { wrong, message } = await inPage(async ({ kiln, load, ramp, failure }) => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    // No device offers less than 256 MiB, so this one only says that it does.
    const limits = { maxBufferSize: 1 << 20, maxStorageBufferBindingSize: 1 << 19 };
    for (const name in device.limits) limits[name] ??= device.limits[name];
    Object.defineProperty(device, "limits", { value: limits });
    const session = await load("double", { device });
    const { y } = await session.run({ x: new kiln.Tensor("float32", ramp(700_001)) });
    const values = await (await session.run({ x: y })).y.read();
    const wrong = 700_001 - values.filter((value, i) => value === 4 * i).length;
    return { wrong, message: await failure(() => y.gpuBuffer) };
  });
  assert.equal(wrong, 0);
  assert.match(message, /takes 2800004 bytes, more than one GPUBuffer can hold/);
});

test("a text encoder, four guided steps and a decoder read back only the image", async () => {
  const results = await inPage(async ({ kiln, load, floats, countingReads }) => {
    const { prompts, sigmas, noise, image } = await (await fetch("/models/diffusion.json")).json();
    const results = [];
    for (const form of ["plain", "optimised", "fused"]) {
      const names = ["text_encoder", "guided_step", "decoder"];
      const [encoder, step, decoder] = await Promise.all(names.map((name) => load(`${name}_${form}`)));
      const { result: pixels, reads } = await countingReads(async () => {
        const context = (await encoder.run({ ids: new kiln.Tensor("int32", Int32Array.from(prompts), [2, 5]) })).y;
        let latent = floats(noise, [1, 4, 8, 8]);
        for (let i = 0; i < 4; i++) {
          latent = (await step.run({ latent, context, sigma: floats([sigmas[i]]), next: floats([sigmas[i + 1]]) })).y;
        }
        return (await decoder.run({ latent })).y.read();
      });
      const error = Math.hypot(...image.map((value, i) => value - pixels[i])) / Math.hypot(...image);
      results.push({ form, reads, error });
    }
    return results;
  });
  for (const { form, reads, error } of results) {
    assert.equal(reads, 1, form);
    assert.ok(error < 1e-4, `${form}: ${error}`);
  }
});
