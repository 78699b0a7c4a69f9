/** Work that has held the thread this long gives it up at its next step. */
const SLICE_MS = 8;

let sliceStart: number | undefined;

/** Resolves in a task of its own, without a timer's least delay. */
function nextTurn(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      sliceStart = undefined;
      resolve();
    };
    port2.postMessage(0);
  });
}

/** A turn to wait for, if the thread has been held long enough. All loads share one clock, as they share the thread. */
export function pause(): Promise<void> | undefined {
  if (sliceStart !== undefined) return performance.now() - sliceStart < SLICE_MS ? undefined : nextTurn();
  sliceStart = performance.now();
  void nextTurn();
  return undefined;
}

/** A timer that Node does not wait for before it exits. */
export function backgroundTimeout(action: () => void, ms: number): void {
  const timer: unknown = setTimeout(action, ms);
  (timer as { unref?: () => void }).unref?.();
}

/** As `work`, but rejects as soon as the signal is aborted. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  let stop = (): void => undefined;
  const aborted = new Promise<void>((resolve) => (stop = resolve));
  if (signal.aborted) stop();
  signal.addEventListener("abort", stop);
  try {
    await Promise.race([aborted, work]);
  } finally {
    signal.removeEventListener("abort", stop);
  }
  signal.throwIfAborted();
  return work;
}

/** Lets a number of tasks run at once, and the others in the order in which they came. */
export class Semaphore {
  readonly #queue: (() => void)[] = [];

  constructor(private places: number) {}

  async pass<T>(task: () => Promise<T>): Promise<T> {
    if (this.places-- <= 0) await new Promise<void>((resolve) => this.#queue.push(resolve));
    try {
      return await task();
    } finally {
      this.places++;
      this.#queue.shift()?.();
    }
  }
}
