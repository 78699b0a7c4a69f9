// As served.ts, for Node. All is inside the script, and nothing is imported, so a server's bundler cannot lose any of it.
import cpuWorker from "contents:kiln-cpu-worker.js";

import { about } from "../base/errors.js";
import { MODULES } from "./modules.js";
import type * as Served from "./served.js";
import type { Thread } from "./types.js";

interface NodeWorker {
  on(event: "message", listener: (data: unknown) => void): void;
  on(event: "error", listener: (error: Error) => void): void;
  postMessage(message: unknown): void;
  ref(): void;
  unref(): void;
  terminate(): unknown;
}

interface Dawn {
  create(flags: string[]): GPU;
  globals: object;
}

interface Modules {
  buffer: { Buffer: { from(text: string, encoding: "base64"): Uint8Array } };
  module: { createRequire(from: string): (name: "webgpu") => Dawn };
  worker_threads: { Worker: new (script: string, options: object) => NodeWorker };
  zlib: { gunzipSync(bytes: Uint8Array): Uint8Array<ArrayBuffer> };
}

declare const process: { argv: string[]; getBuiltinModule<Name extends keyof Modules>(name: Name): Modules[Name] };
declare const __filename: string | undefined;

/** What a Web Worker's script expects to find. */
const WORKER_SCOPE = `
const { parentPort } = process.getBuiltinModule("worker_threads");
globalThis.onmessage = null;
globalThis.postMessage = (message) => parentPort.postMessage(message);
globalThis.reportError = (error) => queueMicrotask(() => { throw error; });
parentPort.on("message", (data) => onmessage({ data }));`;

/** Keeps the process alive only while it owes an answer. */
class NodeThread implements Thread {
  onmessage: Thread["onmessage"] = null;
  onerror: Thread["onerror"] = null;
  readonly #worker: NodeWorker;

  constructor(script: string) {
    const { Worker } = process.getBuiltinModule("worker_threads");
    // The program's loaders and preloaded scripts have no business there.
    this.#worker = new Worker(`${WORKER_SCOPE}{${script}}`, { eval: true, execArgv: [], env: {} });
    this.#worker.on("message", (data) => {
      this.#worker.unref();
      this.onmessage?.({ data } as MessageEvent);
    });
    this.#worker.on("error", ({ message }) =>
      this.onerror?.(Object.assign(new Event("error"), { message }) as ErrorEvent),
    );
  }

  postMessage(message: unknown): void {
    this.#worker.ref();
    this.#worker.postMessage(message);
  }

  terminate(): void {
    this.#worker.terminate();
  }
}

export const whyNoThreads: typeof Served.whyNoThreads = () => "";
export const startCpuWorker: typeof Served.startCpuWorker = () => new NodeThread(cpuWorker);
export const startArrayWorker: typeof Served.startArrayWorker = () => {
  throw new Error("there are no Web Workers here");
};

export const compile: typeof Served.compile = (name) => {
  const packed = process.getBuiltinModule("buffer").Buffer.from(MODULES[name], "base64");
  return WebAssembly.compile(process.getBuiltinModule("zlib").gunzipSync(packed));
};

/** Once bundled, this script may be anywhere, so the package is also looked for from the program's main one. */
function requireDawn(): Dawn {
  const here = typeof __filename === "string" ? __filename : undefined;
  for (const from of [import.meta.url, here, process.argv[1]]) {
    try {
      if (from) return process.getBuiltinModule("module").createRequire(from)("webgpu");
    } catch (error) {
      const isAbsent = ["MODULE_NOT_FOUND", "ERR_INVALID_ARG_VALUE"].includes((error as { code: string }).code);
      if (!isAbsent) throw about('Kiln needs WebGPU, but the package "webgpu" did not load', error);
    }
  }
  throw new Error('Kiln needs WebGPU, which is missing: install the package "webgpu"');
}

let dawn: GPU | undefined;

export const findGpu: typeof Served.findGpu = () => {
  const known = (globalThis.navigator as Partial<Navigator> | undefined)?.gpu ?? dawn;
  if (known) return known;
  const webgpu = requireDawn();
  Object.assign(globalThis, webgpu.globals);
  return (dawn = webgpu.create([]));
};
