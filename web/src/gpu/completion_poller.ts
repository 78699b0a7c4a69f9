import { IS_WEBKIT } from "../base/browser.js";
import type { WaitHistory } from "../base/wait_history.js";

const LEAST_STEP_MS = 0.1;
/** The least that browsers allow a timer that repeats. */
const TIMER_MS = 4;

/**
 * Chromium looks for finished GPU work every few milliseconds, Firefox every 100, and both at each submit. Empty submits
 * therefore end a wait sooner. They go out on a timer while any work is unfinished, and one after another around the
 * expected finish. WebKit is called back by Metal, and gets none.
 */
export class CompletionPoller {
  readonly #device: GPUDevice;
  readonly #waits = new Set<{ deadline: number }>();
  #isChasing = false;
  #last = 0;
  #watched = 0;
  #timer: ReturnType<typeof setInterval> | undefined;

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  poll(): void {
    if (IS_WEBKIT || performance.now() - this.#last < LEAST_STEP_MS) return;
    this.#device.queue.submit([]);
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

  /** As `watch`, and polls without rest when `history` expects the finish. */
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
    if (!this.#isChasing) void this.#chase();
  }

  /**
   * Each poll waits for the browser's answer to the one before. At a fixed rate they could pile up in its GPU process,
   * and hold up the very result that they ask for.
   */
  async #chase(): Promise<void> {
    this.#isChasing = true;
    while ([...this.#waits].some(({ deadline }) => performance.now() < deadline)) {
      this.#device.pushErrorScope("internal");
      const answer = this.#device.popErrorScope().catch(() => null);
      this.#device.queue.submit([]);
      await answer;
    }
    this.#isChasing = false;
  }
}
