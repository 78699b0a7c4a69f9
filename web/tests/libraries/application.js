// An application that uses a library: installed with npm, bundled with esbuild, and run in a page.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, createReadStream, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { basename, extname, join } from "node:path";

import { build } from "esbuild";

export const REPOSITORY = join(import.meta.dirname, "../../..");
/** What web/tests/hub/prepare.py has filled, and its names for the hub's repositories. */
const HUB = join(REPOSITORY, "build/hub");
const HUB_FOLDERS = { "Kokoro-82M-v1.0-ONNX": "kokoro" };
const TYPES = { ".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm" };

/** The companion has tiny files under the names of ONNX Runtime's binaries. */
const STUB_BYTES = 1000;

const isFile = (path) => statSync(path, { throwIfNoEntry: false })?.isFile();

export class Application {
  // Outside the checkout, whose node_modules would supply what the application lacks.
  #folder = mkdtempSync(join(tmpdir(), "kiln-library-"));
  #modules = join(this.#folder, "node_modules");
  #library;

  constructor(library) {
    this.#library = library;
    cpSync(join(import.meta.dirname, "examples"), this.#folder, { recursive: true });
  }

  /** Writes package.json, and installs it over what is there. */
  install(manifest) {
    writeFileSync(join(this.#folder, "package.json"), JSON.stringify({ type: "module", ...manifest }));
    const flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--loglevel=error"];
    execFileSync("npm", ["install", ...flags], { cwd: this.#folder });
  }

  /** Gives what the example's `measure` does, with the page's `warnings`, and whether it got a binary of ONNX Runtime's. */
  async run(browser, { file, inWorker }) {
    await build({
      stdin: {
        contents: `import example from "./${file}"; import { measure } from "./measure.js";
          measure(example).then((result) => postMessage({ result }), (error) => postMessage({ error: error.stack ?? error }));`,
        resolveDir: this.#folder,
      },
      outfile: join(this.#folder, "dist/main.js"),
      bundle: true,
      format: "esm",
      external: this.#library.external ?? [],
      logLevel: "error",
    });
    const warnings = [];
    let hasOrtBinary = false;
    const server = createServer((request, response) => {
      const { pathname } = new URL(request.url, "http://localhost");
      const size = this.#answer(pathname, response);
      hasOrtBinary ||= /ort-wasm.*\.wasm$/.test(pathname) && size > STUB_BYTES;
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const origin = `http://127.0.0.1:${server.address().port}`;
    const context = await browser.newContext();
    try {
      await context.route(/^https:/, (route) => {
        const Location = `${origin}/remote/${route.request().url().slice("https://".length)}`;
        return route.fulfill({ status: 307, headers: { Location, "Access-Control-Allow-Origin": "*" } });
      });
      const page = await context.newPage();
      page.on("console", (message) => ["warning", "error"].includes(message.type()) && warnings.push(message.text()));
      await page.goto(origin);
      const crash = once(page, "pageerror").then(([error]) => ({ error: error.stack }));
      const { result, error } = await Promise.race([crash, page.evaluate(start, inWorker)]);
      if (error) throw new Error([error, ...warnings].join("\n"));
      return { ...result, hasOrtBinary, warnings };
    } finally {
      await context.close();
      server.close();
    }
  }

  remove() {
    rmSync(this.#folder, { recursive: true });
  }

  /** Gives the size of the file, if it sends one. */
  #answer(path, response) {
    const found = path === "/" ? "" : this.#find(path);
    response.setHeader("Access-Control-Allow-Origin", "*");
    response.setHeader("Content-Type", TYPES[extname(path)] ?? "text/html");
    if (typeof found === "object") return void response.end(JSON.stringify(found));
    if (!found || !isFile(found)) return void response.writeHead(path === "/" ? 200 : 404).end();
    const { size } = statSync(found);
    createReadStream(found).pipe(response.setHeader("Content-Length", size));
    return size;
  }

  /** The file for a path, or an object to send as JSON. */
  #find(path) {
    const [, root, host, ...rest] = path.split("/");
    const name = basename(path);
    const runtime = join(this.#modules, "onnxruntime-web/dist");
    if (root === "hub") return join(HUB, name);
    if (root === "node_modules") return join(this.#folder, path);
    if (root !== "remote") {
      // esbuild copies no files, so onnxruntime-web's are served beside the bundle.
      const assets = (this.#library.assets ?? []).map((folder) => join(this.#modules, folder));
      return [join(this.#folder, "dist"), runtime, ...assets].map((folder) => join(folder, name)).find(isFile);
    }
    if (host === "huggingface.co") {
      const [, repository, , , ...file] = rest;
      return file[0] === "voices" ? join(HUB, name) : join(HUB, HUB_FOLDERS[repository] ?? repository, ...file);
    }
    if (host !== "cdn.jsdelivr.net") return this.#library.cdn?.(name, this.#modules);
    return join(
      this.#modules,
      rest
        .slice(1)
        .join("/")
        .replace(/(?<=.)@[^/]+/, ""),
    );
  }
}

/** In the page. */
function start(inWorker) {
  return new Promise((resolve, reject) => {
    const source = inWorker ? new Worker("/main.js", { type: "module" }) : window;
    source.addEventListener("message", ({ data }) => (data.result ?? data.error) && resolve(data));
    if (inWorker) source.onerror = ({ message }) => reject(new Error(message));
    else import("/main.js").catch(reject);
  });
}
