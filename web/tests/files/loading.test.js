// Models from URLs, Blobs and streams, on a file server of another origin that can stall, break off and change.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { gzipSync } from "node:zlib";

import { inPage, REPOSITORY } from "../support/browser.js";

let folder, server, settings, requests, stalled;

/**
 * The settings `stall`, `cut`, `shorten`, `lack` and `html` name a file. `ranges`, `gzip` and `version` hold for all, and
 * with `changing` a range is not of the file that is downloaded.
 */
async function answer(request, response) {
  const name = decodeURIComponent(request.url.slice(1));
  response.setHeader("Access-Control-Allow-Origin", "*");
  response.setHeader("Access-Control-Expose-Headers", "Accept-Ranges, Content-Range, ETag");
  response.setHeader("Cache-Control", "no-store");
  if (name === "requests") return response.end(JSON.stringify(requests.splice(0)));
  if (name === "settings") {
    settings = await json(request);
    for (const resume of stalled.splice(0)) resume();
    return response.end();
  }
  if (settings.offline) return response.destroy();
  const range = settings.ranges && /(\d+)-(\d+)/.exec(request.headers.range);
  if (name !== "expected.json") requests.push(`${range ? "RANGE" : request.method} ${name}`);
  if (settings.html === name) return response.writeHead(200, { "Content-Type": "text/html" }).end("<!doctype html>");
  let body = await readFile(join(folder, name)).catch(() => undefined);
  if (!body || settings.lack === name) return response.writeHead(404).end();
  if (settings.shorten === name) body = body.subarray(0, body.length - 5000);
  if (settings.gzip) body = (response.setHeader("Content-Encoding", "gzip"), gzipSync(body, { level: 1 }));
  if (settings.version) response.setHeader("ETag", `"${settings.version}"`);
  if (settings.ranges) response.setHeader("Accept-Ranges", "bytes");
  if (range) {
    const part = body.subarray(Number(range[1]), Number(range[2]) + 1);
    if (settings.changing) part[0] ^= 1;
    response.setHeader("Content-Range", `bytes ${range[1]}-${Number(range[1]) + part.length - 1}/${body.length}`);
    return response.writeHead(206).end(part);
  }
  response.writeHead(200, { "Content-Length": body.length });
  const start = body.subarray(0, 30_000);
  if (settings.cut === name) return response.write(start, () => response.destroy());
  if (settings.stall !== name) return response.end(body);
  response.write(start);
  response.on("close", () => response.writableFinished || requests.push(`CLOSED ${name}`));
  stalled.push(() => response.end(body.subarray(start.length)));
}

before(async () => {
  folder = mkdtempSync(join(tmpdir(), "kiln-loading-"));
  execFileSync("python", [join(import.meta.dirname, "loading_models.py"), folder], { cwd: folder });
  server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
});

after(() => {
  server?.close();
  server?.closeAllConnections();
  rmSync(folder, { recursive: true });
});

/** As inPage, with the tools of loading_page.js. */
function withServer(body) {
  [settings, requests, stalled] = [{}, [], []];
  const origin = `http://127.0.0.1:${server.address().port}`;
  return inPage(`async () => (${body})(await (await import("/tests/files/loading_page.js")).tools("${origin}"))`);
}

function assertMatches(messages, patterns) {
  assert.equal(messages.length, patterns.length);
  patterns.forEach((pattern, i) => assert.match(messages[i], pattern));
}

test("a model loads from a URL, a Blob and a stream, and finds its external data", async () => {
  const right = await withServer(async ({ kiln: { Session }, open, blob, url, serve, isRight }) => {
    const [inline, external, data] = await Promise.all(["inline.onnx", "external.onnx", "net.data"].map(blob));
    const loads = {
      url: () => open("inline.onnx"),
      blob: () => Session.load(inline),
      stream: () => Session.load(inline.stream()),
      beside: () => Session.load(new URL(url("external.onnx"))),
      many: () => open("many.onnx"),
      noLengths: () => open("no_lengths.onnx"),
      givenBlob: () => Session.load(external, { externalData: { "./net.data": data } }),
      givenStream: () => Session.load(external, { externalData: { "net.data": data.stream() } }),
      givenUrl: async () =>
        Session.load(await external.arrayBuffer(), { externalData: { "net.data": url("net.data") } }),
      compressed: () => serve({ gzip: true }).then(() => open("external.onnx")),
    };
    const right = {};
    for (const [name, load] of Object.entries(loads)) right[name] = await isRight(load());
    return right;
  });
  assert.deepEqual(Object.values(right), Array(10).fill(true), JSON.stringify(right));
});

