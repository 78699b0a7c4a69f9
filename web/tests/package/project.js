// A program's folder outside the checkout, with the files of ./project and the packages that `make packages` has packed.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { promisify } from "node:util";

import { modelsFolder, REPOSITORY, withPage } from "../support/browser.js";

const { version } = JSON.parse(readFileSync(join(REPOSITORY, "package.json")));
export const [KILN, COMPANION] = ["kiln-onnx", "kiln-onnxruntime"].map(
  (name) => `file:${join(REPOSITORY, `dist/${name}-${version}.tgz`)}`,
);
export const OVERRIDES = { "onnxruntime-web": COMPANION, "onnxruntime-node": COMPANION };
export const ISOLATION = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};
/** The title of project/migrated/index.html, which runs the library in the page and in a worker. */
export const MIGRATED = Array(2).fill("8,16 on gpu, and cpu with 2 threads").join("; ");

const STRICT = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'";
/** For Kiln's workers where they are not files. */
export const WITH_BLOBS = `${STRICT}; worker-src 'self' blob:`;
const TYPES = {
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
  ".html": "text/html",
};
const PATIENCE_MS = 300_000;

/** The title that the page at `url` gives itself when it is done. */
export const titleAt = (url) =>
  withPage(async (page) => {
    await page.goto(url);
    await page.waitForSelector("title", { state: "attached", timeout: 0 });
    return page.title();
  });

export class Project {
  folder = mkdtempSync(join(tmpdir(), "kiln-project-"));

  /** `manifest` is added to its package.json. */
  constructor(manifest) {
    cpSync(join(import.meta.dirname, "project"), this.folder, { recursive: true });
    for (const file of ["double.onnx", "external.onnx", "ramp.bin"]) cpSync(join(modelsFolder(), file), this.at(file));
    execFileSync("python", [join(import.meta.dirname, "../chat/chat_models.py"), this.folder]);
    writeFileSync(this.at("package.json"), JSON.stringify({ private: true, type: "module", ...manifest }));
  }

  at(...path) {
    return join(this.folder, ...path);
  }

  async run(command, args, options) {
    const running = promisify(execFile)(command, args, { cwd: this.folder, timeout: PATIENCE_MS, ...options });
    return (await running.catch((error) => assert.fail(`${error.message}${error.stdout}`))).stdout;
  }

  /** The library is copied like a published one, where npm would only link its folder. */
  install(flags = ["--ignore-scripts"], options = {}) {
    return this.run(
      "npm",
      ["install", "--no-audit", "--no-fund", "--prefer-offline", "--install-links", ...flags],
      options,
    );
  }

  import(name) {
    return import(createRequire(this.at("package.json")).resolve(name));
  }

  /** As `titleAt`, with the folder served under a content security policy. /?SCRIPT is a page with that script tag. */
  async titleAt(path, policy = STRICT, isIsolated = true) {
    const server = createServer(async (request, response) => {
      const { pathname, search } = new URL(request.url, "http://127.0.0.1");
      const page = `<!doctype html><script type="module" src="${search.slice(1)}"></script>`;
      const body = pathname === "/" ? page : await readFile(this.at(pathname)).catch(() => undefined);
      const type = TYPES[extname(pathname) || ".html"] ?? "application/octet-stream";
      const headers = { "Content-Type": type, "Content-Security-Policy": policy, "Access-Control-Allow-Origin": "*" };
      response.writeHead(body ? 200 : 404, { ...headers, ...(isIsolated && ISOLATION) });
      response.end(body);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    return titleAt(`http://127.0.0.1:${server.address().port}/${path}`).finally(() => server.close());
  }

  /** Builds a page into dist/. */
  async buildWithVite(page) {
    process.env.NODE_ENV = "production";
    const build = { rollupOptions: { input: this.at(page) } };
    await (await this.import("vite")).build({ root: this.folder, base: "./", logLevel: "warn", build });
  }

  async titleOnVite(page) {
    // Vite keeps what a build in this process has set.
    process.env.NODE_ENV = "development";
    const server = { host: "127.0.0.1", port: 0, watch: null, headers: ISOLATION };
    // Vite would also scan the other tests' pages.
    const options = { root: this.folder, logLevel: "warn", server, optimizeDeps: { entries: [page] } };
    const running = await (await (await this.import("vite")).createServer(options)).listen();
    return titleAt(running.resolvedUrls.local[0] + page).finally(() => running.close());
  }

  /** Builds packed/main.js. */
  async buildWithWebpack(entry) {
    const stats = await promisify((await this.import("webpack")).default)({
      mode: "production",
      context: this.folder,
      entry,
      output: { path: this.at("packed"), publicPath: "/packed/" },
      performance: false,
      // Minifying takes longer than all else.
      optimization: { minimize: false },
    });
    assert.match(stats.toString("errors-warnings"), /compiled successfully/);
  }

  remove() {
    rmSync(this.folder, { recursive: true });
  }
}
