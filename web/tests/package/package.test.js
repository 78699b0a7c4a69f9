// Both packages as `make packages` packs them, installed outside the checkout. recipes.js has the slower tests.
// KILN_PACKAGE names a git URL to install in place of kiln-onnx.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { build } from "esbuild";

import { ON_LAVAPIPE, REPOSITORY } from "../support/browser.js";
import { CAN_NEST_WORKERS, notInFirefox } from "../support/which_browser.js";
import { KILN, MIGRATED, OVERRIDES, Project, WITH_BLOBS } from "./project.js";

/** 1 and 2, doubled three times. */
const RESULT = "8,16";
/** The last output of external.onnx for the input 1. */
const EXTERNAL = 5_000_003;
const NO_BROWSER = notInFirefox("it opens no browser");
const SAME_BUILD = notInFirefox("other tests load the same build there");

let project;

before(async () => {
  const fromGit = process.env.KILN_PACKAGE;
  project = new Project({
    dependencies: { "kiln-onnx": fromGit ?? KILN, library: "file:library" },
    devDependencies: { typescript: "7.1.2", vite: "8.4.5", webgpu: "0.6.2", webpack: "5.114.2" },
    overrides: OVERRIDES,
  });
  // From git, the package's own script builds it.
  await (fromGit ? project.install([], { timeout: 0 }) : project.install());
});

after(() => project?.remove());

const inNode = async (...args) => JSON.parse(await project.run("node", args, { env: ON_LAVAPIPE }));

async function checkTypes(file, ...flags) {
  for (const folder of [REPOSITORY, project.folder]) {
    const tsc = join(folder, "node_modules/.bin/tsc");
    const common = ["--noEmit", "--strict", "--target", "es2022", "--typeRoots", "none"];
    assert.equal(await project.run(tsc, [...common, ...flags, file]), "");
  }
}

