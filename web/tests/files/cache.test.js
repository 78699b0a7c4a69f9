// The option `cache`, against a bucket on another origin that allows nothing but simple GET requests.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { modelsFolder, withPage } from "../support/browser.js";
import { notInFirefox } from "../support/which_browser.js";

const MIB = 1 << 20;
const MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT";
let server, bucket, settings, sent;

const fileOf = (name, version) => readFileSync(join(modelsFolder(), `v${version}`, name));
const tagOf = (body) => `"${createHash("md5").update(body).digest("hex")}"`;

/**
 * Serves net.onnx and net.data from any folder. `graph` and `weights` are their versions, unless the query names one.
 * `fault` befalls the files whose path matches `only`.
 */
function answer(request, response) {
  const { pathname, searchParams } = new URL(request.url, bucket);
  const { graph, weights = graph, fault, only = /./, ranges = true, etag } = settings;
  if (request.method !== "GET") return response.writeHead(403).end();
  response.setHeader("Access-Control-Allow-Origin", "*");
  response.setHeader("Access-Control-Expose-Headers", "ETag");
  const has = (name) => fault === name && only.test(pathname);
  if (has("offline")) return response.destroy();
  if (has("silent")) return;
  if (has("page")) return response.writeHead(200, { "Content-Type": "text/html" }).end("<!doctype html>Back soon");
  if (typeof fault === "number" && has(fault)) return response.writeHead(fault).end();
  const isData = pathname.endsWith(".data");
  const body = fileOf(isData ? "net.data" : "net.onnx", searchParams.get("id") ?? (isData ? weights : graph));
  const headers = { ETag: etag ?? tagOf(body), "Last-Modified": MODIFIED };
  if (ranges && request.headers.range) {
    return response
      .writeHead(206, { ...headers, "Content-Range": `bytes 0-0/${body.length}` })
      .end(body.subarray(0, 1));
  }
  response.writeHead(200, { ...headers, "Content-Length": body.length });
  if (has("cut")) return response.write(body.subarray(0, 50), () => response.destroy());
  if (has("stall")) return response.write(body.subarray(0, 50));
  sent += body.length;
  response.end(body);
}

before(async () => {
  server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  bucket = `http://127.0.0.1:${server.address().port}`;
});

after(() => {
  server?.close();
  server?.closeAllConnections();
});

/** Runs in the page. The result's tens are the graph's version, and its ones the weights'. */
async function loadAndRun({ url, bytes, externalData, hurry, abortAtPut }) {
  const { kiln, floats, list, replacing } = await import("/tests/support/page.js");
  const [warnings, controller] = [[], new AbortController()];
  const options = { cache: true, backend: "reference", externalData, signal: controller.signal };
  const model = bytes ? Uint8Array.from(bytes) : url;
  const load = () => kiln.Session.load(model, { ...options, onWarning: (warning) => warnings.push(warning) });
  const wait = (real, action, ms) => real(action, hurry ? ms / 8 : ms);
  const put = (real, ...args) => real(...args).then(() => --abortAtPut === 0 && controller.abort(new Error("aborted")));
  try {
    const session = await replacing(globalThis, "setTimeout", wait, () => replacing(Cache.prototype, "put", put, load));
    const [y] = await list((await session.run({ x: floats([0], [1]) })).y);
    session.release();
    return warnings.length > 0 ? `${y}, ${warnings.join()}` : y;
  } catch (error) {
    return error.message;
  }
}

let hasModels = false;

/** Gives `body` a tab with an empty cache. */
function withTab(body) {
  if (!hasModels) execFileSync("python", [join(import.meta.dirname, "cache_models.py"), modelsFolder()]);
  hasModels = true;
  return withPage(async (page, origin) => {
    await page.goto(origin);
    const call = (name, ...args) =>
      page.evaluate(async ([name, args]) => (await import("/kiln/index.js"))[name](...args), [name, args]);
    await body({
      page,
      visit(newSettings, path = "net.onnx", { tab = page, ...options } = {}) {
        [settings, sent] = [newSettings, 0];
        return tab.evaluate(loadAndRun, { url: `${bucket}/${path}`, ...options });
      },
      listed: async () => (await call("cachedModels")).map(({ url }) => url.slice(bucket.length + 1)),
      call,
      /** In whole MiB, whatever the layout. */
      stored: () =>
        page.evaluate(async (unit) => {
          const responses = await (await caches.open("kiln-onnx")).matchAll();
          const blobs = await Promise.all(responses.map((response) => response.blob()));
          return Math.round(blobs.reduce((sum, { size }) => sum + size, 0) / unit);
        }, MIB),
      async limit(mebibytes) {
        const tools = await page.context().newCDPSession(page);
        await tools.send("Storage.overrideQuotaForOrigin", { origin, quotaSize: mebibytes * MIB });
      },
      /** As version 1 of the cache has it: under its own URL, with its validators. */
      putUnindexed(path, name, version) {
        const body = fileOf(name, version);
        const put = async ([url, base64, headers]) =>
          (await caches.open("kiln-onnx")).put(url, new Response(Uint8Array.fromBase64(base64), { headers }));
        const headers = { ETag: tagOf(body), "Last-Modified": MODIFIED };
        return page.evaluate(put, [`${bucket}/${path}`, body.toString("base64"), headers]);
      },
    });
  });
}

