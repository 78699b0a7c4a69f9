// Images in and out, the work after a model, and state.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { inPage, REPOSITORY } from "../support/browser.js";
import { IN_FIREFOX, notInFirefox } from "../support/which_browser.js";

const READS_BITMAPS = notInFirefox("only Chromium gives a bitmap's bytes at once");

function assertNear(actual, expected, tolerance) {
  assert.equal(actual.length, expected.length);
  const wrong = actual.findIndex((value, i) => !(Math.abs(value - expected[i]) <= tolerance));
  assert.equal(wrong, -1, `element ${wrong} is ${actual[wrong]}, not ${expected[wrong]}`);
}

test("takes every kind of image", async () => {
  const results = await inPage(async ({ kiln, load, list, picture, videoOf }) => {
    const image = picture(
      [
        [10, 20, 30, 255],
        [40, 50, 60, 255],
      ],
      [
        [70, 80, 90, 255],
        [100, 110, 120, 255],
      ],
    );
    const canvas = Object.assign(document.createElement("canvas"), { width: 2, height: 2 });
    canvas.getContext("2d").putImageData(image, 0, 0);
    const element = Object.assign(new Image(), { src: canvas.toDataURL() });
    await element.decode();
    const device = await kiln.defaultDevice();
    const usage = GPUTextureUsage.COPY_DST | GPUTextureUsage.RENDER_ATTACHMENT | GPUTextureUsage.TEXTURE_BINDING;
    const texture = device.createTexture({ size: [2, 2], format: "bgra8unorm", usage });
    device.queue.copyExternalImageToTexture({ source: canvas }, { texture }, [2, 2]);
    const sources = [image, canvas, element, texture, await createImageBitmap(image), await videoOf(image)];
    sources.push(new VideoFrame(canvas, { timestamp: 0 }), await kiln.toPixels(image));
    const images = { x: { scale: 1 } };
    const session = await load("picture", { images });
    const runs = sources.map((x) => session.run({ x }));
    runs.push((await load("picture", { images, backend: "reference" })).run({ x: canvas }));
    return Promise.all(runs.map(async (run) => list((await run).y)));
  });
  for (const result of results) assert.deepEqual(result, [10, 40, 70, 100, 20, 50, 80, 110, 30, 60, 90, 120]);
});

test("takes a large bitmap's bytes itself only where they are what a canvas shows", READS_BITMAPS, async () => {
  const results = await inPage(async ({ kiln, replacing }) => {
    const [width, height] = [1031, 1100];
    const image = new ImageData(width, height);
    image.data.forEach((_, i) => (image.data[i] = i % 4 === 3 ? 255 : i % 251));
    const canvas = new OffscreenCanvas(width, height);
    canvas.getContext("2d").putImageData(image, 0, 0);
    const jpeg = await canvas.convertToBlob({ type: "image/jpeg" });
    // An EXIF segment with the one tag of orientation 3.
    const tiff = [77, 77, 0, 42, 0, 0, 0, 8, 0, 1, 1, 18, 0, 3, 0, 0, 0, 1, 0, 3, 0, 0, 0, 0, 0, 0];
    const exif = Uint8Array.of(255, 225, 0, 8 + tiff.length, ...new TextEncoder().encode("Exif\0\0"), ...tiff);
    const translucent = new ImageData(image.data.slice(), width);
    translucent.data.set([255, 0, 0, 51], image.data.length - 4);
    const wide = new ImageData(image.data, width, height, { colorSpace: "display-p3" });
    const upsideDown = new Blob([jpeg.slice(0, 2), exif, jpeg.slice(2)]);

    const results = {};
    for (const [name, source] of Object.entries({ image, jpeg, canvas, upsideDown, translucent, wide, onBgr: image })) {
      const bitmap = await createImageBitmap(source);
      const context = new OffscreenCanvas(width, height).getContext("2d");
      context.drawImage(bitmap, 0, 0);
      const { data } = context.getImageData(0, 0, width, height);
      let byBrowser = false;
      const watched = (copy, ...args) => ((byBrowser = true), copy(...args));
      const format = (real) => (name === "onBgr" ? "bgra8unorm" : real());
      const taking = () => replacing(GPU.prototype, "getPreferredCanvasFormat", format, () => kiln.toPixels(bitmap));
      const pixels = await (await replacing(GPUQueue.prototype, "copyExternalImageToTexture", watched, taking)).read();
      results[name] = { byBrowser, distance: data.reduce((most, x, i) => Math.max(most, Math.abs(x - pixels[i])), 0) };
    }
    return results;
  });
  for (const name of ["image", "jpeg"]) assert.deepEqual(results[name], { byBrowser: false, distance: 0 }, name);
  for (const name of ["canvas", "translucent", "onBgr"])
    assert.deepEqual(results[name], { byBrowser: true, distance: 0 }, name);
  assert.equal(results.upsideDown.distance, 0);
  // The GPU and the canvas round a conversion of colours differently.
  assert.ok(results.wide.byBrowser && results.wide.distance <= 1, JSON.stringify(results.wide));
});

