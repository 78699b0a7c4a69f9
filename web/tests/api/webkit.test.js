// What Kiln does differently in WebKit, whose name and gaps another browser plays here.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

function prepare() {
  const value =
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/26.0 Safari/605.1.15";
  Object.defineProperty(navigator, "userAgent", { value });
  const real = Symbol;
  globalThis.Symbol = new Proxy((name) => real(name), { get: (_, key) => (key === "dispose" ? undefined : real[key]) });
}

test("a read is not polled, and asks for one mapped range", async () => {
  const body = async ({ load, floats, list, replacing }) => {
    const session = await load("double");
    const run = async () => list((await session.run({ x: floats([1, 2]) })).y);
    await run();
    const counts = { polls: 0, ranges: 0 };
    const submit = (real, commands) => ((counts.polls += commands.length === 0), real(commands));
    const range = (real, ...args) => (counts.ranges++, real(...args));
    const watched = () => replacing(GPUBuffer.prototype, "getMappedRange", range, run);
    return { y: await replacing(GPUQueue.prototype, "submit", submit, watched), ...counts };
  };
  assert.deepEqual(await inPage(body, { prepare }), { y: [2, 4], polls: 0, ranges: 1 });
});

test("images and frames go through a canvas, which keeps nothing of the one before", async () => {
  const body = async ({ kiln, list, picture, failure, replacing }) => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 1, height: 1 });
    const imageAt = async (src) => {
      const image = Object.assign(new Image(), { src });
      await image.decode();
      return image;
    };
    const imageOf = (rgba) => (
      canvas.getContext("2d").putImageData(picture([rgba]), 0, 0),
      imageAt(canvas.toDataURL())
    );
    const foreign = await imageAt(`http://localhost:${location.port}/models/dot.gif`);
    const sources = [await imageOf([1, 2, 3, 255]), new VideoFrame(canvas, { timestamp: 0 })];
    sources.push(await imageOf([255, 0, 0, 51]));
    const copied = new Set();
    const copy = (real, from, ...rest) => (copied.add(from.source.constructor.name), real(from, ...rest));
    return replacing(GPUQueue.prototype, "copyExternalImageToTexture", copy, async () => {
      const [refusal, pixels] = [await failure(() => kiln.toPixels(foreign)), []];
      for (const source of sources) pixels.push(...(await list(await kiln.toPixels(source))));
      return { refusal, pixels, copied: [...copied] };
    });
  };
  const { refusal, pixels, copied } = await inPage(body, { prepare });
  assert.match(refusal, /cross-origin/);
  assert.deepEqual(pixels, [1, 2, 3, 255, 1, 2, 3, 255, 255, 0, 0, 51]);
  assert.deepEqual(copied, ["OffscreenCanvas"]);
});

test("a bundler's form of `using` finds what to call", async () => {
  const body = async ({ load, floats, failure }) => {
    const [session, x] = [await load("double"), floats([1])];
    const outputs = await session.run({ x });
    for (const used of [outputs, x, session]) used[Symbol.for("Symbol.dispose")]();
    return Promise.all([() => outputs.y.read(), () => x.read(), () => session.report()].map(failure));
  };
  assert.match((await inPage(body, { prepare })).join(), /is disposed.*is disposed.*is released/);
});