test("weights that the CPU needs are fetched for it, and no file is downloaded twice", async () => {
  const { right, asked } = await withServer(async ({ kiln, open, blob, input, agrees, isRight, requests }) => {
    const dynamic = await open("dynamic.onnx");
    const right = [await isRight(dynamic, 1), await isRight(dynamic, 9)];
    const asked = await requests();
    const folding = await blob("folding.onnx");
    // The run starts again inside the core, with its input as it was at the call.
    const x = input(2);
    const running = (await kiln.Session.load(folding)).run({ x });
    x.dispose();
    right.push(await agrees((await running).y));
    // Waiting for bytes is no reason to fall back.
    const fixed = await kiln.Session.load(folding, { dimensions: { rows: 1 }, fallbacks: ["cpu"], verify: {} });
    right.push((await isRight(fixed)) && fixed.report().backend === "gpu");
    right.push(await isRight(kiln.Session.load(folding, { backend: "reference" })));
    right.push((await (await kiln.Session.load(await blob("inline.onnx"))).verify()).passed);
    return { right, asked };
  });
  assert.deepEqual(right, Array(6).fill(true));
  assert.deepEqual(asked, ["GET dynamic.onnx", "GET sub folder/a#b.data"]);
});

for (const [model, stall] of [
  ["external.onnx", "net.data"],
  ["inline.onnx", "inline.onnx"],
]) {
  test(`pipelines compile while ${stall} is on its way, and progress counts all files`, async () => {
    const body = async ({ open, serve, compiling, isRight }, model, stall) => {
      await serve({ stall, ranges: model === stall });
      const reports = [];
      const { result } = await compiling(() => open(model, { onProgress: (progress) => reports.push(progress) }));
      const atCompiling = reports.at(-1)?.loaded ?? 0;
      await serve({});
      return { right: await isRight(result), atCompiling, reports };
    };
    const { right, atCompiling, reports } = await withServer(`(tools) => (${body})(tools, "${model}", "${stall}")`);
    const files = await Promise.all([...new Set([model, stall])].map((name) => readFile(join(folder, name))));
    const total = files.reduce((sum, file) => sum + file.length, 0);
    assert.ok(right);
    assert.ok(atCompiling < 40_000, `${atCompiling} bytes had arrived`);
    assert.deepEqual(reports.pop(), { loaded: total, total });
    assert.ok(reports.length > 0);
    reports.forEach((report, i) => assert.ok(report.total === total && report.loaded >= (reports[i - 1]?.loaded ?? 0)));
  });
}

test("a signal ends a stalled load and its download, and other models load meanwhile", async () => {
  const { results, asked } = await withServer(async ({ open, serve, compiling, isRight, failure, requests }) => {
    await serve({ stall: "net.data" });
    const controller = new AbortController();
    const { result } = await compiling(() => failure(() => open("external.onnx", { signal: controller.signal })));
    const results = [await isRight(open("inline.onnx"))];
    controller.abort(new Error("no longer wanted"));
    results.push(await result);
    const asked = [];
    while (!asked.includes("CLOSED net.data")) asked.push(...(await requests()));
    await serve({});
    return { results: [...results, await isRight(open("external.onnx"))], asked };
  });
  assert.deepEqual(results, [true, "no longer wanted", true]);
  assert.ok(asked.includes("GET net.data"));
});