test("takes large bitmaps faster than their staging buffers come back", READS_BITMAPS, async () => {
  const { writes, areRight } = await inPage(async ({ kiln, replacing }) => {
    const image = new ImageData(2047, 2050);
    image.data.forEach((_, i) => (image.data[i] = i % 4 === 3 ? 255 : i % 251));
    const bitmap = await createImageBitmap(image);
    let writes = 0;
    const count = (write, ...args) => (writes++, write(...args));
    const taking = () => Promise.all(Array.from({ length: 5 }, () => kiln.toPixels(bitmap)));
    const all = await replacing(GPUQueue.prototype, "writeBuffer", count, taking);
    const isRight = async (pixels) => (await pixels.read()).every((byte, i) => byte === image.data[i]);
    return { writes, areRight: await Promise.all(all.slice(-2).map(isRight)) };
  });
  assert.ok(writes > 0);
  assert.deepEqual(areRight, [true, true]);
});

test("takes a camera's YUV frames, cropped, turned and mirrored as they are shown", async () => {
  const results = await inPage(async ({ kiln, list }) => {
    // Greys of 4×4, where the full range makes luma the byte itself.
    const planes = new Uint8Array(24).fill(128).map((chroma, i) => (i < 16 ? 10 * i : chroma));
    const colorSpace = { fullRange: true, matrix: "bt709", primaries: "bt709", transfer: "iec61966-2-1" };
    const layout = { codedWidth: 4, codedHeight: 4, colorSpace, timestamp: 0 };
    const visibleRect = { x: 0, y: 2, width: 4, height: 2 };
    const results = [];
    for (const format of ["I420", "NV12"]) {
      for (const turn of [{}, { rotation: 90 }, { flip: true }]) {
        const frame = new VideoFrame(planes, { ...layout, format, visibleRect, ...turn });
        const pixels = await kiln.toPixels(frame);
        frame.close();
        results.push([pixels.shape.slice(1, 3), (await list(pixels)).filter((_, i) => i % 4 === 1)]);
      }
    }
    return results;
  });
  const upright = { size: [2, 4], greens: [80, 90, 100, 110, 120, 130, 140, 150] };
  const turned = { size: [4, 2], greens: [120, 80, 130, 90, 140, 100, 150, 110] };
  const mirrored = { size: [2, 4], greens: [110, 100, 90, 80, 150, 140, 130, 120] };
  // Firefox's frames know no rotation and no flip.
  const expected = (IN_FIREFOX ? [upright, upright, upright] : [upright, turned, mirrored]).map(({ size, greens }) => [
    size,
    greens,
  ]);
  assert.deepEqual(results, [...expected, ...expected]);
});

