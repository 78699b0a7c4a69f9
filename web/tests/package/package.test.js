// The package as npm packs it, installed outside the checkout with the files of ./package.
// KILN_PACKAGE names a git URL to install in its place.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { after, before, test } from "node:test";
import { promisify } from "node:util";

import { ON_LAVAPIPE, REPOSITORY, withPage } from "../support/browser.js";
import { notInFirefox } from "../support/which_browser.js";

const POLICY = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'";
const TYPES = { ".js": "text/javascript", ".wasm": "application/wasm", ".html": "text/html" };
const PATIENCE_MS = 300_000;
/** 1 and 2, doubled three times. */
const RESULT = "8,16";
const ISOLATION = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
const NO_BROWSER = notInFirefox("it opens no browser");

let project, server, origin;

const run = async (command, args, options) =>
  (await promisify(execFile)(command, args, { cwd: project, timeout: PATIENCE_MS, ...options })).stdout;
const installed = (name) => import(createRequire(join(project, "index.html")).resolve(name));

/** The title that the page at `url` gives itself when it is done. */
const titleAt = (url) =>
  withPage(async (page) => {
    await page.goto(url);
    await page.waitForSelector("title", { state: "attached", timeout: 0 });
    return page.title();
  });

/** All is served under the strict policy. /?SCRIPT is a page with that script tag. */
async function answer(request, response) {
  const { pathname, search } = new URL(request.url, origin);
  const page = `<!doctype html><script type="module" src="${search.slice(1)}"></script>`;
  const body = pathname === "/" ? page : await readFile(join(project, pathname)).catch(() => undefined);
  const type = TYPES[extname(pathname) || ".html"] ?? "application/octet-stream";
  response
    .writeHead(body ? 200 : 404, { "Content-Type": type, "Content-Security-Policy": POLICY, ...ISOLATION })
    .end(body);
}

async function install() {
  const command = ["install", "--no-audit", "--no-fund", "--prefer-offline"];
  // From git, the package's own script builds it.
  if (process.env.KILN_PACKAGE) return run("npm", [...command, process.env.KILN_PACKAGE], { timeout: 0 });
  const packed = (await run("npm", ["pack", "--silent", "--ignore-scripts", REPOSITORY])).trim();
  return run("npm", [...command, "--ignore-scripts", `./${packed}`]);
}

before(async () => {
  project = mkdtempSync(join(tmpdir(), "kiln-project-"));
  cpSync(join(import.meta.dirname, "project"), project, { recursive: true });
  await Promise.all([install(), run("python", [join(import.meta.dirname, "../support/models.py"), project])]);
  server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  origin = `http://127.0.0.1:${server.address().port}`;
});

after(() => {
  server?.close();
  rmSync(project, { recursive: true });
});

for (const [way, script] of Object.entries({
  "a script tag": "by_path.js",
  "a worker": "workers.js",
  "a service worker": "workers.js?service",
})) {
  const options = way === "a service worker" ? notInFirefox("Firefox has no WebGPU there") : {};
  test(`runs in ${way}`, options, async () => assert.equal(await titleAt(`${origin}/?${script}`), RESULT));
}

test("runs as Vite builds it", async () => {
  await (await installed("vite")).build({ root: project, base: "./", logLevel: "warn" });
  assert.equal(await titleAt(`${origin}/dist/index.html`), RESULT);
});

test("runs on Vite's development server", async () => {
  const options = {
    root: project,
    logLevel: "warn",
    server: { host: "127.0.0.1", port: 0, watch: null, headers: ISOLATION },
  };
  const vite = await (await (await installed("vite")).createServer(options)).listen();
  try {
    assert.equal(await titleAt(vite.resolvedUrls.local[0]), RESULT);
  } finally {
    await vite.close();
  }
});

test("runs as webpack builds it", async () => {
  const { default: webpack } = await installed("webpack");
  const output = { path: join(project, "packed"), publicPath: "/packed/" };
  const stats = await promisify(webpack)({
    mode: "production",
    context: project,
    entry: "./by_name.js",
    output,
    performance: false,
  });
  assert.match(stats.toString("errors-warnings"), /compiled successfully/);
  assert.equal(await titleAt(`${origin}/?packed/main.js`), RESULT);
});

test("runs in Node, on files by path, and follows no link out of a model's folder", NO_BROWSER, async () => {
  for (const folder of ["linked", "alone"]) cpSync(join(project, "external.onnx"), join(project, folder, "model.onnx"));
  symlinkSync("../ramp.bin", join(project, "linked/ramp.bin"));
  // A Hugging Face cache, in which the weights are in the store that its repositories share.
  mkdirSync(join(project, "hub/models--a--b/snapshots/1/onnx"), { recursive: true });
  cpSync(join(project, "external.onnx"), join(project, "hub/models--a--b/blobs/m"));
  cpSync(join(project, "ramp.bin"), join(project, "hub/blobs/00/w"));
  symlinkSync("../../blobs/00/w", join(project, "hub/models--a--b/blobs/w"));
  symlinkSync("../../../blobs/m", join(project, "hub/models--a--b/snapshots/1/onnx/model.onnx"));
  symlinkSync("../../../blobs/w", join(project, "hub/models--a--b/snapshots/1/onnx/ramp.bin"));
  const models = [
    "external.onnx",
    "hub/models--a--b/snapshots/1/onnx/model.onnx",
    "linked/model.onnx",
    "alone/model.onnx",
  ];
  const [result, external, inHub, linked, alone] = JSON.parse(
    await run("node", ["in_node.js", ...models], { env: ON_LAVAPIPE }),
  );
  assert.deepEqual([result, external, inHub], [RESULT, 5_000_003, 5_000_003]);
  assert.match(linked, /"ramp.bin".*leads out of the model's folder/);
  assert.match(alone, /"ramp.bin".*no such file/);
});

test("has types for both entry points", NO_BROWSER, async () => {
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  assert.equal(await run(join(REPOSITORY, "node_modules/.bin/tsc"), [...flags, "typed.mts"]), "");
});
