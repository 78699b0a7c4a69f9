import type { WaitHistory } from "../base/wait_history.js";

const POLL_EVERY_MS = 0.1;

/**
 * Chromium looks for finished GPU work on a timer of some milliseconds, and at each submit. Empty submits therefore
 * end a wait sooner. They keep a core busy, so they are sent only around the expected finish.
 */
export class CompletionPoller {
  readonly #queue: GPUQueue;
  readonly #channel = new MessageChannel();
  readonly #waits = new Set<{ deadline: number }>();
  #last = 0;

  constructor(queue: GPUQueue) {
    this.#queue = queue;
  }

  poll(): void {
    if (performance.now() - this.#last < POLL_EVERY_MS) return;
    this.#queue.submit([]);
    this.#last = performance.now();
  }

  async wait<T>(work: Promise<T>, history: WaitHistory, tailMs = 0): Promise<T> {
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
