import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { modelsFolder } from "../support/browser.js";
import { testOnBoth, visit } from "../support/site.js";
import { errorInView, press, siteFile, status, watchCanvas } from "./visitor.js";

const choose = (page, name) => page.setInputFiles("#model", siteFile(`${name}.onnx`));
const result = (page, kind) => page.getByTitle("result").filter({ hasText: kind });
const until = (page, condition, argument) => page.waitForFunction(condition, argument, { timeout: 0, polling: 100 });

async function openWhitePicture(page) {
  const white = await page.evaluate(async () => {
    const canvas = new OffscreenCanvas(32, 32);
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(4096).fill(255), 32), 0, 0);
    return [...new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer())];
  });
  await page.setInputFiles("#footage", { name: "white.png", mimeType: "image/png", buffer: Buffer.from(white) });
}

/** A canvas rounds when it divides a colour by its alpha. */
function untilMiddleIs(page, rgba) {
  const isDrawn = ([wanted, most]) =>
    wanted.every((byte, i) => Math.abs(globalThis.drawn()?.[2112 + i] - byte) <= most);
  return until(page, isDrawn, [rgba, rgba[3] < 255 ? 1 : 0]);
}

/** Asks the browser's fake camera for small frames, and keeps its tracks. */
function watchCamera() {
  const { getUserMedia } = MediaDevices.prototype;
  globalThis.tracks = [];
  navigator.mediaDevices.getUserMedia = async function () {
    await globalThis.permission;
    const stream = await getUserMedia.call(this, { video: { width: 64, height: 48 } });
    globalThis.tracks.push(...stream.getTracks());
    return stream;
  };
}
const untilTracksAre = (page, states) =>
  until(page, (states) => String(globalThis.tracks.map(({ readyState }) => readyState)) === states, states);

testOnBoth(
  "the camera outlasts bad models, which are explained in view, and it stops",
  "video",
  async (page, shown) => {
    await page.evaluate(watchCamera);
    await press(page.locator("#camera"));
    await shown(result(page, "a picture"));
    await choose(page, "broken");
    await errorInView(page, "Cannot use broken.onnx");
    await choose(page, "voice");
    await errorInView(page, /expected one input, an image .* got input float32\[\?,\?\], state/);
    await press(page.locator("#built-in"));
    await shown(result(page, "a picture"));
    await choose(page, "anchored");
    await errorInView(page, "cannot read these outputs: odds float32[1,32,1], offsets float32[1,32,6]");
    assert.ok(await page.isHidden("#view"));
    await untilTracksAre(page, "live");
    await press(page.locator("#stop"));
    await untilTracksAre(page, "ended");
    await shown(status(page, "Stopped."));
    assert.ok(await page.isHidden("#stop"));
  },
);

test("a denied camera and a bad video are explained, and a wait for the camera can be stopped", () =>
  visit(
    "video",
    async (page, shown) => {
      await page.evaluate(watchCamera);
      await page.evaluate(() => void (globalThis.permission = new Promise((...both) => (globalThis.answers = both))));
      await page.click("#camera");
      await shown(status(page, "Waiting for the camera"));
      await page.click("#stop");
      await shown(status(page, "Stopped."));
      await page.evaluate(() => globalThis.answers[0]());
      await untilTracksAre(page, "ended");

      await page.evaluate(() => {
        navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException("no", "NotAllowedError"));
      });
      await page.click("#camera");
      await errorInView(page, "camera was denied");
      await page.setInputFiles("#footage", { name: "a.webm", mimeType: "video/webm", buffer: Buffer.from("no video") });
      await errorInView(page, "cannot show a.webm");
      assert.equal(await page.inputValue("#footage"), "");
    },
    { gpu: false },
  ));

testOnBoth(
  "the video page shows a filtered picture, a matte, a segmentation, classes and boxes",
  "video",
  async (page, shown) => {
    await openWhitePicture(page);
    await untilMiddleIs(page, [64, 64, 64, 255]);
    await page.setInputFiles("#model", join(modelsFolder(), "matting.onnx"));
    await untilMiddleIs(page, [255, 255, 255, Math.round(255 / (1 + Math.exp(-0.5)))]);
    await choose(page, "segmenter");
    await untilMiddleIs(page, [158, 97, 60, 255]);
    await choose(page, "classifier");
    await shown(result(page, "classes"));
    assert.equal(await page.textContent("#classes li"), "3.00class 1");
    await choose(page, "detector");
    await shown(page.locator('rect[x="25%"][y="50%"][width="25%"][height="50%"]:only-child'));
    await choose(page, "pixel_detector");
    await shown(page.locator('rect[x="50%"][y="0%"][width="25%"][height="50%"]:only-child'));
  },
  { prepare: watchCanvas },
);

/** The bytes of a WebM file of a few frames. */
async function recordShortVideo() {
  const canvas = Object.assign(document.createElement("canvas"), { width: 32, height: 32 });
  const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: "video/webm;codecs=vp8" });
  const parts = [];
  recorder.ondataavailable = ({ data }) => data.size > 0 && parts.push(data);
  recorder.start(50);
  for (let shade = 0; parts.length < 4; shade += 40) {
    Object.assign(canvas.getContext("2d"), { fillStyle: `rgb(${shade % 256} 0 0)` }).fillRect(0, 0, 32, 32);
    await new Promise((resolve) => setTimeout(resolve, 40));
  }
  await new Promise((resolve) => Object.assign(recorder, { onstop: resolve }).stop());
  return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
}

/** Makes a loop's seek, in which a video has no frame, come just as the page is told of every other frame. */
function seekBetweenFrames() {
  const { requestVideoFrameCallback } = HTMLVideoElement.prototype;
  globalThis.frameCount = 0;
  HTMLVideoElement.prototype.requestVideoFrameCallback = function (callback) {
    return requestVideoFrameCallback.call(this, () => {
      if (globalThis.frameCount++ % 2) {
        this.currentTime = 0;
      }
      callback();
    });
  };
}

testOnBoth("a short video goes on as it loops", "video", async (page, shown) => {
  const buffer = Buffer.from(await page.evaluate(recordShortVideo));
  await page.evaluate(seekBetweenFrames);
  await page.setInputFiles("#footage", { name: "short.webm", mimeType: "video/webm", buffer });
  await until(page, () => globalThis.frameCount > 8 || !document.getElementById("problem").hidden);
  await shown(result(page, "a picture"));
  await press(page.locator("#stop"));
  await shown(status(page, "Stopped."));
  assert.ok(await page.isHidden("#view"));
});
