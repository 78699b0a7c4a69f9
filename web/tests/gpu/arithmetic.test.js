// Float16 and subgroup matrices, which Chromium's software adapter lacks. Dawn in Node has them on lavapipe.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createReadStream, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { ON_LAVAPIPE, REPOSITORY } from "../support/browser.js";

const env = { ...ON_LAVAPIPE, PYTHONPATH: "tests/support" };
const run = async (command, ...args) => (await promisify(execFile)(command, args, { cwd: REPOSITORY, env })).stdout;

async function resultsOf(t, script, options) {
  const scratch = mkdtempSync(join(tmpdir(), "kiln-arithmetic-"));
  const server = createServer(({ url }, response) => {
    createReadStream(join(scratch, url))
      .on("error", () => response.writeHead(404).end())
      .pipe(response);
  });
  t.after(() => (server.close(), rmSync(scratch, { recursive: true })));
  await once(server.listen(0, "127.0.0.1"), "listening");
  await run("python", script, join(scratch, "cases"));
  await run("python", "bench/run_cases.py", join(scratch, "cases"), "--export", join(scratch, "page"));

  const root = `http://127.0.0.1:${server.address().port}/page`;
  return JSON.parse(await run("node", "web/tests/gpu/cases_in_dawn.js", root, JSON.stringify(options)));
}

for (const [deviceProfile, onHalves] of [
  ["nvidia", ["attention"]],
  ["portable", ["attention", "product"]],
]) {
  test(`float16, bytes and subgroups are right with the profile ${deviceProfile}`, async (t) => {
    const results = await resultsOf(t, "tests/support/narrow_cases.py", { deviceProfile });
    assert.deepEqual(
      Object.entries(results).filter(([, { fault }]) => fault),
      [],
    );
    for (const name of onHalves) assert.equal(results[name].arithmetic, "float16", name);
    for (const name of ["bytes", "scaled-bytes"]) assert.equal(results[name].arithmetic, "int8", name);
    assert.ok(results.attention.hasShuffles);
  });
}

test("float16 products, convolutions and attention are right on subgroup matrices", async (t) => {
  const results = Object.entries(await resultsOf(t, "web/tests/gpu/matrix_cases.py", { experimental: true }));
  assert.equal(results.length, 10);
  assert.deepEqual(
    results.filter(([, { fault, onMatrices }]) => fault || !onMatrices),
    [],
  );
  const tiles = Object.fromEntries(results.map(([name, { tile }]) => [name, tile]));
  assert.deepEqual([tiles.product, tiles["large-tile"], tiles["widest-tile"]], ["32x32", "64x64", "64x128"]);
});
