// The demo site, as a visitor on a phone sees it. SCREENSHOTS names a folder to keep pictures of its pages in.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import { extname, join } from "node:path";
import { test } from "node:test";

import { modelsFolder, REPOSITORY, withPage } from "./browser.js";
import { ADAPTER, IN_FIREFOX } from "./which_browser.js";

export const PHONE = { width: 360, height: 740 };
const TYPES = {
  ".css": "text/css",
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};
const HIDE_WEBGPU = "delete Object.getPrototypeOf(navigator).gpu;";

const written = new Set();

/** Runs a Python script with the site's folder as its argument, unless it has run. It may import from tools/. */
export function addToSite(script) {
  const site = join(modelsFolder(), "site");
  const env = { ...process.env, PYTHONPATH: join(REPOSITORY, "tools") };
  for (const file of [join(REPOSITORY, "tools/build_site.py"), script]) {
    if (file && !written.has(`${site} ${file}`)) execFileSync("python", [file, site], { env });
    written.add(`${site} ${file}`);
  }
  return site;
}

/** Where the site is built, at the first call. */
export const siteFolder = () => addToSite();

/** Answers requests with the files of the site. */
export const siteServer =
  (gpu = true, site = siteFolder()) =>
  async (request, response) => {
    const path = decodeURIComponent(new URL(request.url, "http://site").pathname);
    let body = await readFile(join(site, path)).catch(() => {});
    // A page's init scripts do not reach its workers.
    if (!gpu && path === "/kiln/index.js") body = HIDE_WEBGPU + body;
    response.writeHead(body ? 200 : 404, { "Content-Type": TYPES[extname(path)] ?? "application/octet-stream" });
    response.end(body);
  };

/**
 * Opens a page, which has the browser's fake camera and microphone, and WebGPU unless `gpu` is false. `prepare` gets
 * the tab before that. `use` gets it after, with a function that waits for a locator unless an error shows first.
 * At the end the page must say what it runs on, and fit the phone.
 */
export function visit(name, use, { gpu = true, prepare } = {}) {
  const browse = async (page, origin) => {
    await page.route(
      (url) => url.protocol.startsWith("http") && url.origin !== origin,
      (route) => route.abort(),
    );
    await page.setViewportSize(PHONE);
    // Firefox has it as a preference.
    if (!IN_FIREFOX) await page.emulateMedia({ reducedMotion: "reduce" });
    if (!gpu) await page.addInitScript(HIDE_WEBGPU);
    await prepare?.(page);
    await page.goto(`${origin}/${name}.html`);
    await use(page, async (locator) => {
      await locator.or(page.getByRole("alert")).first().waitFor({ timeout: 0 });
      assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
    });
    if (gpu) assert.match(await page.getByTitle("adapter").textContent(), new RegExp(ADAPTER, "i"));
    else assert.match(await page.textContent("#on-cpu"), /Running on the CPU, since this browser has no WebGPU/);
    const [needed, room] = await page.locator("html").evaluate((root) => [root.scrollWidth, root.clientWidth]);
    assert.ok(needed === room && room <= PHONE.width, `the page needs ${needed} pixels of ${room}`);
    const { SCREENSHOTS } = process.env;
    if (SCREENSHOTS) await page.screenshot({ path: join(SCREENSHOTS, `${name}-${gpu ? "gpu" : "cpu"}.png`) });
  };
  return withPage(browse, siteServer(gpu));
}

/** Two tests, of a visit with WebGPU and of one without. `use` gets "gpu" or "cpu" as its third argument. */
export function testOnBoth(title, name, use, options) {
  for (const backend of ["gpu", "cpu"]) {
    test(`${title}, on the ${backend.toUpperCase()}`, () =>
      visit(name, (page, shown) => use(page, shown, backend), { ...options, gpu: backend === "gpu" }));
  }
}
