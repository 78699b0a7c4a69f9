import { coreCount } from "../base/browser.js";

/** A core has its next pipeline at hand even while the page is too busy to ask for one. */
const PENDING_PER_CORE = 1.5;
/** Some browsers hide how many there are. */
const LEAST_CORES = 8;

export interface Compilation {
  /** Of its text, which its time grows with. */
  readonly length: number;
  /** Whether no model has asked for it yet. */
  isGuess: boolean;
  /** The fewest pipelines among which somebody waits for it. */
  awaitedAmong: number;
  /** `place` is how many were started before it. Resolves when it is over, and never rejects. */
  start(place: number): Promise<unknown>;
}

/**
 * Ending a short wait comes first, since uploads follow the few pipelines that pack weights. Otherwise the longest
 * does, or it would end alone. Guesses keep their order.
 */
function comesBefore(a: Compilation, b: Compilation): boolean {
  if (a.isGuess || b.isGuess) return !a.isGuess;
  return a.awaitedAmong === b.awaitedAmong ? a.length > b.length : a.awaitedAmong < b.awaitedAmong;
}

/**
 * Gives the browser no more pipelines than keep its cores busy. It parses them on the thread that all other GPU work
 * passes through, where hundreds at once would hold up every upload and answer for a second.
 */
export class CompileQueue {
  readonly #waiting = new Set<Compilation>();
  #started = 0;
  #finished = 0;

  add(compilation: Compilation): void {
    // Those of one step are compared before any starts.
    queueMicrotask(this.#fill);
    this.#waiting.add(compilation);
  }

  dropGuesses(): void {
    for (const compilation of this.#waiting) if (compilation.isGuess) this.#waiting.delete(compilation);
  }

  #hasRoom(cores: number): boolean {
    return this.#started - this.#finished < PENDING_PER_CORE * cores;
  }

  readonly #fill = (): void => {
    while (this.#hasRoom(Math.max(coreCount(), LEAST_CORES)) && this.#waiting.size > 0) {
      const next = [...this.#waiting].reduce((first, other) => (comesBefore(other, first) ? other : first));
      // A wrong guess must hold up no model for long.
      if (next.isGuess && !this.#hasRoom(coreCount())) return;
      this.#waiting.delete(next);
      void next.start(this.#started++).then(() => {
        this.#finished++;
        this.#fill();
      });
    }
  };
}