test("a missing, short, broken or mismatched file is named", async () => {
  const messages = await withServer(async ({ kiln, open, blob, serve, compiling, failure }) => {
    const messages = [];
    await serve({ stall: "inline.onnx", ranges: true, changing: true });
    const { result } = await compiling(() => failure(() => open("inline.onnx")));
    for (const fault of ["lack", "shorten", "cut", "html"]) {
      await serve({ [fault]: "net.data" });
      messages.push(await failure(() => open("external.onnx")));
    }
    for (const [shorten, model] of [
      ["net.data", "no_lengths.onnx"],
      ["sub folder/a#b.data", "dynamic.onnx"],
      ["inline.onnx", "inline.onnx"],
      ["", "mismatched.onnx"],
    ]) {
      await serve({ shorten });
      messages.push(await failure(() => open(model)));
    }
    return [...messages, await failure(async () => kiln.Session.load(await blob("external.onnx"))), await result];
  });
  assertMatches(messages, [
    /external data "net.data" at http.*: the server answered 404/,
    /external data "net.data" is too short: it has 4191352 bytes/,
    /cannot read the external data "net.data" at http/,
    /external data "net.data" at http.*: it is an HTML page/,
    /external data "net.data" is too short: it has 4191352 bytes/,
    /external data "sub folder\/a#b.data" is too short/,
    /no ONNX model: it is truncated/,
    /"net.data" has the length 4, but float32\[512,512\] takes 1048576 bytes/,
    /"net.data", but the option externalData has nothing/,
    /inline.onnx: the file changed on the server during its download/,
  ]);
});

