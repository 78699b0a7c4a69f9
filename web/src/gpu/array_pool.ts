import { coreCount } from "../base/browser.js";
import { backgroundTimeout } from "../base/scheduling.js";
import { startArrayWorker } from "../host/served.js";

/** A smaller array is ready before the GPU is. */
const LEAST_BYTES = 4 << 20;
const KEPT_BYTES = 128 << 20;
/** Making an array takes longer than the rest of a read, so one worker would hold reads up. */
const WORKERS = 2;
const LEAST_CORES = 4;
const IDLE_MS = 2000;

/** Gives nothing if its worker has ended. */
type Order = Promise<ArrayBuffer | undefined>;

/** One worker, which makes arrays in the order asked. */
class ArrayWorker {
  isReady = false;
  readonly #worker = startArrayWorker();
  readonly #waiting: ((array?: ArrayBuffer) => void)[] = [];

  constructor(onFailure: () => void) {
    this.#worker.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => this.#waiting.shift()?.(data);
    this.#worker.onerror = (event) => {
      event.preventDefault();
      onFailure();
    };
    void this.order(0).then(() => (this.isReady = true));
  }

  order(size: number): Order {
    this.#worker.postMessage(size);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  stop(): void {
    this.#worker.terminate();
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}

/** Has workers make the arrays for large results ahead of need, while results of one size keep being read. */
class ArrayPool {
  /** By size, the latest read last. */
  readonly #orders = new Map<number, Order[]>();
  readonly #workers: ArrayWorker[] = [];
  #hasFailed = false;
  #idle: ReturnType<typeof setTimeout> | undefined;

  /** An array that is made or being made, and that nobody else gets. */
  take(size: number): Order | undefined {
    if (size < LEAST_BYTES || size * WORKERS > KEPT_BYTES) return undefined;
    if (this.#hasFailed || coreCount() < LEAST_CORES) return undefined;
    clearTimeout(this.#idle);
    this.#idle = backgroundTimeout(() => this.#stop(), IDLE_MS);
    const orders = this.#orders.get(size);
    this.#remember(size, orders ?? []);
    const oldest = orders?.shift();
    if (orders) this.#refill(size, orders);
    return oldest;
  }

  #remember(size: number, orders: Order[]): void {
    this.#orders.delete(size);
    this.#orders.set(size, orders);
    let bytes = 0;
    for (const known of [...this.#orders.keys()].reverse()) {
      if ((bytes += known * WORKERS) > KEPT_BYTES) this.#orders.delete(known);
    }
  }

  #refill(size: number, orders: Order[]): void {
    try {
      while (this.#workers.length < WORKERS) this.#workers.push(new ArrayWorker(() => this.#fail()));
    } catch {
      return this.#fail();
    }
    while (orders.length < WORKERS && this.#workers.every(({ isReady }) => isReady)) {
      const worker = this.#workers.shift() as ArrayWorker;
      this.#workers.push(worker);
      orders.push(worker.order(size));
    }
  }

  /** The page may not be allowed these workers. Its own thread then makes the arrays. */
  #fail(): void {
    this.#hasFailed = true;
    this.#stop();
  }

  #stop(): void {
    this.#orders.clear();
    for (const worker of this.#workers.splice(0)) worker.stop();
  }
}

export const arrayPool = new ArrayPool();