test("gives a frame the colours of its matrix and range, and the size at which it is shown, in a worker", async () => {
  const [Y, U, V] = [100, 90, 200];
  async function inWorker({ data: [origin, planes] }) {
    const { toPixels } = await import(`${origin}/kiln/index.js`);
    const results = [];
    for (const matrix of ["bt709", "smpte170m"]) {
      for (const fullRange of [true, false]) {
        const colorSpace = { matrix, fullRange, primaries: "bt709", transfer: "iec61966-2-1" };
        const sizes = { codedWidth: 2, codedHeight: 2, displayWidth: 4, displayHeight: 2 };
        const frame = new VideoFrame(Uint8Array.from(planes), { format: "I420", ...sizes, colorSpace, timestamp: 0 });
        results.push([...(await (await toPixels(frame)).read())]);
        frame.close();
      }
    }
    return results;
  }
  const script = `onmessage = (event) => (${inWorker})(event).catch(String).then((result) => postMessage(result))`;
  const results = await inPage(`() => new Promise((resolve) => {
    const worker = new Worker(URL.createObjectURL(new Blob([${JSON.stringify(script)}], { type: "text/javascript" })));
    worker.onmessage = ({ data }) => resolve(data);
    worker.postMessage([location.origin, [${[Y, Y, Y, Y, U, V]}]]);
  })`);
  function colourOf(red, blue, isFull) {
    const luma = isFull ? Y : ((Y - 16) * 255) / 219;
    const [b, r] = [U, V].map((chroma) => (chroma - 128) * (isFull ? 2 : 510 / 224));
    const [R, B] = [luma + r * (1 - red), luma + b * (1 - blue)];
    return [R, (luma - red * R - blue * B) / (1 - red - blue), B, 255];
  }
  // The shares of red and blue in luma, by BT.709 and BT.601.
  const shares = [
    [0.2126, 0.0722],
    [0.299, 0.114],
  ];
  const expected = shares.flatMap((pair) => [true, false].map((isFull) => colourOf(...pair, isFull)));
  assert.ok(Array.isArray(results), results);
  // Firefox's own conversion is 4.5 off in the blue of limited BT.709. A wrong matrix or range is 12 off in red.
  expected.forEach((rgba, i) => assertNear(results[i], Array(8).fill(rgba).flat(), IN_FIREFOX ? 5 : 1));
});

test("passes on each image option, and reads an output as float32 or pixels", async () => {
  const { shape, values, halves, pixels } = await inPage(async ({ kiln, load, picture }) => {
    const x = picture([
      [10, 20, 30, 255],
      [40, 50, 60, 255],
    ]);
    const options = { order: "bgr", scale: 0.1, mean: [1, 2, 3], deviation: 0.5, fit: "letterbox", padding: 100 };
    const { y } = await (await load("picture", { images: { x: { ...options, width: 2, height: 2 } } })).run({ x });
    const half = (await (await load("thumbnail", { images: { x: { scale: 1 } } })).run({ x })).y;
    const grey = new kiln.Tensor("float32", Float32Array.of(0.2, 7), [1, 2]);
    return {
      shape: y.shape,
      values: [...(await y.read())],
      halves: [...(await half.read("float32"))],
      pixels: [...(await grey.read("pixels"))],
    };
  });
  assert.deepEqual(shape, [1, 3, 2, 2]);
  assertNear(values, [4, 10, 18, 18, 0, 6, 16, 16, -4, 2, 14, 14], 1e-5);
  assert.deepEqual(halves, [10, 20, 30, 40, 50, 60, 10, 20, 30, 40, 50, 60]);
  assert.deepEqual(pixels, [51, 51, 51, 255, 255, 255, 255, 255]);
});

test("draws an output as an image, or as a frame's alpha, and reads nothing back", async () => {
  const { fused, plain, masked, kernels, reads } = await inPage(
    async ({ kiln, load, floats, picture, shown, countingReads }) => {
      const x = picture([
        [255, 0, 0, 255],
        [0, 255, 0, 255],
        [0, 0, 255, 255],
        [255, 255, 0, 255],
      ]);
      const session = await load("picture", { images: { x: {}, y: { order: "bgr" } } });
      const canvas = new OffscreenCanvas(1, 1);
      const drawn = async (...what) => (await kiln.draw(canvas, ...what), shown(canvas));
      const { result, reads } = await countingReads(async () => ({
        fused: await drawn((await session.run({ x })).y),
        plain: await drawn(floats([0, 1, 0.2, 0.4, 0.6, 0.8], [3, 2, 1])),
        masked: await drawn(x, { alpha: floats([0.2, 1], [1, 1, 1, 2]) }),
        kernels: session.report().kernels.length,
      }));
      return { ...result, reads };
    },
  );
  assert.deepEqual(fused, [0, 0, 255, 255, 0, 255, 0, 255, 255, 0, 0, 255, 0, 255, 255, 255]);
  assert.deepEqual(plain, [0, 51, 153, 255, 255, 102, 204, 255]);
  assert.deepEqual(masked, [255, 0, 0, 51, 0, 255, 0, 102, 0, 0, 255, 204, 255, 255, 0, 255]);
  assert.deepEqual({ kernels, reads }, { kernels: 1, reads: 0 });
});

