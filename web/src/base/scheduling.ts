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

/** Those that wait for a turn in order, the lowest rank last. */
const ranked: { rank: number; wake: () => void }[] = [];

async function serveRanked(): Promise<void> {
  while (ranked.length > 0) {
    await nextTurn();
    ranked.pop()?.wake();
  }
}

function rankedTurn(rank: number): Promise<void> {
  return new Promise((wake) => {
    ranked.splice(ranked.findLastIndex((other) => other.rank > rank) + 1, 0, { rank, wake });
    if (ranked.length === 1) void serveRanked();
  });
}

/**
 * A turn to wait for, if the thread has been held long enough. All loads share one clock, as they share the thread.
 * Of those that give a rank, only the lowest that is waiting gets the next turn.
 */
export function pause(rank?: number): Promise<void> | undefined {
  if (!isPauseDue()) return undefined;
  return rank === undefined ? nextTurn() : rankedTurn(rank);
}

/** Whether `pause` would give a turn to wait for. */
export function isPauseDue(): boolean {
  if (sliceStart === undefined) {
    sliceStart = performance.now();
    void nextTurn();
  }
  return performance.now() - sliceStart >= SLICE_MS;
}

/** A timer that Node does not wait for before it exits. */
export function backgroundTimeout(action: () => void, ms: number): ReturnType<typeof setTimeout> {
  const timer = setTimeout(action, ms);
  (timer as unknown as { unref?: () => void }).unref?.();
  return timer;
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
