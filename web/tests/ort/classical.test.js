// Strings, ZipMap, .ort files and overridden weights. onnxruntime-web itself gives the expected results, in Node.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";

import * as peer from "onnxruntime-web";

import { inPage, modelsFolder, REPOSITORY } from "../support/browser.js";

let isWritten = false;

/** The folder exists only once a test has begun. */
function writeModels() {
  if (isWritten) return;
  const env = { ...process.env, PYTHONPATH: join(REPOSITORY, "tests/support") };
  execFileSync("python", [join(import.meta.dirname, "classical_models.py"), modelsFolder()], { env });
  isWritten = true;
}

before(() => (peer.env.wasm.numThreads = 1));

/** A program for onnxruntime-web. `open` makes a session of a file. */
async function program(ort, open) {
  const rows = new ort.Tensor("float32", [1, 0, 0, 2], [2, 2]);
  const results = [];
  for (const [file, x, fetch] of [
    ["string_labels.onnx", rows, "label"],
    ["int64_labels.onnx", rows, "label"],
    ["sequence.onnx", new ort.Tensor("float32", [1, 2]), "y"],
    ["labelled.onnx", new ort.Tensor("string", ["b", "ü", "a"]), "y"],
    ["labelled.ort", new ort.Tensor("string", ["", "b"]), "y"],
    ["fused.ort", new ort.Tensor("float32", new Float32Array(108).fill(0.25), [1, 3, 6, 6]), "z"],
  ]) {
    const session = await open(file);
    const { type, dims, data } = (await session.run({ x }, [fetch]))[fetch];
    const values = Array.from(data, (value) => (typeof value === "number" ? value.toFixed(3) : String(value)));
    const declared = [...session.inputMetadata, ...session.outputMetadata];
    results.push({ type, dims, values, declared: declared.map((info) => [info.name, info.isTensor, info.type ?? ""]) });
  }
  return results;
}

test("labels, strings and .ort files give what they do on onnxruntime-web", async () => {
  writeModels();
  const expected = await program(peer, (file) =>
    peer.InferenceSession.create(readFileSync(join(modelsFolder(), file))),
  );
  const results = await inPage(`async ({ ort }) => {
    const on = (provider, source) => (${program})(ort, async (file) =>
      ort.InferenceSession.create(await source("/models/" + file), { executionProviders: [provider] }));
    return [await on("webgpu", (url) => url), await on("wasm", async (url) => (await fetch(url)).arrayBuffer())];
  }`);
  assert.deepEqual(results, [expected, expected]);
});

test("a ZipMap gives a matrix with keys, and strings go in and out", async () => {
  writeModels();
  const result = await inPage(async ({ kiln, load, floats, list, failure }) => {
    const classifier = await load("string_labels");
    const { label, maps } = await classifier.run({ x: floats([1, 0, 0, 2], [2, 2]) });
    const encoder = await kiln.Session.load(await (await fetch("/models/labelled.ort")).blob(), { verify: {} });
    const sequence = await load("sequence");
    return {
      classified: [await label.read("string"), classifier.outputs[1].keys, maps.shape, await list(maps)],
      encoded: await (await encoder.run({ x: new kiln.Tensor("string", ["b", "sí"]) })).y.read(),
      chained: await (await encoder.run({ x: label })).y.read(),
      errors: [
        await failure(() => new kiln.Tensor("string", ["a", 1])),
        await failure(() => encoder.run({ x: floats([1]) })),
        await failure(() => sequence.run({ x: floats([1, 2]) })),
      ],
    };
  });
  assert.deepEqual(result.classified, [
    ["no", "sí"],
    ["no", "sí"],
    [2, 2],
    [1, -1, -2, 2],
  ]);
  assert.deepEqual(result.encoded, ["sí", "no"]);
  assert.deepEqual(result.chained, ["no", "no"]);
  assert.match(result.errors[0], /expected its data as an array of 2 strings/);
  assert.match(result.errors[1], /input "x": expected string\[n\], got float32\[1\]/);
  assert.match(result.errors[2], /output "s" is a sequence/);
});

test("a run may override a weight that is listed among the inputs", async () => {
  writeModels();
  const result = await inPage(async ({ ort, create, load, floats, list, failure }) => {
    const session = await load("overridable");
    const x = floats([10]);
    const sums = [];
    for (const given of [{}, { w: floats([5, 6, 7]) }, {}])
      sums.push(await list((await session.run({ x, ...given })).y));
    const one = new ort.Tensor("float32", [1]);
    const { y } = await (await create("overridable")).run({ x: one, w: one });
    const names = [session.inputs, session.overridable].map((values) => values.map(({ name }) => name));
    return { names, sums, throughOrt: [...y.data], missing: await failure(() => session.run({ w: x })) };
  });
  assert.deepEqual(result, {
    names: [["x"], ["w"]],
    sums: [
      [11, 12],
      [15, 16, 17],
      [11, 12],
    ],
    throughOrt: [2],
    missing: 'missing input "x"; the model takes "x"',
  });
});
