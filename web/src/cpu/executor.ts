import { about } from "../base/errors.js";
import { coreCount } from "../base/browser.js";
import { pause } from "../base/scheduling.js";
import { compile } from "../host/served.js";
import { instantiate, type Interpreter, timeCall } from "./module.js";
import { Workers } from "./workers.js";

/** In pages of 64 KiB. A shared memory reserves its most at once, and a phone may not have the addresses for 4 GiB. */
const [FIRST_PAGES, MOST_PAGES, LEAST_PAGES] = [256, 65536, 4096];
/** Further cores are mostly slower ones, or share their vector units. */
const MOST_DEFAULT_THREADS = 8;
/** A module whose one function has f32x4.relaxed_madd. */
const USES_FMA = "AGFzbQEAAAABCAFgA3t7ewF7AwIBAAoNAQsAIAAgASAC/YUCCw==";

function reserveMemory(): WebAssembly.Memory {
  for (let maximum = MOST_PAGES; ; maximum /= 2) {
    try {
      return new WebAssembly.Memory({ initial: FIRST_PAGES, maximum, shared: true });
    } catch (error) {
      if (maximum === LEAST_PAGES) throw error;
    }
  }
}

let shared: Promise<Executor> | undefined;

/** The CPU back end's module, memory and threads, which all its sessions share. */
export class Executor {
  /** Set by a trap, after which the memory cannot be trusted. */
  crash: Error | undefined;
  readonly workers: Workers;
  /** How many tasks are under way or waiting, and the last of them. */
  #pending = 0;
  #last: Promise<unknown> = Promise.resolve();

  private constructor(
    module: WebAssembly.Module,
    private readonly memory: WebAssembly.Memory,
    readonly interpreter: Interpreter,
  ) {
    interpreter._initialize();
    interpreter.start();
    this.workers = new Workers((thread) => {
      const stack = interpreter.newStack();
      if (!stack) throw new Error("out of memory");
      return { module, memory, stack, thread };
    });
  }

  /** Fetches the module on the first call, or again after a failure. */
  static open(): Promise<Executor> {
    return (shared ??= Executor.#start());
  }

  static async #start(): Promise<Executor> {
    const hasFma = WebAssembly.validate(Uint8Array.from(atob(USES_FMA), (letter) => letter.charCodeAt(0)));
    try {
      const [module, memory] = [await compile(hasFma ? "kiln-cpu-fma" : "kiln-cpu"), reserveMemory()];
      return new Executor(module, memory, await instantiate(module, memory));
    } catch (error) {
      shared = undefined;
      throw error;
    }
  }

  /** How many threads a session would like that asks for `threads`, or with 0 for the default. */
  static wanted(threads: number): number {
    const cores = coreCount();
    return threads || Math.min(cores, MOST_DEFAULT_THREADS);
  }

  get isIdle(): boolean {
    return this.#pending === 0;
  }

  bytesOf(buffer: number, size: number, offset = 0): Uint8Array {
    const start = this.interpreter.dataOf(buffer) >>> 0;
    return new Uint8Array(this.memory.buffer, start + offset, size);
  }

  /** Puts an array where the next call looks for it. */
  pass(bytes: Uint8Array): Interpreter {
    const start = this.interpreter.scratch(bytes.length) >>> 0;
    new Uint8Array(this.memory.buffer, start, bytes.length).set(bytes);
    return this.interpreter;
  }

  /** Does a task after those before it: at once if there are none. Its failure is that of all later ones. */
  inOrder<T>(task: () => T | Promise<T>): Promise<T> {
    const stop = (error: unknown): never => {
      if (!this.crash) shared = undefined;
      this.workers.stop();
      throw (this.crash ??= about("the CPU back end stopped, and its sessions must be created again", error));
    };
    const perform = async () => {
      try {
        if (this.crash) throw this.crash;
        const result = task();
        return result instanceof Promise ? await result : result;
      } catch (error) {
        return stop(error);
      } finally {
        this.#pending--;
      }
    };
    const done = this.#pending++ === 0 ? perform() : this.#last.then(perform);
    this.#last = done.catch(() => undefined);
    return done;
  }

  /** Runs dispatches, as the core lays them out, and gives the nanoseconds of each. Called in order. */
  run(dispatches: Uint8Array, count: number): number[] | Promise<number[]> {
    this.pass(dispatches).prepare(count, Math.max(this.workers.count, 1));
    if (this.interpreter.onlyCopies())
      return Array.from({ length: count }, (_, call) => timeCall(this.interpreter, call));
    return this.workers.count > 0 ? this.workers.run(count) : this.#runHere(count);
  }

  async #runHere(count: number): Promise<number[]> {
    const times = [];
    for (let call = 0; call < count; call++) {
      let [task, ms] = [0, 0];
      do {
        // Never within the core's own call.
        await pause();
        const start = performance.now();
        task = this.interpreter.runUntilPause(call, task);
        ms += performance.now() - start;
      } while (task > 0);
      times.push(ms * 1e6);
    }
    return times;
  }
}
