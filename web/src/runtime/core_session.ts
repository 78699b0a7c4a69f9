import { byteSize, type DType, dtypeOf } from "../base/dtype.js";
import { type Check, ErrorSet, passed } from "../base/errors.js";
import { own } from "../base/finalizers.js";
import { unlessAborted } from "../base/scheduling.js";
import type { Pointer } from "../bridge/core.js";
import type { Fallback, Report, ValueInfo } from "../bridge/report.js";
import { Batch } from "../gpu/commands.js";
import { CoreStorage, type Output, ReadHistory } from "./core_storage.js";
import type { Engine } from "./engine.js";
import { type Backend, type BackendOptions, BACKENDS, fallbackWarning } from "./fallback.js";
import { Health } from "./health.js";
import { bindInput, type RunInputs, type Storage } from "./storage.js";

interface Result {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: number[];
  readonly output: Output;
}

/** A session of the core, and its runs on storage. */
export class CoreSession {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly health: Health;
  readonly #histories: readonly { name: string; history: ReadHistory }[];
  readonly #release: () => void;
  #backend: Backend;
  #pointer: Pointer;
  #fallbacks: readonly Fallback[] = [];
  #threadsReason: string;
  #threads = 0;
  #warn: (message: string) => void = console.warn;

  constructor(
    readonly engine: Engine,
    pointer: Pointer,
    threadsReason: string,
  ) {
    this.#pointer = pointer;
    this.#threadsReason = threadsReason;
    this.#release = own(this, releaser(engine, pointer));
    this.health = new Health(
      () => engine.retire(),
      () => this.#pointer && !engine.core.crash && engine.core.call("forgetSizes", pointer),
    );
    const report = this.report();
    ({ inputs: this.inputs, outputs: this.outputs } = report);
    this.#backend = report.backend as Backend;
    this.#histories = this.outputs.map(({ name }) => ({ name, history: new ReadHistory() }));
  }

  get backend(): Backend {
    return this.#backend;
  }

  get pointer(): Pointer {
    this.throwIfReleased();
    return this.#pointer;
  }

  throwIfReleased(): void {
    if (!this.#pointer) throw new Error("the session is released");
  }

  /** Takes the inputs in the model's order, and the rising positions of the outputs to give, or none for all. */
  async run(
    inputs: readonly Storage[],
    positions: readonly number[] = [],
    signal?: AbortSignal,
  ): Promise<Map<string, CoreStorage>> {
    const { engine, pointer } = this;
    const run: RunInputs = {
      engine,
      temporaries: [],
      errors: new ErrorSet(),
      foreign: false,
      memory: this.#backend === "reference" ? "core" : this.#backend,
    };
    const batch = new Batch();
    if (this.#backend !== "cpu") this.health.admit(batch);
    let status: Check | undefined;
    const start = () => {
      try {
        const tensors = this.inputs.map(({ name }, position) => bindInput(name, inputs[position] as Storage, run));
        engine.core.putPointers([...tensors, ...positions]);
        return engine.core.call("startRun", pointer, tensors.length, positions.length);
      } finally {
        for (const tensor of run.temporaries) engine.core.drop("dropTensor", tensor);
      }
    };
    const usesGpu = this.#backend !== "cpu" || inputs.some(({ location }) => location === "gpu");
    const results = await engine.drive({
      batch: usesGpu ? batch : undefined,
      inputs: run.errors,
      signal,
      start,
      finish: (job) => {
        const results = this.#takeOutputs(job, positions);
        status = results[0] && engine.statusOf(results[0].output.tensor);
        return results;
      },
      stepped: (job, finished) => {
        // On the CPU, a GPU's failure spoils only the run whose input it had.
        if (this.#backend === "cpu" || engine.core.crash) return;
        const compiled = job !== 0 && engine.core.call("hasCompiled", job) !== 0;
        this.health.watch(batch, { compiled, wasForeignPass: finished && run.foreign && batch.passes <= 1 });
      },
    });
    run.errors.add(batch.check);
    if (status) run.errors.add(status);
    const mayFailUnseen = status !== undefined && !results.some(({ output }) => output.staged);
    const outputs = new Map<string, CoreStorage>();
    for (const { name, dtype, shape, output } of results) {
      output.mayFailUnseen = mayFailUnseen;
      outputs.set(name, new CoreStorage(dtype, shape, output, run.errors.check));
    }
    const due =
      this.#backend === "cpu"
        ? Promise.all([engine.cpu.finished(), passed(run.errors.check)])
        : engine.catchUp(batch.check);
    try {
      if (due) await unlessAborted(due, signal);
    } catch (error) {
      for (const output of outputs.values()) output.release();
      throw error;
    }
    return outputs;
  }

  report(sources = false): Report {
    const { core, device } = this.engine;
    core.call("report", this.pointer, sources);
    const report = JSON.parse(core.reply) as Report;
    return {
      ...report,
      memory: { ...report.memory, staging: device.stagingBytes },
      fallbacks: [...this.#fallbacks, ...report.fallbacks],
      threads_reason: this.#threadsReason,
    };
  }

  release(): void {
    this.#pointer = 0;
    this.#release();
  }

  /** Has the core verify, and fall back on the back ends that the load has left, in the runs that compile. */
  guard(
    options: BackendOptions & { readonly threads?: number },
    failures: readonly Fallback[],
    verify?: { readonly tolerance?: number },
  ): void {
    const { core } = this.engine;
    const { threads = 0, onWarning = console.warn } = options;
    const fallbacks = options.fallbacks?.slice(failures.length) ?? [];
    this.#fallbacks = failures;
    this.#threads = threads;
    this.#warn = onWarning;
    core.putPointers(fallbacks.map((backend) => BACKENDS.indexOf(backend)));
    core.call("guard", this.pointer, fallbacks.length, threads, Boolean(verify), verify?.tolerance ?? -1);
  }

  /** Follows the core, if that has fallen back. */
  #followBackend(run: Pointer): void {
    const backend = BACKENDS[this.engine.core.call("backendOf", run)] as Backend;
    if (backend === this.#backend) return;
    this.#backend = backend;
    if (!this.#pointer) return;
    void this.engine.cpu.open(this.#threads).then((reason) => (this.#threadsReason = reason));
    const message = fallbackWarning(backend, this.report().fallbacks);
    queueMicrotask(() => this.#warn(message));
  }

  #takeOutputs(job: Pointer, positions: readonly number[]): Result[] {
    this.#followBackend(job);
    const { engine } = this;
    const next = engine.core.numbersAt(engine.core.call("takeOutputs", job));
    const histories = this.#histories.filter((_, position) => positions.length === 0 || positions.includes(position));
    const results = histories.map(({ name, history }): Result => {
      const [tensor, dtype, onGpu] = [next(), dtypeOf(next()), next() !== 0];
      const shape = Array.from({ length: next() }, next);
      const memory = onGpu ? "gpu" : this.#backend === "cpu" ? "cpu" : "core";
      return { name, dtype, shape, output: { engine, tensor, memory, history, staged: undefined } };
    });
    // An output that was read after the run before will likely be read again, so its copy joins this submit.
    for (const { dtype, shape, output } of results) {
      const size = output.history.wasRead && output.memory === "gpu" ? byteSize(dtype, shape) : 0;
      output.history.wasRead = false;
      if (size === 0) continue;
      output.staged = engine.device.downloads.stage(engine.piecesOf(output.tensor, size));
    }
    return results;
  }
}

function releaser(engine: Engine, session: Pointer): () => void {
  const leave = engine.addSession();
  return () => {
    engine.core.drop("dropSession", session);
    leave();
  };
}
