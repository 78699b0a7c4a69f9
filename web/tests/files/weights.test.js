// A loaded session owns its weights: it neither reads nor holds what it was loaded from.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { inPage, modelsFolder, REPOSITORY } from "../support/browser.js";
import { notInFirefox } from "../support/which_browser.js";

let written;

/** As inPage, with the exports of weights_page.js too. */
function withModels(body, argument) {
  written ??= execFileSync("python", [join(import.meta.dirname, "weights_models.py"), modelsFolder()]);
  const tools = `{ ...page, ...(await import("/tests/files/weights_page.js")) }`;
  return inPage(`async (page) => (${body})(${tools}, ${JSON.stringify(argument)})`);
}

for (const backend of ["gpu", "cpu", "reference"]) {
  test(`on the ${backend} back end, bytes may be overwritten or transferred after the load`, async () => {
    const right = await withModels(async ({ kiln, bytes, isRight }, backend) => {
      const [inline, graph, data] = await Promise.all(["owned.onnx", "owned_external.onnx", "owned.data"].map(bytes));
      const first = await kiln.Session.load(inline, { backend });
      inline.fill(0);
      const second = await kiln.Session.load(graph.buffer, { backend, externalData: { "owned.data": data } });
      for (const { buffer } of [graph, data]) buffer.transfer();
      return [await isRight(kiln, first), await isRight(kiln, second)];
    }, backend);
    assert.deepEqual(right, [true, true]);
  });
}

test("a session holds no bytes and no Blob, of either API and on either device", async () => {
  const { alive, right } = await withModels(async ({ kiln, ort, bytes, isRight, survivors }) => {
    const given = [];
    const watched = (object) => (given.push(new WeakRef(object)), object);
    const buffer = async (name) => watched((await bytes(name)).buffer);
    const blob = async (name) => watched(new File([await bytes(name)], name));
    const load = async (source, backend) =>
      kiln.Session.load(await source("owned_external.onnx"), {
        backend,
        externalData: { "owned.data": await source("owned.data") },
      });
    const create = async (provider) =>
      ort.InferenceSession.create(new Uint8Array(await buffer("owned_external.onnx")), {
        executionProviders: [provider, "wasm"],
        externalData: [{ path: "owned.data", data: new Uint8Array(await buffer("owned.data")) }],
      });
    const sessions = [
      [kiln, await load(buffer, "gpu")],
      [kiln, await load(blob, "gpu")],
      [kiln, await load(blob, "cpu")],
      [ort, await create("webgpu")],
      [ort, await create("wasm")],
    ];
    const alive = await survivors(given);
    const right = [];
    for (const [api, session] of sessions) right.push(await isRight(api, session));
    return { alive, right };
  });
  assert.deepEqual({ alive, right }, { alive: 0, right: Array(5).fill(true) });
});

const COLLECTS_BLOBS = notInFirefox("a collection there leaves Blobs");

test("the Blobs of a large download go once it is loaded, though the page stays idle", COLLECTS_BLOBS, async () => {
  const { made, alive, right } = await withModels(async ({ kiln, bytes, isRight }) => {
    const counts = { made: 0, alive: 0 };
    const registry = (globalThis.registry = new FinalizationRegistry(() => counts.alive--));
    globalThis.Blob = new Proxy(Blob, {
      construct(Real, parts) {
        const blob = new Real(...parts);
        if (blob.size < 1 << 20) return blob;
        counts.made++;
        counts.alive++;
        registry.register(blob);
        return blob;
      },
    });
    const chunks = [await bytes("owned.data"), ...Array(44).fill(new Uint8Array(4 << 20))];
    const data = new ReadableStream({ pull: (to) => (chunks.length > 0 ? to.enqueue(chunks.shift()) : to.close()) });
    const session = await kiln.Session.load(await bytes("owned_external.onnx"), {
      externalData: { "owned.data": data },
    });
    for (let i = 0; i < 200 && counts.alive > 1; i++) await new Promise((resolve) => setTimeout(resolve, 50));
    return { ...counts, right: await isRight(kiln, session) };
  });
  // A Blob lives as long as a read of it, and the last one's may outlast the load.
  assert.ok(made > 2 && alive <= 1, `${alive} of ${made} are left`);
  assert.ok(right);
});

test("a weight is on the GPU once, before it is packed and after, and a verification gets it from there", async () => {
  const { sizes, passed } = await withModels(async ({ kiln, load, floats, ramp }) => {
    const session = await load("owned_external");
    const sizes = [session.report().memory.weights];
    const yes = new kiln.Tensor("bool", Uint8Array.of(1), []);
    const inputs = { x: floats(ramp(3 * 96), [3, 96]), packs: yes, copies: yes };
    await session.run(inputs);
    const { passed } = await session.verify({ frames: [inputs], runs: 1 });
    return { sizes: [...sizes, session.report().memory.weights], passed };
  });
  assert.ok(passed);
  assert.deepEqual(sizes, [96 * 96 * 4, 96 * 96 * 4 + 512 * 4]);
});

test("a download loads where the browser has no room left for Blobs, and none of those it made stays", async () => {
  const folder = join(modelsFolder(), "spilled");
  mkdirSync(folder);
  const sizes = ["--layers", "28", "--width", "1280", "--dynamic"];
  execFileSync("python", ["bench/workloads/large.py", folder, ...sizes], { cwd: REPOSITORY });
  for (const name of ["model.onnx", "model.data", "expected.json"])
    renameSync(join(folder, "large", name), join(modelsFolder(), name));
  const { made, alive, error } = await withModels(async ({ load, floats, replacing, survivors }) => {
    // As in a freshly started Chromium: the Blob that fills the room is sound, but from then on no slice is.
    const blobs = [];
    const unreadable = { arrayBuffer: () => Promise.reject(new DOMException("no room", "NotReadableError")) };
    function slice(real, ...range) {
      if (!blobs.some((blob) => blob.deref() === this)) blobs.push(new WeakRef(this));
      return blobs.length > 1 ? unreadable : real(...range);
    }
    const expected = await (await fetch("/models/expected.json")).json();
    return replacing(Blob.prototype, "slice", slice, async () => {
      const session = await load("model");
      const alive = await survivors(blobs);
      const y = await (await session.run({ x: floats(expected.x, [1, expected.x.length]) })).y.read();
      return { made: blobs.length, alive, error: Math.max(...y.map((value, i) => Math.abs(value - expected.y[i]))) };
    });
  });
  assert.ok(made > 1 && alive === 0 && error < 1e-3, JSON.stringify({ made, alive, error }));
});
