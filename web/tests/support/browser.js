// One Chromium and one server for each test file, and a fresh page for each test.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { machine, tmpdir } from "node:os";
import { basename, extname, join } from "node:path";
import { after, before } from "node:test";

import { chromium } from "playwright-core";

export const REPOSITORY = join(import.meta.dirname, "../../..");
/** The environment in which Dawn in Node finds the software adapter. */
export const ON_LAVAPIPE = {
  VK_DRIVER_FILES: join(REPOSITORY, `.env/share/vulkan/icd.d/lvp_icd.${machine()}.json`),
  LD_LIBRARY_PATH: join(REPOSITORY, ".env/lib"),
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
  "--js-flags=--expose-gc",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
];
const PATIENCE_MS = 120_000;

let browser, server, models;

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

before(async () => {
  models = mkdtempSync(join(tmpdir(), "kiln-models-"));
  execFileSync("python", [join(import.meta.dirname, "models.py"), models]);
  server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  const executablePath = execFileSync("tools/find_chromium", { cwd: REPOSITORY, encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath, args: FLAGS });
});

after(async () => {
  await browser?.close();
  server?.close();
  rmSync(models, { recursive: true });
});

/** Where models.py has written, and tests may. */
export const modelsFolder = () => models;

/** Gives `use` a fresh page and the server's origin. An error that nobody handles in the page, or a hang, fails the test. */
export async function withPage(use) {
  const page = await browser.newPage();
  const unhandled = [];
  page.on("pageerror", (error) => unhandled.push(error));
  const timer = setTimeout(() => page.close(), PATIENCE_MS);
  try {
    const result = await use(page, `http://127.0.0.1:${server.address().port}`);
    if (unhandled.length > 0) throw unhandled[0];
    return result;
  } finally {
    clearTimeout(timer);
    await page.close();
  }
}

/**
 * Returns what `body` returns in a page. It gets the exports of page.js, with both of Kiln's modules as `kiln` and `ort`.
 * `prepare` runs there first. An `isolated` page may share memory between threads.
 */
export function inPage(body, { prepare = () => {}, isolated = false } = {}) {
  return withPage(async (page, origin) => {
    await page.goto(`${origin}/${isolated ? "isolated" : ""}`);
    await page.evaluate(prepare);
    return page.evaluate(`import("/tests/support/page.js").then(${body})`);
  });
}
