// As served.ts, with all inside the script: for one that cannot know its address, or whose bundler copies no files.
import { MODULES } from "./modules.js";
import type * as Served from "./served.js";

export { findGpu, startArrayWorker, startCpuWorker, whyNoThreads } from "./web.js";

export const compile: typeof Served.compile = async (name) => {
  const text = atob(MODULES[name]);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return WebAssembly.compileStreaming(new Response(stream, { headers: { "Content-Type": "application/wasm" } }));
};
