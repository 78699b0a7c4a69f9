import { messageOf } from "../base/errors.js";
import type { Fallback } from "../bridge/report.js";

/** "cpu" runs the fused kernels with SIMD and threads. "reference" is plain loops: right, and slow. */
export type Backend = "gpu" | "cpu" | "reference";

export interface BackendOptions {
  /** "gpu" by default. */
  readonly backend?: Backend;
  /** Tried in turn where `backend` cannot be opened, cannot compile the model or fails `verify`. */
  readonly fallbacks?: readonly Backend[];
  /** Told once that the session has fallen back. By default that goes to the console. */
  readonly onWarning?: (message: string) => void;
  /** Abandons the loading. */
  readonly signal?: AbortSignal;
}

/** As kiln::Backend numbers them. */
export const BACKENDS: readonly string[] = ["gpu", "reference", "cpu"] satisfies Backend[];

/** What `load` gives on the first listed back end on which it succeeds. */
export async function loadOnFirst<T>(
  options: BackendOptions,
  load: (backend: Backend, failures: readonly Fallback[]) => Promise<T>,
): Promise<T> {
  const { backend: first = "gpu", fallbacks = [], onWarning = console.warn, signal } = options;
  for (const backend of [first, ...fallbacks]) {
    if (!BACKENDS.includes(backend))
      throw new TypeError(`expected the back end "gpu", "cpu" or "reference", got "${backend}"`);
  }
  const failures: Fallback[] = [];
  let backend = first;
  let loaded;
  while (!loaded) {
    try {
      loaded = await load(backend, failures);
    } catch (error) {
      const next = fallbacks[failures.length];
      if (!next || signal?.aborted) throw error;
      failures.push({ backend, reason: messageOf(error) });
      backend = next;
    }
  }
  if (failures.length > 0) onWarning(fallbackWarning(backend, failures));
  return loaded;
}

export function fallbackWarning(backend: Backend, failures: readonly Fallback[]): string {
  const reasons = failures.map((failure) => `; ${failure.backend}: ${failure.reason}`).join("");
  return `Kiln is falling back to the ${backend} back end${reasons}`;
}
