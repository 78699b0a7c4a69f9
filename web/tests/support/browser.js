// One browser for each test file, and a fresh page and server for each test.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { machine, tmpdir } from "node:os";
import { basename, extname, join } from "node:path";
import { after, before } from "node:test";

import { chromium, firefox } from "playwright-core";

import { IN_FIREFOX } from "./which_browser.js";

export const REPOSITORY = join(import.meta.dirname, "../../..");
/** The environment in which Firefox, and Dawn in Node, find the software adapter. */
export const ON_LAVAPIPE = {
  VK_DRIVER_FILES: join(REPOSITORY, `.env/share/vulkan/icd.d/lvp_icd.${machine()}.json`),
  LD_LIBRARY_PATH: join(REPOSITORY, ".env/lib"),
  // Tests run each shader about once, so lavapipe would spend longer optimising it.
  GALLIVM_PERF: "nopt",
  ...process.env,
};
const TESTS = join(REPOSITORY, "web/tests");
const TYPES = { ".js": "text/javascript", ".wasm": "application/wasm", ".data": "application/octet-stream" };
const FLAGS = [
  "--enable-unsafe-webgpu",
  // Without a compositor on the same software adapter, video frames cannot be imported and a canvas loses the device.
  "--use-webgpu-adapter=swiftshader",
  "--use-angle=swiftshader",
  "--use-vulkan=swiftshader",
  "--enable-features=Vulkan",
  "--enable-unsafe-swiftshader",
  "--use-fake-device-for-media-stream",
  "--use-fake-ui-for-media-stream",
  "--js-flags=--expose-gc",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
];
/** What Firefox logs as errors of the page, though the page has handled them. */
const NOTICES = /Cross-Origin Request Blocked|Failed to read data from the ReadableStream/;
const PATIENCE_MS = 120_000;

let browser, proxy, models, spareTab;

async function answer(request, response) {
  const [, root, ...path] = request.url.split("/");
  const file = root === "tests" ? join(...path) : basename(request.url);
  const folder = { kiln: join(REPOSITORY, "web/dist"), tests: TESTS, models }[root];
  const isPage = ["/", "/isolated"].includes(request.url);
  // A worker's script must have the policy of its page.
  if (request.url !== "/") response.setHeader("Cross-Origin-Embedder-Policy", "require-corp");
  if (request.url === "/isolated") response.setHeader("Cross-Origin-Opener-Policy", "same-origin");
  const body = isPage ? "" : await readFile(join(folder ?? models, file)).catch(() => {});
  response.writeHead(body === undefined ? 404 : 200, { "Content-Type": TYPES[extname(request.url)] ?? "text/html" });
  response.end(body);
}

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

async function launch() {
  const finder = IN_FIREFOX ? "tools/find_firefox" : "tools/find_chromium";
  const executablePath = execFileSync(finder, { cwd: REPOSITORY, encoding: "utf8" }).trim();
  if (!IN_FIREFOX) return chromium.launch({ executablePath, args: FLAGS });
  // Firefox's own background requests end here.
  proxy = await listening(createServer((request) => request.destroy()));
  const firefoxUserPrefs = {
    ...JSON.parse(readFileSync(join(REPOSITORY, "bench/firefox.json"))),
    "network.proxy.http_port": proxy.address().port,
    "network.proxy.ssl_port": proxy.address().port,
    // A page that is left ends, with its device.
    "browser.sessionhistory.max_total_viewers": 0,
    "dom.ipc.processPrelaunch.enabled": false,
    "dom.testing.testutils.enabled": true,
    "media.navigator.streams.fake": true,
    // Without a loudspeaker, no AudioContext would run.
    "media.cubeb.force_mock_context": true,
    "media.navigator.permission.disabled": true,
    "ui.prefersReducedMotion": 1,
  };
  // This channel speaks WebDriver BiDi to a stock Firefox. From 1.65 on, Playwright sends a command that ESR 153 lacks.
  return firefox.launch({ channel: "moz-firefox", executablePath, firefoxUserPrefs, env: ON_LAVAPIPE });
}

before(async () => {
  models = mkdtempSync(join(tmpdir(), "kiln-models-"));
  execFileSync("python", [join(import.meta.dirname, "models.py"), models]);
  browser = await launch();
});

after(async () => {
  await browser?.close();
  proxy?.close();
  rmSync(models, { recursive: true });
});

/** Where models.py has written, and tests may. */
export const modelsFolder = () => models;

/** Gives `use` a server's origin, which is new, and so has nothing stored. Closes the page after a failure or a hang. */
async function withServer(page, use, serve = answer) {
  const server = await listening(createServer(serve));
  const timer = setTimeout(() => page.close(), PATIENCE_MS);
  try {
    return await use(`http://127.0.0.1:${server.address().port}`);
  } catch (error) {
    await page.close();
    throw error;
  } finally {
    clearTimeout(timer);
    server.close();
    server.closeAllConnections();
  }
}

/** As `action`, but an error that nobody handles in the page meanwhile fails it. */
async function strictly(page, action) {
  const unhandled = [];
  const note = (error) => NOTICES.test(`${error.name}: ${error.message}`) || unhandled.push(error);
  page.on("pageerror", note);
  const result = await action();
  page.off("pageerror", note);
  if (unhandled.length > 0) throw unhandled[0];
  return result;
}

/**
 * Gives `use` a fresh tab and a server's origin. An error that nobody handles in the page, or a hang, fails the test.
 * `serve` answers the server's requests, if it should offer other files than the tests' own.
 */
export async function withPage(use, serve) {
  const page = await browser.newPage();
  const result = await withServer(page, (origin) => strictly(page, () => use(page, origin)), serve);
  await page.close();
  return result;
}

/**
 * Returns what `body` returns in a page. It gets the exports of page.js, with both of Kiln's modules as `kiln` and `ort`.
 * `prepare` runs there first. An `isolated` page may share memory between threads.
 */
export async function inPage(body, { prepare = () => {}, isolated = false } = {}) {
  const kept = spareTab;
  spareTab = undefined;
  const page = kept ?? (await browser.newPage());
  const result = await withServer(page, async (origin) => {
    await page.goto(`${origin}/${isolated ? "isolated" : ""}`);
    return strictly(page, async () => {
      await page.evaluate(prepare);
      return page.evaluate(`import("/tests/support/page.js").then(${body})`);
    });
  });
  // A new tab takes Firefox longer than most tests do.
  if (IN_FIREFOX && !spareTab) spareTab = page;
  else await page.close();
  return result;
}