test("finds the best classes and boxes, and crops them", async () => {
  const found = await inPage(async ({ kiln, floats, list, picture }) => {
    const logits = floats([1, 5, 3, 9, 2, 4], [2, 3]);
    const { values, indices } = await kiln.topK(logits, 2);
    const boxes = floats([0, 0, 4, 4, 0, 0, 4, 5, 0, 0, 4, 3, 6, 6, 8, 8, 9, 9, 10, 10], [1, 5, 4]);
    const scores = floats([0, 0.75, 0, 0, 0.875, 0, 1, 0, 0.625, 0, 0.5625, 0, 1, 0.25, 0], [1, 5, 3]);
    const image = picture([0, 40, 80, 120].map((red) => [red, 0, 0, 255]));
    const crops = await kiln.crop(image, floats([0.5, 0, 1, 1, 0.125, 0, 0.625, 1], [2, 4]), { width: 2, height: 1 });
    return {
      top: [await list(values), await list(indices)],
      best: await list(await kiln.argMax(logits, 0)),
      boxes: await list(await kiln.suppress(boxes, scores, { background: 0, limit: 4 })),
      centred: await list(await kiln.suppress(floats([4, 6, 2, 4], [1, 4]), floats([1]), { centred: true, limit: 2 })),
      crops: [crops.shape, (await list(crops)).filter((_, i) => i % 4 === 0)],
    };
  });
  const none = [0, 0, 0, 0, 0, -1];
  assert.deepEqual(found, {
    top: [
      [5, 3, 9, 4],
      [1, 2, 0, 2],
    ],
    best: [1, 0, 1],
    boxes: [[0, 0, 4, 5, 0.875, 1], [0, 0, 4, 3, 0.625, 2], [6, 6, 8, 8, 0.5625, 1], none].flat(),
    centred: [3, 4, 5, 8, 1, 0, ...none],
    crops: [
      [2, 1, 2, 4],
      [80, 120, 20, 60],
    ],
  });
});

test("keeps state as ONNX Runtime's CPU does, while frames overlap and their size and ratio change", async () => {
  const { frames, names, refusal } = await inPage(async ({ kiln, load, list, failure }) => {
    const clip = await (await fetch("/models/clip.json")).json();
    const state = { r1o: "r1i", r2o: "r2i", r3o: "r3i", r4o: "r4i" };
    const session = await load("matting", { images: { src: {} }, state });
    const setting = new Float32Array(1);
    const downsample_ratio = new kiln.Tensor("float32", setting);
    const runs = clip.map(({ width, height, pixels, ratio, reset }) => {
      const layout = { format: "RGBA", codedWidth: width, codedHeight: height, timestamp: 0 };
      const src = new VideoFrame(Uint8Array.from(pixels), layout);
      if (reset) session.reset();
      setting[0] = ratio;
      const running = session.run({ src, downsample_ratio });
      src.close();
      return running;
    });
    const outputs = await Promise.all(runs);
    const flood = () => Array.from({ length: 17 }, () => session.run({ src: new ImageData(34, 48), downsample_ratio }));
    return {
      frames: await Promise.all(outputs.map(async ({ pha }, i) => [await list(pha), clip[i].pha])),
      names: Object.keys(outputs[0]),
      refusal: await failure(() => Promise.all(flood())),
    };
  });
  assert.equal(frames.length, 15);
  for (const [actual, expected] of frames) assertNear(actual, expected, 1e-5);
  assert.deepEqual(names, ["fgr", "pha"]);
  assert.match(refusal, /16 frames are already waiting/);
});