test("a location outside the model's folder is refused, and never requested", async () => {
  const { messages, fetched } = await withServer(async ({ open, failure, replacing }) => {
    const [messages, fetched] = [[], []];
    // Only the model itself gets through.
    const watch = (_, url) => (fetched.push(url), url.href.endsWith(".onnx") ? real(url) : Promise.reject(new Error()));
    const real = fetch.bind(globalThis);
    await open("inline.onnx");
    await replacing(globalThis, "fetch", watch, async () => {
      for (let i = 0; i < 6; i++) messages.push(await failure(() => open(`escaping${i}.onnx`)));
    });
    return { messages, fetched: fetched.length };
  });
  assertMatches(messages, Array(6).fill(/net.data" is not a relative path within the model's folder/));
  assert.equal(fetched, 6);
});

test("the cache saves the second download, follows the server, and keeps nothing broken", async () => {
  const visits = await withServer(async ({ kiln, open, serve, isRight, requests }) => {
    const visit = async (settings) => {
      await serve({ ...settings, ranges: !settings.shorten });
      const warnings = [];
      const loading = open("external.onnx", { cache: true, onWarning: (warning) => warnings.push(warning) });
      const right = await isRight(loading).catch(() => false);
      const downloads = (await requests()).filter((request) => request.startsWith("GET")).length;
      const cached = (await kiln.cachedModels()).length;
      return [right, downloads, cached, warnings.length];
    };
    return {
      cut: await visit({ version: 1, cut: "net.data" }),
      short: await visit({ version: 1, shorten: "net.data" }),
      noValidators: await visit({}),
      first: await visit({ version: 1 }),
      second: await visit({ version: 1 }),
      offline: await visit({ offline: true }),
      changed: await visit({ version: 2 }),
      again: await visit({ version: 2 }),
    };
  });
  assert.deepEqual(visits, {
    cut: [false, 2, 0, 0],
    short: [false, 2, 0, 0],
    noValidators: [true, 2, 0, 2],
    first: [true, 2, 1, 0],
    second: [true, 0, 1, 0],
    offline: [true, 0, 1, 0],
    changed: [true, 2, 1, 0],
    again: [true, 0, 1, 0],
  });
});

test("overlapping first runs share weights that are still being read, also when one is aborted", async () => {
  const results = await withServer(async ({ kiln, blob, input, isRight, compiling, failure }) => {
    const session = await kiln.Session.load(await blob("folding.onnx"));
    const controller = new AbortController();
    const first = await compiling(() => failure(() => session.run({ x: input(3) }, { signal: controller.signal })));
    const others = [isRight(session, 3), isRight(session, 1)];
    controller.abort(new Error("no longer wanted"));
    return Promise.all([first.result, ...others]);
  });
  assert.deepEqual(results, ["no longer wanted", true, true]);
});

test("eight models load at once on the application's device, and share its pipelines", async () => {
  const result = await withServer(async ({ kiln, open, isRight, counting }) => {
    await kiln.defaultDevice();
    const names = ["inline.onnx", "external.onnx", "many.onnx", "no_lengths.onnx"];
    const loadOnNewDevice = async (names) => {
      const device = await (await navigator.gpu.requestAdapter()).requestDevice();
      let sessions;
      device.pushErrorScope("validation");
      const loading = async () => (sessions = await Promise.all(names.map((name) => open(name, { device }))));
      const { pipelines } = await counting(loading);
      const right = await Promise.all(sessions.map((session) => isRight(session)));
      for (const session of sessions) session.release();
      // The device and its error scope are still the application's.
      return { pipelines, right, error: await device.popErrorScope() };
    };
    return { one: await loadOnNewDevice(["inline.onnx"]), eight: await loadOnNewDevice([...names, ...names]) };
  });
  assert.ok(result.one.pipelines > 0);
  assert.deepEqual(result.eight, { pipelines: result.one.pipelines, right: Array(8).fill(true), error: null });
});

test("a load, and a run that compiles, give the page a turn whenever their time is up", async () => {
  const { hurried, unhurried } = await inPage(async ({ kiln, bytes, floats, replacing }) => {
    const model = await bytes("sum_and_product.onnx");
    // A message to itself comes back once in each turn of the page.
    let [now, turn] = [0, 0];
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => port2.postMessage(turn++);
    const turnsUntilShader = async (action) => {
      const [start, seen] = [turn, []];
      const note = (create, wish) => (wish.code.includes("sizes") && seen.push(turn - start), create(wish));
      await replacing(GPUDevice.prototype, "createShaderModule", note, action);
      return seen[0];
    };
    const withClockStep = async (ms) => {
      performance.now = () => (now += ms);
      const open = async () => ({ device: await (await navigator.gpu.requestAdapter()).requestDevice() });
      const [session, options] = [await kiln.Session.load(model, await open()), await open()];
      const a = floats([1, 2, 3, 4], [2, 2]);
      return [
        await turnsUntilShader(() => kiln.Session.load(model, { ...options, dimensions: { rows: 2 } })),
        await turnsUntilShader(() => session.run({ a, b: a })),
      ];
    };
    port2.postMessage(0);
    const turns = { unhurried: await withClockStep(0), hurried: await withClockStep(100) };
    port1.close();
    return turns;
  });
  hurried.forEach((turns, i) => assert.ok(turns >= unhurried[i] + 10, JSON.stringify({ hurried, unhurried })));
});

test("models that load at once get their shaders in the order in which they began", async () => {
  const { large, both } = await withServer(async ({ kiln, blob, bytes, replacing }) => {
    const models = [await (await blob("inline.onnx")).arrayBuffer(), await bytes("sum_and_product.onnx")];
    const options = [{}, { dimensions: { rows: 2 } }];
    let now = 0;
    performance.now = () => (now += 100);
    const shadersOf = async (models) => {
      const [device, seen] = [await (await navigator.gpu.requestAdapter()).requestDevice(), []];
      const note = (create, wish) => (wish.code.includes("sizes") && seen.push(wish.code), create(wish));
      const load = (model, i) => kiln.Session.load(model, { ...options[i], device });
      await replacing(device, "createShaderModule", note, () => Promise.all(models.map(load)));
      return seen;
    };
    return { large: await shadersOf(models.slice(0, 1)), both: await shadersOf(models) };
  });
  assert.ok(large.length > 0 && both.length > large.length);
  assert.deepEqual(both.slice(0, large.length), large);
});

test("a download that outgrows the memory set aside for it is right, and stays out of the heap", () => {
  const python = (...args) => execFileSync("python", args, { cwd: REPOSITORY, encoding: "utf8" });
  python("bench/workloads/large.py", folder, "--layers", "28", "--width", "1280");
  const result = JSON.parse(python("bench/browse.py", "/bench/pages/large.js", "--workloads", folder));
  assert.ok(result.bytes > 180e6 && Number(result.error) < 1e-4 && result.heap_bytes < 80e6, JSON.stringify(result));
});
