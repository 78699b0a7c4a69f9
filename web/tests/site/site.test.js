// Each page of the demo site.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { modelsFolder } from "../support/browser.js";
import { addToSite, visit as visitSite } from "../support/site.js";
import { ADAPTER, IN_FIREFOX, PROFILE } from "../support/which_browser.js";

let site;

function visit(name, use) {
  site = addToSite(join(import.meta.dirname, "site_models.py"));
  addToSite(join(import.meta.dirname, "../chat/chat_models.py"));
  return visitSite(name, use, { prepare: (page) => page.addInitScript(watchCanvas) });
}

/** Keeps each picture that the page draws, which is gone once it has been presented. */
function watchCanvas() {
  // Firefox runs this in the blank page before, too.
  if (!isSecureContext) return;
  let canvas;
  const { getCurrentTexture } = GPUCanvasContext.prototype;
  GPUCanvasContext.prototype.getCurrentTexture = function () {
    ({ canvas } = this);
    return getCurrentTexture.call(this);
  };
  const { submit } = GPUQueue.prototype;
  GPUQueue.prototype.submit = function (commands) {
    submit.call(this, commands);
    if (!canvas) return;
    const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    context.drawImage(canvas, 0, 0);
    globalThis.drawn = context.getImageData(0, 0, canvas.width, canvas.height).data;
    canvas = undefined;
  };
}

async function loadFromHub(page, shown, name) {
  await page.fill("[name=model]", `kiln-tests/${name}`);
  await page.click("#loader button");
  await shown(page.locator("#ask button:first-of-type:enabled"));
  assert.equal(await page.locator("progress").last().getAttribute("value"), "100");
  await page.locator("#ask button").first().click();
}

test("the shader fills its canvas with colours, and shows its code", () =>
  visit("index", async (page, shown) => {
    await shown(page.getByTitle("frame"));
    assert.match(await page.textContent("#wgsl"), /@compute/);
    assert.ok((await page.evaluate(() => new Set(new Uint32Array(globalThis.drawn.buffer)).size)) > 1000);
  }));

async function openWhitePicture(page) {
  const white = await page.evaluate(async () => {
    const canvas = new OffscreenCanvas(32, 32);
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(4096).fill(255), 32), 0, 0);
    return [...new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer())];
  });
  await page.setInputFiles("#footage", { name: "white.png", mimeType: "image/png", buffer: Buffer.from(white) });
}

function untilMiddleIs(page, rgba) {
  const isDrawn = ([wanted, most]) => wanted.every((byte, i) => Math.abs(globalThis.drawn?.[2112 + i] - byte) <= most);
  // Firefox's canvas rounds down when it divides a colour by its alpha.
  return page.waitForFunction(isDrawn, [rgba, IN_FIREFOX && rgba[3] < 255 ? 1 : 0], { timeout: 0, polling: 200 });
}

test("the video page explains a denied camera, and filters an allowed one", () =>
  visit("video", async (page, shown) => {
    await page.evaluate(() => {
      navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException("no", "NotAllowedError"));
    });
    await page.click("#camera");
    assert.match(await page.getByRole("alert").textContent(), /camera was denied/);
    await page.evaluate(() => {
      const canvas = Object.assign(document.createElement("canvas"), { width: 32, height: 32 });
      const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white" });
      setInterval(() => context.fillRect(0, 0, 32, 32), 500);
      navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();
    });
    await page.click("#camera");
    await untilMiddleIs(page, [64, 64, 64, 255]);
    await shown(page.getByTitle("frame"));
  }));

test("the video page shows a matte and a segmentation", () =>
  visit("video", async (page) => {
    await page.setInputFiles("#model", join(modelsFolder(), "matting.onnx"));
    await openWhitePicture(page);
    await untilMiddleIs(page, [255, 255, 255, Math.round(255 / (1 + Math.exp(-0.5)))]);
    await page.setInputFiles("#model", join(site, "segmenter.onnx"));
    await untilMiddleIs(page, [158, 97, 60, 255]);
  }));

test("the video page shows classes and boxes", () =>
  visit("video", async (page, shown) => {
    await page.setInputFiles("#model", join(site, "classifier.onnx"));
    await openWhitePicture(page);
    await shown(page.locator("#classes li"));
    assert.equal(await page.textContent("#classes li"), "3.00class 1");
    await page.setInputFiles("#model", join(site, "detector.onnx"));
    await shown(page.locator("rect"));
    assert.equal(await page.innerHTML("#boxes"), '<rect x="25%" y="50%" width="25%" height="50%"></rect>');
  }));

test("the search page ranks passages", () =>
  visit("search", async (page, shown) => {
    await loadFromHub(page, shown, "embedder");
    await shown(page.locator("#results li"));
    assert.match(await page.textContent("#results li"), /^1\.00Clay is shaped/);
    assert.match(await page.textContent("#meter"), /query [\d.]+ ms/);
  }));

test("the chat page streams answers, regenerates one, and stops one", () =>
  visit("chat", async (page, shown) => {
    const said = () => page.locator("#messages span").allTextContents();
    const [question, answer] = [await page.inputValue("[name=text]"), "Hi there, 😀é!"];
    await loadFromHub(page, shown, "talker");
    await shown(page.locator("#again:enabled"));
    assert.match(await page.textContent("#meter"), /token [\d.]+ ms/);
    await page.click("#again");
    await shown(page.locator("#again:enabled"));
    assert.deepEqual(await said(), [question, answer]);
    assert.match(await page.textContent("#meter"), /cached [1-9]\d* of/);

    await page.fill("[name=text]", "<b>more</b>");
    // In one task, since this model is quicker than a click.
    await page.evaluate(() => ["send", "stop"].forEach((id) => document.getElementById(id).click()));
    await shown(page.locator("#again:enabled"));
    assert.deepEqual(await said(), [question, answer, "<b>more</b>", ""]);
    await page.click("#again");
    await shown(page.locator("#again:enabled"));
    assert.deepEqual(await said(), [question, answer, "<b>more</b>", answer]);
  }));

