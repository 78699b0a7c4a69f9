// Compiling early the shaders that a page used on its visit before.
import assert from "node:assert/strict";
import { test } from "node:test";

import { withPage } from "../support/browser.js";

const ENTRY = "https://kiln.invalid/shaders/";

/** Runs in the page before Kiln is imported. */
function watchShaders() {
  globalThis.shaders = [];
  const { createShaderModule } = GPUDevice.prototype;
  GPUDevice.prototype.createShaderModule = function (descriptor) {
    this.onuncapturederror = ({ error }) => reportError(new Error(error.message));
    // The others are the host's own.
    if (descriptor.code.includes("sizes")) globalThis.shaders.push(descriptor.code);
    return createShaderModule.call(this, descriptor);
  };
}

/** Gives the result, and the shaders that it took. */
async function loadAndRun(factor) {
  const { floats, kiln, list } = await import("/tests/support/page.js");
  const before = globalThis.shaders.length;
  const { indices } = await kiln.topK(floats([1 * factor, 3 * factor, 2 * factor], [3]), 2);
  const [narrow] = await list(await kiln.argMax(floats([5 * factor, 4 * factor], [2])));
  return { result: [...(await list(indices)), narrow], shaders: globalThis.shaders.slice(before) };
}

const stored = (page) => page.evaluate(async (entry) => (await caches.match(entry))?.text(), ENTRY);

async function until(condition) {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 20));
}

const untilStored = (page, shaders) =>
  until(async () => {
    const text = (await stored(page)) ?? "";
    return shaders.every((shader) => text.includes(shader));
  });

/** Visits the page, and gives the first `count` shaders that the import alone compiles. */
async function visit(page, origin, count) {
  await page.goto(origin);
  await page.evaluate(watchShaders);
  await page.evaluate(() => void import("/kiln/index.js"));
  await until(() => page.evaluate((count) => globalThis.shaders.length >= count, count));
  return page.evaluate(() => globalThis.shaders);
}

test("a later visit compiles the shaders of the one before at its import, the latest first, and none again", () =>
  withPage(async (page, origin) => {
    await visit(page, origin, 0);
    const first = await page.evaluate(loadAndRun, 1);
    assert.deepEqual(first.result, [1, 2, 0]);
    assert.ok(first.shaders.length >= 2);
    let order = first.shaders;
    for (let visits = 0; visits < 2; visits++) {
      await untilStored(page, order);
      order = order.toReversed();
      assert.deepEqual(await visit(page, origin, order.length), order);
      assert.deepEqual(await page.evaluate(loadAndRun, -1), { result: [0, 2, 1], shaders: [] });
    }
    await untilStored(page, order);
    await visit(page, origin, order.length);
    assert.equal(await stored(page), undefined, "what a visit does not use is not kept");
  }));

test("a corrupt or outdated history changes no result", () =>
  withPage(async (page, origin) => {
    await visit(page, origin, 0);
    const first = await page.evaluate(loadAndRun, 1);
    await untilStored(page, first.shaders);
    const outdated = (await stored(page)).replaceAll("let thread =", "if (true) { return; } let thread =");
    const junk = ["", "x", "1 rw:sizes, but no WGSL", `2 ${"w".repeat(500)}:sizes`, "3 ?:sizes"].join("\0");
    const write = async ([entry, text]) => (await caches.open("kiln-shaders")).put(entry, new Response(text));
    await page.goto(origin);
    await page.evaluate(write, [ENTRY, `${junk}\0${outdated}9 r:sizes cut sho`]);
    await visit(page, origin, first.shaders.length + 1);
    assert.deepEqual(await page.evaluate(loadAndRun, 1), first);
  }));

test("forgetShaders deletes the history, and stores no more", () =>
  withPage(async (page, origin) => {
    await visit(page, origin, 0);
    await untilStored(page, (await page.evaluate(loadAndRun, 1)).shaders);
    const names = await page.evaluate(async () => {
      const { floats, kiln } = await import("/tests/support/page.js");
      await kiln.forgetShaders();
      const before = globalThis.shaders.length;
      await kiln.argMax(floats(new Array(600).fill(0), [2, 300]));
      if (globalThis.shaders.length === before) throw new Error("expected a new shader");
      await new Promise((resolve) => setTimeout(resolve, 400));
      return caches.keys();
    });
    assert.ok(!names.includes("kiln-shaders"));
  }));
