// What a page or a worker offers, wherever Kiln's modules come from.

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
