import { backgroundTimeout } from "../base/scheduling.js";
import type { Pointer } from "../bridge/core.js";
import { Batch } from "../gpu/commands.js";
import type { Engine } from "./engine.js";

/** The page has the thread for this long between two steps. */
const REST_MS = 4;
/** Where runs never pause, a step comes between two of them this often. */
const MOST_WAIT_MS = 100;

/** Drives the work that a session's runs leave for idle time. Its failures concern nobody. */
export class Background {
  readonly #stop = new AbortController();
  #work: Promise<void> | undefined;
  /** Whether somebody waits for it. */
  #isUrgent = false;
  #wake: (() => void) | undefined;
  #hasRested = false;
  #steppedAt = 0;

  constructor(
    private readonly engine: Engine,
    private readonly session: Pointer,
  ) {}

  /** Has the work begin, if there is any. */
  start(): void {
    if (!this.#work && this.#hasWork()) this.#work = this.#drain();
  }

  /** Does it without resting, and resolves when there is none left. */
  async finish(): Promise<void> {
    this.start();
    this.#isUrgent = this.#work !== undefined;
    this.#wake?.();
    await this.#work;
  }

  /** For good. */
  stop(): void {
    this.#stop.abort();
  }

  #hasWork(): boolean {
    const { core, device } = this.engine;
    if (this.#stop.signal.aborted || core.crash || device.commands.loss) return false;
    return core.call("hasBackgroundWork", this.session) !== 0;
  }

  async #drain(): Promise<void> {
    const { engine, session } = this;
    this.#steppedAt = performance.now();
    do {
      const batch = new Batch();
      const start = () => engine.core.call("startBackgroundWork", session);
      const job = { batch, signal: this.#stop.signal, inBackground: true, start, finish: () => undefined };
      await engine.drive({ ...job, awaitTurn: () => this.#awaitTurn() }).catch(() => undefined);
      // The second sweep frees all that is idle, and so any invalid buffer that the work has given back to the pool.
      for (let i = 0; i < 2 && batch.outOfMemory && !engine.core.crash; i++) engine.core.call("sweep");
    } while (this.#hasWork());
    this.#work = undefined;
    this.#isUrgent = false;
  }

  #awaitTurn(): Promise<unknown> | undefined {
    this.#stop.signal.throwIfAborted();
    const isDue = this.#isUrgent || performance.now() - this.#steppedAt > MOST_WAIT_MS;
    const turn = isDue ? this.engine.awaitedJobs() : this.#hasRested && this.engine.isIdle ? undefined : this.#rest();
    this.#hasRested = turn !== undefined;
    if (!turn) this.#steppedAt = performance.now();
    return turn;
  }

  #rest(): Promise<void> {
    return new Promise((resolve) => backgroundTimeout((this.#wake = resolve), REST_MS));
  }
}