const SETS_QUOTA = notInFirefox("it sets a quota through Chromium's DevTools protocol");
const OFFLINE = { fault: "offline" };

test("an update is seen on a bucket that allows only GET, and only what changed is downloaded", () =>
  withTab(async ({ visit, stored }) => {
    assert.equal(await visit({ graph: 1 }), 11);
    assert.deepEqual([await visit({ graph: 1 }), sent], [11, 0]);
    assert.equal(await visit({ graph: 2, weights: 1 }), 21);
    assert.ok(sent < 1000, `${sent} bytes were sent`);
    assert.equal(await visit({ graph: 2, ranges: false }), 22);
    assert.deepEqual([await visit(OFFLINE), await stored()], [22, 1]);
    assert.match(await visit({ fault: 404 }), /the server answered 404/);
  }));

test("the copy is used while the server is unwell", () =>
  withTab(async ({ visit }) => {
    assert.match(await visit({ fault: 503 }), /the server answered 503/);
    await visit({ graph: 1 });
    for (const fault of [503, 429, "page", "silent"]) {
      assert.equal(await visit({ graph: 2, fault }, "net.onnx", { hurry: fault === "silent" }), 11, `${fault}`);
    }
    assert.equal(await visit({ graph: 1, weights: 2, fault: 500, only: /data/ }), 11);
  }));

test("an update that arrives only in part gives way to the whole copy", () =>
  withTab(async ({ visit }) => {
    await visit({ graph: 1 });
    for (const fault of [503, "offline", "cut", "stall", "silent"]) {
      const hurry = fault === "stall" || fault === "silent";
      const result = await visit({ graph: 2, fault, only: /data/ }, "net.onnx", { hurry });
      assert.match(result, /^11, Kiln is using its cached copy of http.*net.onnx, as the update failed/, `${fault}`);
    }
    assert.deepEqual([await visit(OFFLINE), await visit({ graph: 2 })], [11, 22]);
  }));

test("an update that exceeds the quota leaves the copy whole, and evicts nothing in vain", SETS_QUOTA, () =>
  withTab(async ({ visit, limit, listed, stored }) => {
    await limit(2.5);
    await visit({ graph: 1 }, "other/net.onnx");
    await visit({ graph: 1 });
    assert.match(await visit({ graph: 3 }), /^33, Kiln cannot cache .*[qQ]uota/);
    assert.equal(await visit(OFFLINE), 11);
    assert.deepEqual([await listed(), await stored()], [["net.onnx", "other/net.onnx"], 2]);
  }),
);

test("room is made by evicting the outdated version, and then the least recently used model", SETS_QUOTA, () =>
  withTab(async ({ visit, limit, listed }) => {
    await limit(2.5);
    for (const folder of ["a", "b", "a", "c"]) assert.equal(await visit({ graph: 1 }, `${folder}/net.onnx`), 11);
    assert.deepEqual(await listed(), ["c/net.onnx", "a/net.onnx"]);
    assert.equal(await visit({ graph: 2 }, "c/net.onnx"), 22);
    assert.deepEqual([await visit(OFFLINE, "a/net.onnx"), await visit(OFFLINE, "c/net.onnx")], [11, 22]);
  }),
);

test("signed URLs share one copy, and other queries are other models", () =>
  withTab(async ({ visit, listed, stored }) => {
    const signed = (query, settings) =>
      visit(settings, `net.onnx?${query}`, { externalData: { "net.data": `${bucket}/net.data?${query}` } });
    await signed("X-Amz-Date=1&X-Amz-Signature=a", { graph: 1 });
    for (const query of ["Expires=2&Signature=b&Key-Pair-Id=k", "sv=1&se=3&sp=r&sig=c", "token=d"]) {
      assert.deepEqual([await signed(query, { graph: 1 }), sent], [11, 0], query);
    }
    assert.equal(await signed("X-Goog-Signature=e", OFFLINE), 11);
    assert.deepEqual(await listed(), ["net.onnx"]);
    for (const query of ["pass=1", "pass=2"]) assert.equal(await signed(query, { graph: 1 }), 11);
    assert.deepEqual([await stored(), await listed()], [1, ["net.onnx?pass=2"]]);

    // Neither their validators nor their sizes tell these apart.
    for (const id of [1, 2]) assert.equal(await signed(`id=${id}&sig=a`, { etag: '"same"' }), 11 * id);
    for (const id of [1, 2]) assert.equal(await signed(`id=${id}&sig=b`, OFFLINE), 11 * id);
    assert.match(await signed("id=3&sig=b", OFFLINE), /cannot read the model/);
  }));

