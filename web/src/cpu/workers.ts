import { messageOf } from "../base/errors.js";
import { startCpuWorker, whyNoThreads } from "../host/served.js";
import type { Thread } from "../host/types.js";
import type { WorkerSetup } from "./module.js";

/** A worker that has not answered by then is taken for one that the page cannot have. */
const PATIENCE_MS = 20_000;

/** The threads of the CPU back end. The first leads, so that the page's own never has to wait for the others. */
export class Workers {
  /** Why no more can be started, once that is so. */
  obstacle = whyNoThreads();
  readonly #workers: Thread[] = [];
  #starting: Promise<unknown> = Promise.resolve();
  #failure: Error | undefined;
  #abandon: ((error: Error) => void) | undefined;

  constructor(private readonly setup: (thread: number) => WorkerSetup) {}

  get count(): number {
    return this.#workers.length;
  }

  /** Resolves when there are that many, or an obstacle. */
  async reserve(count: number): Promise<void> {
    await (this.#starting = this.#starting.then(async () => {
      const missing = Array.from({ length: this.obstacle ? 0 : count - this.count }, (_, i) => this.count + i);
      for (const started of await Promise.allSettled(missing.map((thread) => this.#start(thread)))) {
        if (started.status === "rejected") this.obstacle ||= `a worker did not start: ${messageOf(started.reason)}`;
        else if (this.obstacle) started.value.terminate();
        else this.#workers.push(started.value);
      }
    }));
  }

  /** Has the leader run the calls that are prepared. Gives their nanoseconds. */
  run(count: number): Promise<number[]> {
    const leader = this.#workers[0] as Thread;
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      this.#abandon = reject;
      leader.onmessage = ({ data }: MessageEvent<number[]>) => resolve(data);
      leader.postMessage(count);
    });
  }

  stop(): void {
    for (const worker of this.#workers) worker.terminate();
  }

  async #start(thread: number): Promise<Thread> {
    const worker = startCpuWorker();
    let timer;
    try {
      await new Promise((resolve, reject) => {
        timer = setTimeout(() => reject(new Error("it gave no answer")), PATIENCE_MS);
        worker.onmessage = resolve;
        worker.onerror = (event) => reject(errorOf(event));
        worker.postMessage(this.setup(thread));
      });
    } catch (error) {
      worker.terminate();
      throw error;
    } finally {
      clearTimeout(timer);
    }
    worker.onerror = (event) => this.#abandon?.((this.#failure = errorOf(event)));
    return worker;
  }
}

/** A script that could not be loaded gives a plain event. */
function errorOf(event: Event & { message?: string }): Error {
  event.preventDefault();
  return new Error(event.message ?? "its script kiln-cpu-worker.js could not be loaded");
}