test("a dropped model is verified, timed and described, and its names stay text", () =>
  visit("check", async (page, shown) => {
    const name = "<img src=a>";
    await page.fill("[name=dimensions]", "height=16 width=16");
    const dataTransfer = await page.evaluateHandle(async (name) => {
      const bytes = new Uint8Array(await (await fetch("models/edges.onnx")).arrayBuffer());
      // Names of the same length leave the file sound.
      const renamed = String.fromCharCode(...bytes).replaceAll("strength", "<b>x</b>");
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(renamed, (letter) => letter.charCodeAt(0))], name));
      return transfer;
    }, name);
    await page.dispatchEvent("body", "drop", { dataTransfer });
    await shown(page.locator("#verify .passed"));
    assert.match(await page.textContent("#report"), /ReduceL2 <b>x<\/b>/);
    assert.match(await page.textContent("#benchmark"), /ms a run.*first ever.*95th percentile/);
    assert.match(await page.textContent("#profile"), /By operators.*GFLOP\/s.*Upload frame/);
    assert.equal(await page.locator("section b, img").count(), 0);
  }));

test("the self-test runs the fault cases, and reports what a faulty GPU gets wrong", () =>
  visit("check", async (page, shown) => {
    // cases.test.js runs them all.
    await page.route("**/cases.json", (route) => {
      const cases = JSON.parse(readFileSync(join(site, "cases/cases.json")));
      assert.ok(cases.length >= 23);
      return route.fulfill({ json: cases.filter(({ folder }) => /^(softmax|int64|empty)/.test(folder)) });
    });
    await page.evaluate(() => {
      const { createShaderModule } = GPUDevice.prototype;
      GPUDevice.prototype.createShaderModule = function ({ code }) {
        return createShaderModule.call(this, { code: code.replaceAll(/\bexp\(/g, "abs(") });
      };
    });
    await page.click("#self-test");
    await shown(page.locator("#outcome"));
    assert.match(
      await page.inputValue("#outcome"),
      new RegExp(`2 passed, 1 failed.*${ADAPTER}.*softmax-masked-row: WRONG`, "s"),
    );
  }));

test("the measure page compares both runtimes, and its report is saved and sent nowhere", () =>
  visit("measure", async (page, shown) => {
    // Each start of onnxruntime-web takes seconds.
    await page.route("**/titles.json", (route) => route.fulfill({ json: ["Words"] }));
    await page.reload();
    const requests = [];
    page.on("request", (request) => requests.push(request));
    await page.click("#start");
    await shown(page.locator("#outcome"));
    assert.match(await page.textContent("#summary"), /at [\d.]+× the speed.* 1 of 1 workloads/);
    assert.match(await page.textContent("#meter"), new RegExp(`status done.*profile ${PROFILE}`));
    const [ratio, kiln, ort] = await page.locator("#workloads li").first().locator("b, .time").allTextContents();
    assert.ok(Math.abs((parseFloat(ratio) * parseFloat(kiln)) / parseFloat(ort) - 1) < 0.06);

    const [saved] = await Promise.all([page.waitForEvent("download"), page.click("#save")]);
    const report = readFileSync(await saved.path(), "utf8");
    assert.equal(report, await page.inputValue("#report"));
    assert.match(report, new RegExp(`profile ${PROFILE}, on ${ADAPTER}`));
    assert.match(report, /version 1\..*Words: [\d.]+×.*Kiln: [\d.]+ ms/s);
    assert.ok(requests.length > 0);
    for (const request of requests) {
      const { origin, search } = new URL(request.url());
      assert.deepEqual([request.method(), origin, search], ["GET", new URL(page.url()).origin, ""]);
    }
  }));

test("the measure page shows failures and wrong answers, goes on after them, and can be stopped", () =>
  visit("measure", async (page, shown) => {
    await page.route("**/ort.webgpu.bundle.min.mjs", (route) =>
      route.fulfill({ contentType: "text/javascript", body: 'throw new Error("<b>no GPU</b>")' }),
    );
    await page.route("**/0/later_output.bin", (route) => route.fulfill({ path: join(site, "workloads/0/output.bin") }));
    await page.click("#start");
    await shown(page.locator("#outcome"));
    const [first, second] = await page.locator("#workloads li").allTextContents();
    assert.match(first, /^WordsKilnwrong answer.*onnxruntime-webfailed: <b>no GPU<\/b>$/);
    assert.match(second, /^PictureKiln[\d.]+ msonnxruntime-webfailed/);
    assert.match(await page.textContent("#summary"), /No workload/);

    await page.route("**/0/case.json", () => undefined);
    const [worker] = await Promise.all([page.waitForEvent("worker"), page.click("#start")]);
    await Promise.all([worker.waitForEvent("close"), page.click("#stop")]);
    assert.match(await page.textContent("#meter"), /status stopped/);
    assert.match(await page.inputValue("#report"), /Words: no ratio\n {2}Kiln: not measured/);
  }));