describe("kiln-onnx", () => {
  test("runs in a script tag", async () => assert.equal(await project.titleAt("?by_path.js"), RESULT));

  test("runs in a worker", async () => {
    assert.equal(await project.titleAt("?workers.js", undefined, CAN_NEST_WORKERS), RESULT);
  });

  test("runs in a service worker", notInFirefox("Firefox has no WebGPU there"), async () => {
    assert.equal(await project.titleAt("?workers.js?service"), RESULT);
  });

  test("runs from another origin, with threads", async () => {
    assert.equal(await project.titleAt("?from_cdn.js", "worker-src blob:"), RESULT);
  });

  test("runs as Vite builds it", async () => {
    await project.buildWithVite("index.html");
    assert.equal(await project.titleAt("dist/index.html"), RESULT);
  });

  test("runs on Vite's development server", SAME_BUILD, async () => {
    assert.equal(await project.titleOnVite("index.html"), RESULT);
  });

  test("runs as webpack builds it", SAME_BUILD, async () => {
    await project.buildWithWebpack("./by_name.js");
    assert.equal(await project.titleAt("?packed/main.js"), RESULT);
  });

  test("runs in Node, on files by path, and follows no link out of a model's folder", NO_BROWSER, async () => {
    for (const folder of ["linked", "alone"]) cpSync(project.at("external.onnx"), project.at(folder, "model.onnx"));
    symlinkSync("../ramp.bin", project.at("linked/ramp.bin"));
    // A Hugging Face cache, in which the weights are in the store that its repositories share.
    mkdirSync(project.at("hub/models--a--b/snapshots/1/onnx"), { recursive: true });
    cpSync(project.at("external.onnx"), project.at("hub/models--a--b/blobs/m"));
    cpSync(project.at("ramp.bin"), project.at("hub/blobs/00/w"));
    symlinkSync("../../blobs/00/w", project.at("hub/models--a--b/blobs/w"));
    symlinkSync("../../../blobs/m", project.at("hub/models--a--b/snapshots/1/onnx/model.onnx"));
    symlinkSync("../../../blobs/w", project.at("hub/models--a--b/snapshots/1/onnx/ramp.bin"));
    const models = [
      "external.onnx",
      "hub/models--a--b/snapshots/1/onnx/model.onnx",
      "linked/model.onnx",
      "alone/model.onnx",
    ];
    const [result, external, inHub, linked, alone] = await inNode("in_node.js", ...models);
    assert.deepEqual([result, external, inHub], [RESULT, EXTERNAL, EXTERNAL]);
    assert.match(linked, /"ramp.bin".*leads out of the model's folder/);
    assert.match(alone, /"ramp.bin".*no such file/);
  });

  test("has types for TypeScript 5 and 7", NO_BROWSER, () => checkTypes("typed.mts", "--module", "nodenext"));
});

describe("a library on kiln-onnxruntime", () => {
  test("runs as Vite builds it, with the modules as files", SAME_BUILD, async () => {
    await project.buildWithVite("migrated/index.html");
    assert.ok(readdirSync(project.at("dist/assets")).some((file) => file.endsWith(".wasm")));
    assert.equal(await project.titleAt("dist/migrated/index.html"), MIGRATED);
  });

  test("runs on Vite's development server", SAME_BUILD, async () => {
    assert.equal(await project.titleOnVite("migrated/index.html"), MIGRATED);
  });

  test("runs as webpack builds it", SAME_BUILD, async () => {
    await project.buildWithWebpack("./migrated/page.js");
    assert.equal(await project.titleAt("?packed/main.js"), MIGRATED);
  });

  test("runs as esbuild builds it", notInFirefox("its worker starts workers"), async () => {
    const entryPoints = ["migrated/page.js", "migrated/worker.js"];
    await build({ absWorkingDir: project.folder, entryPoints, bundle: true, format: "esm", outdir: "built" });
    assert.equal(await project.titleAt("?built/page.js", WITH_BLOBS), MIGRATED);
  });

  test("runs from a classic script and by importScripts", async () => {
    const title = await project.titleAt("migrated/classic.html", WITH_BLOBS, CAN_NEST_WORKERS);
    const result = `2,4 with ${CAN_NEST_WORKERS ? 2 : 1} threads`;
    assert.equal(title, `${result}; ${result}`);
  });

  test("runs in Node, with threads that let it end, and on the GPU", NO_BROWSER, async () => {
    const onCpu = { value: 2, backend: "cpu", threads: 2 };
    const { gpu, warnings, ...others } = await inNode("migrated/in_node.js");
    assert.deepEqual(others, {
      isShared: true,
      cpu: { ...onCpu, value: EXTERNAL },
      web: onCpu,
      common: { value: 2 },
      accelerated: [onCpu, onCpu],
    });
    assert.deepEqual([gpu.value, gpu.backend], [2, "gpu"]);
    assert.match(warnings.join("\n"), /^Kiln runs on the CPU in place of "cuda": .* software .*$/);
  });

  test("runs in Node without the package webgpu", NO_BROWSER, async () => {
    const [installed, hidden] = [project.at("node_modules/webgpu"), project.at("webgpu")];
    renameSync(installed, hidden);
    const { accelerated, gpu, warnings } = await inNode("migrated/in_node.js").finally(() =>
      renameSync(hidden, installed),
    );
    assert.deepEqual(accelerated[0], { value: 2, backend: "cpu", threads: 2 });
    for (const message of [gpu, ...warnings]) assert.match(message, /install the package "webgpu"/);
  });

  test("finds each entry point, script and binary of onnxruntime-web", NO_BROWSER, async () => {
    const [theirs, ours] = [
      join(REPOSITORY, "node_modules/onnxruntime-web"),
      project.at("node_modules/onnxruntime-web"),
    ];
    const { resolve } = createRequire(project.at("package.json"));
    for (const entry of Object.keys(JSON.parse(readFileSync(join(theirs, "package.json"))).exports)) {
      assert.ok(resolve(`onnxruntime-web${entry.slice(1)}`).startsWith(ours));
    }
    const files = new Set(readdirSync(join(ours, "dist")));
    assert.deepEqual(
      readdirSync(join(theirs, "dist")).filter((file) => !file.endsWith(".map") && !files.has(file)),
      [],
    );
    const names = Object.keys(await import("onnxruntime-web"));
    for (const file of ["ort.node.min.mjs", "ort.all.min.mjs", "ort.webgl.min.mjs"]) {
      const module = await import(join(ours, "dist", file));
      assert.deepEqual(
        names.filter((name) => !module[name]),
        [],
        file,
      );
    }
  });

  test("has types for TypeScript 5 and 7", NO_BROWSER, () => checkTypes("migrated/typed.mts", "--module", "nodenext"));
});
