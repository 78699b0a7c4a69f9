/** How long before the expected finish polling starts, and how long after it polling ends. */
const MARGIN_MS = 2;
const LONGEST_POLLING_MS = 12;
/** Timers are too coarse for less. */
const SHORTEST_SLEEP_MS = 2;
const WAITS_REMEMBERED = 4;

/** How long a wait that recurs has taken lately. */
export class WaitHistory {
  readonly #recent: number[] = [];

  record(ms: number): void {
    if (this.#recent.push(ms) > WAITS_REMEMBERED) this.#recent.shift();
  }

  /** When to poll, from the start of the wait. `tailMs` of the wait come after the GPU has finished. */
  window(tailMs: number): { from: number; until: number } {
    if (this.#recent.length === 0) return { from: 0, until: MARGIN_MS };
    const earliest = Math.min(...this.#recent) - tailMs - MARGIN_MS;
    const from = earliest < SHORTEST_SLEEP_MS ? 0 : earliest;
    return { from, until: Math.min(Math.max(...this.#recent) + MARGIN_MS, from + LONGEST_POLLING_MS) };
  }
}
