import { IS_WEBKIT } from "../base/browser.js";
import type { WaitHistory } from "../base/wait_history.js";

/** Less than the 0.1 ms by which most pages' clocks move, so that each tick counts. */
const SPIN_STEP_MS = 0.05;
/** The least that browsers allow a timer that repeats. */
const TIMER_MS = 4;

/**
 * Chromium looks for finished GPU work every few milliseconds, Firefox every 100, and both at each submit. Empty submits
 * therefore end a wait sooner. They go out on a timer while any work is unfinished, and in a spin, which keeps a core
 * busy, only around the expected finish. WebKit is called back by Metal, and gets none.
 */
export class CompletionPoller {
  readonly #queue: GPUQueue;
  readonly #channel = new MessageChannel();
  readonly #waits = new Set<{ deadline: number }>();
  #last = 0;
  #watched = 0;
  #timer: ReturnType<typeof setInterval> | undefined;

  constructor(queue: GPUQueue) {
    this.#queue = queue;
  }

  poll(): void {
    if (IS_WEBKIT || performance.now() - this.#last < SPIN_STEP_MS) return;
    this.#queue.submit([]);
    this.#last = performance.now();
  }

  /** Polls on the timer until `work` settles. */
  watch(work: Promise<unknown>): void {
    if (IS_WEBKIT) return;
    this.#watched++;
    work.then(this.#unwatch, this.#unwatch);
    this.#timer ??= setInterval(this.#tick, TIMER_MS);
  }

  readonly #unwatch = () => this.#watched--;

  readonly #tick = () => {
    if (this.#watched > 0) return this.poll();
    clearInterval(this.#timer);
    this.#timer = undefined;
  };

  /** As `watch`, and spins when `history` expects the finish. */
  async wait<T>(work: Promise<T>, history: WaitHistory, tailMs = 0): Promise<T> {
    if (IS_WEBKIT) return work;
    this.watch(work);
    const start = performance.now();
    const { from, until } = history.window(tailMs);
    const wait = { deadline: start + until };
    const timer = from > 0 ? setTimeout(() => this.#begin(wait), from) : undefined;
    if (timer === undefined) this.#begin(wait);
    try {
      return await work;
    } finally {
      clearTimeout(timer);
      this.#waits.delete(wait);
      history.record(performance.now() - start);
    }
  }

  #begin(wait: { deadline: number }): void {
    this.#waits.add(wait);
    if (this.#channel.port1.onmessage) return;
    // Messages give the event loop a turn, in which the answer can arrive, without a timer's least delay.
    this.#channel.port1.onmessage = () => this.#turn();
    this.#channel.port2.postMessage(0);
  }

  #turn(): void {
    const now = performance.now();
    for (const wait of this.#waits) if (wait.deadline < now) this.#waits.delete(wait);
    if (this.#waits.size === 0) {
      this.#channel.port1.onmessage = null;
      return;
    }
    this.poll();
    this.#channel.port2.postMessage(0);
  }
}
