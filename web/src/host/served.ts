// Kiln's modules and workers as files beside its script. A build may put embedded.ts or node.ts in this file's place.
import { openOnDisk } from "../base/disk.js";
import { about } from "../base/errors.js";
import { fetchOk } from "../base/fetch.js";
import type { ModuleName, Thread } from "./types.js";
import * as fromBlob from "./web.js";

export { findGpu, whyNoThreads } from "./web.js";

// Bundlers look for exactly these forms of URL and Worker.
function urlOf(name: ModuleName): URL {
  if (name === "kiln") return new URL("./kiln.wasm", import.meta.url);
  if (name === "kiln-cpu") return new URL("./kiln-cpu.wasm", import.meta.url);
  return new URL("./kiln-cpu-fma.wasm", import.meta.url);
}

/** A worker's file must have the page's origin, which it lacks on a CDN. */
const isOwnOrigin = () => urlOf("kiln").origin === location.origin;

export const startCpuWorker = (): Thread =>
  isOwnOrigin()
    ? new Worker(new URL("./kiln-cpu-worker.js", import.meta.url), { type: "module" })
    : fromBlob.startCpuWorker();

export const startArrayWorker = (): Worker =>
  isOwnOrigin()
    ? new Worker(new URL("./kiln-array-worker.js", import.meta.url), { type: "module" })
    : fromBlob.startArrayWorker();

async function fetchModule(url: URL): Promise<WebAssembly.Module> {
  const file = await openOnDisk(url);
  if (file) return WebAssembly.compile((await file.read(0, file.size)) as Uint8Array<ArrayBuffer>);
  const response = await fetchOk(url);
  return response.headers.get("Content-Type") === "application/wasm"
    ? WebAssembly.compileStreaming(response)
    : WebAssembly.compile(await response.arrayBuffer());
}

export async function compile(name: ModuleName): Promise<WebAssembly.Module> {
  const given = urlOf(name);
  // Turbopack gives a bare path, and may run its workers from blobs, where that leads nowhere.
  const url = given.protocol ? given : new URL(given.href, location.origin);
  return fetchModule(url).catch((error: unknown) => {
    throw about(`cannot load ${url.href}`, error);
  });
}
