// A GPU that has only WebGPU's compatibility mode.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";
import { notInFirefox } from "../support/which_browser.js";

const NEEDS_THE_MODE = notInFirefox("Firefox has no compatibility mode");

test("an adapter that has only that mode is taken, at its best limits", NEEDS_THE_MODE, async () => {
  const prepare = () => {
    const request = navigator.gpu.requestAdapter.bind(navigator.gpu);
    navigator.gpu.requestAdapter = async (options) => {
      if (options.featureLevel !== "compatibility") return null;
      globalThis.adapter = await request(options);
      return Object.defineProperty(globalThis.adapter, "features", { value: new Set() });
    };
  };
  const body = async ({ kiln, load, floats, list }) => {
    const { y } = await (await load("double")).run({ x: floats([21]) });
    const device = await kiln.defaultDevice();
    const raised = ({ limits }) => [
      limits.maxComputeInvocationsPerWorkgroup,
      limits.maxComputeWorkgroupSizeX,
      limits.maxUniformBufferBindingSize,
      limits.maxTextureDimension2D,
    ];
    const isCore = device.features.has("core-features-and-limits");
    return { best: raised(globalThis.adapter), taken: raised(device), isCore, y: await list(y) };
  };
  const { best, taken, isCore, y } = await inPage(body, { prepare });
  assert.deepEqual({ taken, isCore, y }, { taken: best, isCore: false, y: [42] });
});

test("pictures go in and out of a device at that mode's least limits", NEEDS_THE_MODE, async () => {
  const { limits, areRight, drawn, refusal } = await inPage(async ({ kiln, picture, shown, failure }) => {
    const device = await (await navigator.gpu.requestAdapter({ featureLevel: "compatibility" })).requestDevice();
    const areRight = [];
    let pixels;
    // Through a texture, as a large bitmap's bytes, and wider than any texture.
    for (const size of [
      [33, 17],
      [1031, 1100],
      [4100, 3],
    ]) {
      const image = new ImageData(...size);
      image.data.forEach((_, i) => (image.data[i] = i % 4 === 3 ? 255 : i % 251));
      pixels = await kiln.toPixels(await createImageBitmap(image), { device });
      areRight.push((await pixels.read()).every((byte, i) => byte === image.data[i]));
    }
    const canvas = new OffscreenCanvas(1, 1);
    const refusal = await failure(() => kiln.draw(canvas, pixels));
    const alpha = await kiln.toPixels(picture([[51, 0, 0, 255]]), { device });
    await kiln.draw(canvas, picture([[255, 0, 255, 255]]), { alpha });
    const { maxComputeInvocationsPerWorkgroup: threads, maxTextureDimension2D: side } = device.limits;
    return { limits: [threads, side], areRight, drawn: shown(canvas), refusal };
  });
  assert.deepEqual(limits, [128, 4096]);
  assert.deepEqual({ areRight, drawn }, { areRight: [true, true, true], drawn: [255, 0, 255, 51] });
  assert.match(refusal, /the image is 4100×3; this GPU draws at most 4096 pixels a side/);
});

test("a device at that mode's least limits multiplies matrices", NEEDS_THE_MODE, async () => {
  const y = await inPage(async ({ load, floats, list }) => {
    const device = await (await navigator.gpu.requestAdapter({ featureLevel: "compatibility" })).requestDevice();
    const x = floats(Array(200 * 200).fill(3), [200, 200]);
    return [...new Set(await list((await (await load("square", { device })).run({ x })).y))];
  });
  assert.deepEqual(y, [200 * 3 * 3]);
});
