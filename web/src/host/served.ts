// Kiln's modules and workers as files beside its script. A build may put embedded.ts or node.ts in this file's place.
import { openOnDisk } from "../base/disk.js";
import { about } from "../base/errors.js";
import { fetchOk } from "../base/fetch.js";
import type { ModuleName, Thread } from "./types.js";

export { findGpu, whyNoThreads } from "./web.js";

// Bundlers look for exactly these forms of URL and Worker.
function urlOf(name: ModuleName): URL {
  if (name === "kiln") return new URL("./kiln.wasm", import.meta.url);
  if (name === "kiln-cpu") return new URL("./kiln-cpu.wasm", import.meta.url);
  return new URL("./kiln-cpu-fma.wasm", import.meta.url);
}

export const startCpuWorker = (): Thread =>
  new Worker(new URL("./kiln-cpu-worker.js", import.meta.url), { type: "module" });

export const startArrayWorker = (): Worker =>
  new Worker(new URL("./kiln-array-worker.js", import.meta.url), { type: "module" });

async function fetchModule(url: URL): Promise<WebAssembly.Module> {
  const file = await openOnDisk(url);
  if (file) return WebAssembly.compile((await file.read(0, file.size)) as Uint8Array<ArrayBuffer>);
  const response = await fetchOk(url);
  return response.headers.get("Content-Type") === "application/wasm"
    ? WebAssembly.compileStreaming(response)
    : WebAssembly.compile(await response.arrayBuffer());
}

export async function compile(name: ModuleName): Promise<WebAssembly.Module> {
  const url = urlOf(name);
  return fetchModule(url).catch((error: unknown) => {
    throw about(`cannot load ${url.href}`, error);
  });
}
