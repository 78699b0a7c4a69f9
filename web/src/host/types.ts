/** Kiln's WebAssembly modules. */
export type ModuleName = "kiln" | "kiln-cpu" | "kiln-cpu-fma";

/** What the CPU back end uses of a Web Worker. Each message to it gets one answer. */
export interface Thread {
  onmessage: ((event: MessageEvent) => void) | null;
  onerror: ((event: ErrorEvent) => void) | null;
  postMessage(message: unknown): void;
  terminate(): void;
}