test("mats VideoFrames onto a canvas, and reads nothing back", async () => {
  const { reads, pixel } = await inPage(async ({ kiln, load, floats, shown, countingReads }) => {
    const state = { r1o: "r1i", r2o: "r2i", r3o: "r3i", r4o: "r4i" };
    const session = await load("matting", { images: { src: {} }, state });
    const canvas = new OffscreenCanvas(1, 1);
    const layout = { format: "RGBA", codedWidth: 64, codedHeight: 64, timestamp: 0 };
    const { reads } = await countingReads(async () => {
      for (let i = 0; i < 5; i++) {
        const src = new VideoFrame(new Uint8Array(64 * 64 * 4).fill(255), layout);
        const { pha } = await session.run({ src, downsample_ratio: floats([0.25]) });
        await kiln.draw(canvas, src, { alpha: pha });
        src.close();
      }
    });
    return { reads, pixel: shown(canvas).slice(0, 4) };
  });
  // On white the state is 2 - 2^-4 after five frames, and alpha the sigmoid of half of that.
  assert.deepEqual({ reads, pixel }, { reads: 0, pixel: [255, 255, 255, 185] });
});

test("names the cause where there is no picture, and stays usable", async () => {
  const { messages, after } = await inPage(async ({ kiln, load, failure, floats, list, picture }) => {
    const image = picture([[1, 2, 3, 255]]);
    const session = await load("picture", { images: { x: { scale: 1 } } });
    const bitmap = await createImageBitmap(image);
    const frame = new VideoFrame(bitmap, { timestamp: 0 });
    frame.close();
    bitmap.close();
    const foreign = Object.assign(new Image(), { src: `http://localhost:${location.port}/models/dot.gif` });
    await foreign.decode();
    const flat = new OffscreenCanvas(1, 1);
    flat.getContext("2d");
    const actions = [document.createElement("video"), frame, bitmap, foreign].map((x) => () => session.run({ x }));
    actions.push(
      async () => (await load("picture")).run({ x: image }),
      () => load("picture", { images: { x: { std: 2 } } }),
      () => load("accumulate", { state: { state: "next" } }),
      () => kiln.draw(flat, image),
      () => kiln.draw(new OffscreenCanvas(1, 1), floats([1, 2])),
    );
    const messages = [];
    for (const action of actions) messages.push(await failure(action));
    return { messages, after: await list((await session.run({ x: image })).y) };
  });
  [
    /^input "x": the video has no frame yet/,
    /^input "x": the VideoFrame is closed/,
    /^input "x": the ImageBitmap is closed/,
    /^input "x": the image is cross-origin/,
    /name it in the option images/,
    /^image "x": there is no option "std"/,
    /^state: the model has no output "state"; it has "next"/,
    /already has a 2D or WebGL context/,
    /expected an image .* got float32\[2\]/,
  ].forEach((pattern, i) => assert.match(messages[i], pattern));
  assert.deepEqual(after, [1, 2, 3]);
});

test("runs the README's program from video to canvas", async () => {
  const [, program] = /## Video to canvas.*?```js\n(.*?)```/s.exec(readFileSync(join(REPOSITORY, "README.md"), "utf8"));
  const pixel = await inPage(
    async ({ shown, videoOf }) => {
      await videoOf(new ImageData(new Uint8ClampedArray(64 * 64 * 4).fill(255), 64));
      const canvas = document.body.appendChild(document.createElement("canvas"));
      document.head.append(Object.assign(document.createElement("base"), { href: "/models/" }));
      // A canvas gives its pixels only until the browser has presented them.
      const { promise, resolve } = Promise.withResolvers();
      const { submit } = GPUQueue.prototype;
      let pixel;
      GPUQueue.prototype.submit = function (commands) {
        submit.call(this, commands);
        if (canvas.width === 64 && (pixel = shown(canvas).slice(0, 4))[3] > 184) resolve(pixel);
      };
      await import(URL.createObjectURL(new Blob([globalThis.program], { type: "text/javascript" })));
      return promise;
    },
    {
      prepare: `globalThis.program = ${JSON.stringify(program)};
        document.head.append(Object.assign(document.createElement("script"), {
          type: "importmap", text: '{ "imports": { "kiln-onnx": "/kiln/index.js" } }' })) `,
    },
  );
  // On white the state tends to 2 and alpha to sigmoid(1), which is 186. The fifth frame is the first above 184.
  assert.deepEqual(pixel, [255, 255, 255, 185]);
});
