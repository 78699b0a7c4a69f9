// What a page or a worker offers, wherever Kiln's modules come from.
import arrayWorker from "contents:kiln-array-worker.js";
import cpuWorker from "contents:kiln-cpu-worker.js";

import type { Thread } from "./types.js";

function startWorker(script: string): Worker {
  const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
  try {
    return new Worker(url);
  } finally {
    URL.revokeObjectURL(url);
  }
}

export const startCpuWorker = (): Thread => startWorker(cpuWorker);
export const startArrayWorker = (): Worker => startWorker(arrayWorker);

export function findGpu(): GPU {
  const gpu = (globalThis.navigator as Partial<Navigator> | undefined)?.gpu;
  if (!gpu) throw new Error("Kiln needs WebGPU, which is missing: use a browser that has it, on https or localhost");
  return gpu;
}

/** Empty if there can be threads. */
export function whyNoThreads(): string {
  if (typeof Worker === "undefined") return "there are no Web Workers here";
  if (globalThis.crossOriginIsolated) return "";
  return "the page is not cross-origin isolated, so threads cannot share memory; it needs the headers Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp";
}
