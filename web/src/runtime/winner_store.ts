// Where a page keeps what tuning has found. The text is the core's, and holds the winners of all adapters.
import type { Core } from "../bridge/core.js";

const NAME = "kiln-tuning";
const ENTRY = "https://kiln.invalid/winners";
const MOST_BYTES = 1 << 20;

/** Empty where there is none, or no Cache API, as in Node and some private windows. */
async function read(): Promise<string> {
  try {
    const stored = await (await caches.match(ENTRY, { cacheName: NAME }))?.blob();
    return (await stored?.slice(0, MOST_BYTES).text()) ?? "";
  } catch {
    return "";
  }
}

let earlyReading: Promise<string> | undefined;

/** Reads the store for the first engine while its device opens, since a small model compiles sooner than a read ends. */
export function readWinnersEarly(): void {
  earlyReading = read();
}

/** Gives one instance of the core the winners of earlier visits, and keeps its new ones. */
export class WinnerStore {
  readonly #reading = earlyReading ?? read();
  #writing: Promise<unknown> = Promise.resolve();
  #isQueued = false;

  constructor(private readonly core: Core) {
    earlyReading = undefined;
  }

  /** Once the core has its device. No load waits for this: a plan that comes first gets its winners when it is tuned. */
  async recall(): Promise<void> {
    const text = await this.#reading;
    if (text && !this.core.crash) this.core.call("recallWinners", this.core.putText(text));
  }

  /** Resolves once all that has been found so far is written, if it can be. */
  get saved(): Promise<unknown> {
    return this.#writing;
  }

  save(): void {
    if (this.#isQueued) return;
    this.#isQueued = true;
    this.#writing = this.#writing.then(() => this.#write()).catch(() => undefined);
  }

  async #write(): Promise<void> {
    // Another tab may have added to it.
    const text = await read();
    this.#isQueued = false;
    this.core.call("addWinnersTo", this.core.putText(text));
    const response = new Response(this.core.reply);
    await (await caches.open(NAME)).put(ENTRY, response);
  }
}