test("weights that were cached for a model given as bytes are not used unconfirmed with another", () =>
  withTab(async ({ visit }) => {
    const externalData = { "net.data": `${bucket}/net.data` };
    const given = (version, settings) => visit(settings, "", { bytes: [...fileOf("net.onnx", version)], externalData });
    assert.deepEqual([await given(1, { weights: 1 }), await given(1, OFFLINE)], [11, 11]);
    assert.match(await given(2, OFFLINE), /cannot read the external data/);
    assert.deepEqual([await given(2, { weights: 1 }), sent], [21, 0]);
  }));

test("models are listed and deleted, and share the weights that they have in common", () =>
  withTab(async ({ visit, call, listed, stored }) => {
    await visit({ graph: 1 }, "first.onnx");
    assert.equal(await visit({ graph: 2, weights: 1 }, "second.onnx"), 21);
    assert.ok(sent < 1000, `${sent} bytes were sent`);
    const [{ lastUsed, ...second }] = await call("cachedModels");
    assert.deepEqual(second, { url: `${bucket}/second.onnx`, bytes: fileOf("net.onnx", 2).length + MIB });
    assert.ok(lastUsed instanceof Date);
    assert.equal(await call("deleteCachedModel", `${bucket}/first.onnx?sig=a`), true);
    assert.equal(await call("deleteCachedModel", `${bucket}/first.onnx`), false);
    assert.deepEqual([await listed(), await visit(OFFLINE, "second.onnx")], [["second.onnx"], 21]);
    await call("deleteCachedModel", second.url);
    assert.deepEqual([await listed(), await stored()], [[], 0]);
  }));

test("a load that is aborted while it stores leaves the copy, and nothing else", () =>
  withTab(async ({ visit, stored }) => {
    await visit({ graph: 1 });
    for (const abortAtPut of [1, 2]) {
      assert.equal(await visit({ graph: 2 }, "net.onnx", { abortAtPut }), "aborted");
      assert.deepEqual([await stored(), await visit(OFFLINE)], [1, 11]);
    }
  }));

test("two tabs store one copy, and one that is closed while it stores does no harm", () =>
  withTab(async ({ page, visit, stored }) => {
    const [tab] = await Promise.all([page.waitForEvent("popup"), page.evaluate(() => void open("/"))]);
    await tab.waitForLoadState();
    assert.deepEqual(await Promise.all([visit({ graph: 1 }), visit({ graph: 1 }, "net.onnx", { tab })]), [11, 11]);
    assert.equal(await stored(), 1);

    await tab.evaluate(() => {
      const { put } = Cache.prototype;
      let puts = 0;
      Cache.prototype.put = async function (...args) {
        await put.apply(this, args);
        if (++puts === 2) await new Promise(() => (globalThis.isStuck = true));
      };
    });
    const stuck = visit({ graph: 2 }, "net.onnx", { tab }).catch(() => undefined);
    await tab.waitForFunction(() => globalThis.isStuck);
    assert.equal(await visit(OFFLINE), 11);
    await Promise.all([tab.close(), stuck]);
    assert.deepEqual([await visit({ graph: 3 }), await stored()], [33, 3]);
  }));

test("what version 1 of the cache holds loads offline, and is listed, updated and deleted", () =>
  withTab(async ({ visit, putUnindexed, call, listed, stored }) => {
    for (const model of ["a/net.onnx", "b/net.onnx?sig=1", "b/net.onnx?sig=2", "c/net.onnx", "d/net.onnx"]) {
      await putUnindexed(model, "net.onnx", 1);
      await putUnindexed(`${model[0]}/net.data`, "net.data", 1);
    }
    assert.deepEqual([...new Set(await listed())], ["d/net.onnx", "c/net.onnx", "b/net.onnx", "a/net.onnx"]);
    for (const model of ["a/net.onnx", "a/net.onnx", "b/net.onnx?sig=3"]) assert.equal(await visit(OFFLINE, model), 11);
    assert.deepEqual([await visit({ graph: 1 }, "a/net.onnx"), sent], [11, 0]);
    assert.match(await visit({ graph: 2, fault: 503, only: /data/ }, "c/net.onnx"), /^11, /);
    for (const folder of ["a", "d"]) assert.equal(await visit({ graph: 2 }, `${folder}/net.onnx`), 22);
    await putUnindexed("e/net.onnx", "net.onnx", 1);
    await putUnindexed("e/net.data", "net.data", 1);
    assert.equal(await call("deleteCachedModel", `${bucket}/e/net.onnx`), true);
    assert.deepEqual([await listed(), await stored()], [["d/net.onnx", "a/net.onnx", "c/net.onnx", "b/net.onnx"], 4]);
  }));
