const NUDGE_EVERY_MS = 0.1;
/** How long before the expected finish nudging starts, and how long after it nudging ends. */
const MARGIN_MS = 2;
const LONGEST_NUDGING_MS = 12;
/** Timers are too coarse for less. */
const SHORTEST_SLEEP_MS = 2;
const WAITS_REMEMBERED = 4;

/** How long a wait that recurs has taken lately. */
export class Pace {
  readonly #recent: number[] = [];

  record(ms: number): void {
    if (this.#recent.push(ms) > WAITS_REMEMBERED) this.#recent.shift();
  }

  /** When to nudge, from the start of the wait. `tailMs` of the wait come after the GPU has finished. */
  window(tailMs: number): { from: number; until: number } {
    if (this.#recent.length === 0) return { from: 0, until: MARGIN_MS };
    const earliest = Math.min(...this.#recent) - tailMs - MARGIN_MS;
    const from = earliest < SHORTEST_SLEEP_MS ? 0 : earliest;
    return { from, until: Math.min(Math.max(...this.#recent) + MARGIN_MS, from + LONGEST_NUDGING_MS) };
  }
}

/**
 * Chromium looks for finished GPU work on a timer of some milliseconds, and at each submit. Empty submits therefore
 * end a wait sooner. They keep a core busy, so they are sent only around the expected finish.
 */
export class Nudger {
  readonly #queue: GPUQueue;
  readonly #channel = new MessageChannel();
  readonly #waits = new Set<{ deadline: number }>();
  #last = 0;

  constructor(queue: GPUQueue) {
    this.#queue = queue;
  }

  nudge(): void {
    if (performance.now() - this.#last < NUDGE_EVERY_MS) return;
    this.#queue.submit([]);
    this.#last = performance.now();
  }

  async wait<T>(work: Promise<T>, pace: Pace, tailMs = 0): Promise<T> {
    const start = performance.now();
    const { from, until } = pace.window(tailMs);
    const wait = { deadline: start + until };
    const timer = from > 0 ? setTimeout(() => this.#begin(wait), from) : undefined;
    if (timer === undefined) this.#begin(wait);
    try {
      return await work;
    } finally {
      clearTimeout(timer);
      this.#waits.delete(wait);
      pace.record(performance.now() - start);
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
    this.nudge();
    this.#channel.port2.postMessage(0);
  }
}
