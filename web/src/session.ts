import { check, type Profile, type Trial, type Verification } from "./checks.js";
import type { Pointer } from "./core.js";
import { byteSize, type DType, dtypeOf } from "./dtype.js";
import { Engine } from "./engine.js";
import { about, type Check, passed, Verdict } from "./errors.js";
import { type Backend, type BackendOptions, BACKENDS, fallbackWarning, loadOnFirst, NO_GPU } from "./fallback.js";
import { type FileOptions, type FileSource, ModelFiles } from "./files/model_files.js";
import { Batch } from "./gpu/commands.js";
import { defaultDevice } from "./gpu/default_device.js";
import { Health } from "./health.js";
import { type ImageOptions, imageSettings } from "./media/options.js";
import { type ImageSource, isImageSource } from "./media/source.js";
import { copyPixels, uploadPixels } from "./media/upload.js";
import { own } from "./own.js";
import { urgeCollector } from "./pressure.js";
import type { Fallback, Report, ValueInfo } from "./report.js";
import { type Borrower, CoreStorage, Habit, type Output } from "./storage.js";
import { Stream } from "./stream.js";
import { Tensor } from "./tensor.js";
import { unlessAborted } from "./turns.js";

export interface SessionOptions extends BackendOptions, FileOptions {
  /** Sizes for named dynamic dimensions. A model whose input shapes are all known compiles at load. */
  readonly dimensions?: Readonly<Record<string, number>>;
  /** With false, a node that would have to be computed on the CPU is an error. */
  readonly allowHost?: boolean;
  /** The application's own device, in place of `defaultDevice()`. */
  readonly device?: GPUDevice | Promise<GPUDevice>;
  /** Inputs that are to take frames and pixels of any size, and outputs that are to give pixels, by name. */
  readonly images?: Readonly<Record<string, ImageOptions>>;
  /** For each output that is state, the input that it becomes in the next run. Runs then neither take nor give it. */
  readonly state?: Readonly<Record<string, string>>;
  /** The most threads for the "cpu" back end. By default one for each core, up to 8. */
  readonly threads?: number;
  /**
   * Has each plan compared with the CPU before any result of it is given: at load on this trial, where that fixes all
   * sizes, and otherwise on the inputs of the run that compiles it.
   */
  readonly verify?: Trial;
  /** Sessions with the same seed draw the same random numbers, run for run. By default it comes from the system. */
  readonly seed?: number;
}

export interface RunOptions {
  /** The outputs to give. What only the others need is not computed. By default all. */
  readonly outputs?: readonly string[];
  /** Ends the run wherever it waits: while it compiles, and between its submits. */
  readonly signal?: AbortSignal;
}

/** Tensors by name. With `using`, all are disposed at the end of the block. */
export type Outputs = Record<string, Tensor> & Disposable;

interface Made {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: number[];
  readonly output: Output;
}

const quoted = (names: readonly string[]) => names.map((name) => `"${name}"`).join(", ") || "none";

/** A loaded model. */
export class Session {
  /** Weights that an older export lists among its inputs are left out. */
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly #engine: Engine;
  readonly #habits: readonly { name: string; habit: Habit }[];
  readonly #health: Health;
  readonly #release: () => void;
  #backend: Backend;
  #pointer: Pointer;
  #stream: Stream | undefined;
  #fallbacks: readonly Fallback[] = [];
  #threadsReason = "";
  #threads = 0;
  #warn: (message: string) => void = console.warn;

  private constructor(engine: Engine, pointer: Pointer) {
    this.#engine = engine;
    this.#pointer = pointer;
    this.#release = own(this, releaser(engine, pointer));
    this.#health = new Health(
      () => engine.retire(),
      () => this.#pointer && !engine.core.crash && engine.core.call("forgetSizes", pointer),
    );
    const report = this.report();
    ({ inputs: this.inputs, outputs: this.outputs } = report);
    this.#backend = report.backend as Backend;
    this.#habits = this.outputs.map(({ name }) => ({ name, habit: new Habit() }));
  }

  static load(model: FileSource, options: SessionOptions = {}): Promise<Session> {
    return ModelFiles.during(model, options, (files) =>
      loadOnFirst(options, async (backend, failures) => {
        const session = await Session.#loadOn(backend, files, options);
        session.#fallbacks = failures;
        session.#guard(options, options.fallbacks?.slice(failures.length) ?? []);
        return session;
      }),
    );
  }

  static async #loadOn(backend: Backend, files: ModelFiles, options: SessionOptions): Promise<Session> {
    const onGpu = backend === "gpu";
    const { signal, allowHost = true, threads = 0, seed } = options;
    if (seed !== undefined && seed !== seed >>> 0) {
      throw new RangeError(`seed: expected a whole number from 0 to ${2 ** 32 - 1}, got ${seed}`);
    }
    const dimensions = Object.entries(options.dimensions ?? {});
    for (const [name, size] of dimensions) {
      if (!Number.isSafeInteger(size) || size < 0) {
        throw new RangeError(`dimension "${name}": expected a whole number from 0 up, got ${size}`);
      }
    }
    const describeImages = imageSettings(options.images);
    const device = Promise.resolve(options.device ?? defaultDevice());
    const opening = (onGpu ? device : device.catch(() => NO_GPU)).then((gpu) => Engine.on(gpu));
    const starting = backend === "cpu" ? opening.then(({ cpu }) => cpu.open(threads)) : "";
    const [engine, threadsReason] = await unlessAborted(Promise.all([opening, starting, files.readable]), signal);
    const { core } = engine;
    const batch = new Batch(true);
    let session: Session | undefined;
    try {
      const start = () => {
        for (const [name, size] of dimensions) core.call("fixDimension", core.putText(name), size);
        describeImages(core);
        return core.call(
          "startLoad",
          engine.sources.open(files),
          allowHost,
          BACKENDS.indexOf(backend),
          threads,
          seed ?? -1,
        );
      };
      const finish = (job: Pointer) => new Session(engine, core.call("takeSession", job));
      session = await engine.drive({ batch: onGpu ? batch : undefined, signal, start, finish });
      session.#threadsReason = threadsReason;
      await Promise.all([passed(batch.check), files.arrival()]);
      if (onGpu) session.#health.dependOn(engine.device.commands.loading.check);
      if (options.images ?? options.state) session.#stream = session.#openStream(options);
      const verification =
        options.verify &&
        (await session.#verify("startVerifyAtLoad", { ...(signal && { signal }), ...options.verify }));
      if (verification && !verification.passed)
        throw new Error(`the model failed verification: ${verification.summary}`);
      await engine.sources.close(core, session.#pointer);
      await files.succeed(options.onWarning ?? console.warn);
      return session;
    } catch (error) {
      session?.release();
      if (await batch.check) engine.retire();
      throw error;
    }
  }

  /**
   * Resolves once the work is submitted, and the GPU is no more than a few runs behind. The outputs stay there until
   * read, and may be fed to any session on the same device. On the "cpu" back end it resolves once they are computed.
   * Runs may overlap.
   */
  async run(inputs: Readonly<Record<string, Tensor | ImageSource>>, options: RunOptions = {}): Promise<Outputs> {
    const positions = this.#positionsOf(options.outputs);
    const submit = (tensors: Readonly<Record<string, Tensor>>) => this.#submit(tensors, positions, options.signal);
    urgeCollector();
    return disposable(
      await (this.#stream ? this.#stream.run(inputs, submit) : submit(inputs as Record<string, Tensor>)),
    );
  }

  /** Makes the state start from zeros again, after the runs that have been started. */
  reset(): void {
    this.#stream?.reset();
  }

  async #submit(
    inputs: Readonly<Record<string, Tensor>>,
    positions: readonly number[],
    signal?: AbortSignal,
  ): Promise<Record<string, Tensor>> {
    signal?.throwIfAborted();
    const engine = this.#engine;
    const session = this.#live();
    const run: Borrower = {
      engine,
      temporaries: [],
      verdict: new Verdict(),
      foreign: false,
      home: this.#backend === "reference" ? "core" : this.#backend,
    };
    const batch = new Batch();
    if (this.#backend !== "cpu") this.#health.admit(batch);
    let status: Check | undefined;
    const start = () => {
      try {
        engine.core.putPointers([...this.#lend(inputs, run), ...positions]);
        return engine.core.call("startRun", session, this.inputs.length, positions.length);
      } finally {
        for (const tensor of run.temporaries) engine.core.drop("dropTensor", tensor);
      }
    };
    const usesGpu =
      this.#backend !== "cpu" ||
      Object.values(inputs).some((input) => input instanceof Tensor && input.location === "gpu");
    const made = await engine.drive({
      batch: usesGpu ? batch : undefined,
      inputs: run.verdict,
      signal,
      start,
      finish: (job) => {
        const made = this.#takeOutputs(job, positions);
        status = made[0] && engine.statusOf(made[0].output.tensor);
        return made;
      },
      stepped: (job, finished) => {
        // On the CPU, a GPU's failure spoils only the run whose input it had.
        if (this.#backend === "cpu" || engine.core.crash) return;
        const compiled = job !== 0 && engine.core.call("hasCompiled", job) !== 0;
        this.#health.watch(batch, { compiled, wasForeignPass: finished && run.foreign && batch.passes <= 1 });
      },
    });
    run.verdict.add(batch.check);
    if (status) run.verdict.add(status);
    const mayFailUnseen = status !== undefined && !made.some(({ output }) => output.staged);
    const entries = made.map(({ name, dtype, shape, output }) => {
      output.mayFailUnseen = mayFailUnseen;
      return [name, new Tensor(dtype, new CoreStorage(dtype, shape, output, run.verdict.check))] as const;
    });
    const due =
      this.#backend === "cpu"
        ? Promise.all([engine.cpu.finished(), passed(run.verdict.check)])
        : engine.catchUp(batch.check);
    try {
      if (due) await unlessAborted(due, signal);
    } catch (error) {
      for (const [, tensor] of entries) tensor.dispose();
      throw error;
    }
    return Object.fromEntries(entries);
  }

  /** What ran the latest run, or what was compiled at load. `sources` adds the plan and each kernel's WGSL. */
  report({ sources = false }: { readonly sources?: boolean } = {}): Report {
    this.#engine.core.call("report", this.#live(), sources);
    const report = JSON.parse(this.#engine.core.reply) as Report;
    const memory = { ...report.memory, staging: this.#engine.device.stagingBytes };
    return {
      ...report,
      memory,
      fallbacks: [...this.#fallbacks, ...report.fallbacks],
      threads_reason: this.#threadsReason,
    };
  }

  /** Compares runs with the CPU, and looks for the cause where they differ. */
  async verify(trial: Trial = {}): Promise<Verification> {
    return (await this.#verify("startVerify", trial)) as Verification;
  }

  async #verify(start: "startVerify" | "startVerifyAtLoad", trial: Trial): Promise<Verification | null> {
    await this.#openJudge();
    return (await check(this.#engine, trial, () => this.#engine.core.call(start, this.#live()))) as Verification | null;
  }

  /** Times each kernel, transfer and pipeline. */
  async profile(trial: Trial = {}): Promise<Profile> {
    const begin = () => this.#engine.core.call("startProfile", this.#live());
    const [profile, trace] = (await check(this.#engine, trial, begin)) as [Profile, object];
    return { ...profile, trace };
  }

  /** @internal The core's part of `benchmark`. */
  async time(trial: Trial, checks: boolean, deviceMs: number, createMs: number): Promise<unknown> {
    if (checks) await this.#openJudge();
    return check(this.#engine, trial, () =>
      this.#engine.core.call("startBenchmark", this.#live(), checks, deviceMs, createMs),
    );
  }

  /** Frees the weights and the working memory, once the runs under way have ended. */
  release(): void {
    this.#pointer = 0;
    this.reset();
    this.#release();
  }

  [Symbol.dispose](): void {
    this.release();
  }

  /** Has the core verify, and fall back on these, in the runs that compile. */
  #guard({ verify, threads = 0, onWarning = console.warn }: SessionOptions, fallbacks: readonly Backend[]): void {
    const { core } = this.#engine;
    this.#threads = threads;
    this.#warn = onWarning;
    core.putPointers(fallbacks.map((backend) => BACKENDS.indexOf(backend)));
    core.call("guard", this.#live(), fallbacks.length, threads, Boolean(verify), verify?.tolerance ?? -1);
  }

  /** Follows the core, if that has fallen back. */
  #followBackend(run: Pointer): void {
    const backend = BACKENDS[this.#engine.core.call("backendOf", run)] as Backend;
    if (backend === this.#backend) return;
    this.#backend = backend;
    if (!this.#pointer) return;
    void this.#engine.cpu.open(this.#threads).then((reason) => (this.#threadsReason = reason));
    const message = fallbackWarning(backend, this.report().fallbacks);
    queueMicrotask(() => this.#warn(message));
  }

  /** Rising, and none for all. State is always made. */
  #positionsOf(wanted: readonly string[] | undefined): number[] {
    if (!wanted) return [];
    const names = this.outputs.map(({ name }) => name);
    const unknown = wanted.filter((name) => !names.includes(name));
    if (unknown.length > 0 || wanted.length === 0) {
      throw new RangeError(`outputs: expected some of ${quoted(names)}, got ${quoted(unknown)}`);
    }
    const isMade = (name: string) => wanted.includes(name) || this.#stream?.isState(name);
    const positions = names.flatMap((name, position) => (isMade(name) ? [position] : []));
    return positions.length < names.length ? positions : [];
  }

  #openStream({ images = {}, state = {} }: SessionOptions): Stream {
    const engine = this.#engine;
    const { inputs, outputs } = this;
    const onGpu = {
      capture: (source: ImageSource) => uploadPixels(engine, source),
      idle: () => engine.gpu.queue.onSubmittedWorkDone(),
    };
    const onCpu = { capture: copyPixels, idle: () => Promise.resolve() };
    return new Stream({
      inputs,
      outputs,
      images: Object.keys(images),
      state: { ...state },
      ...(this.#backend === "gpu" ? onGpu : onCpu),
    });
  }

  /** A session on the GPU is compared with the CPU back end. */
  async #openJudge(): Promise<void> {
    if (this.#backend === "gpu") await this.#engine.cpu.open();
  }

  #live(): Pointer {
    if (!this.#pointer) throw new Error("the session is released");
    return this.#pointer;
  }

  #lend(inputs: Readonly<Record<string, Tensor>>, run: Borrower): Pointer[] {
    const given = Object.keys(inputs);
    if (given.length !== this.inputs.length || !this.inputs.every(({ name }) => Object.hasOwn(inputs, name))) {
      const expected = this.inputs.map(({ name }) => name);
      const unknown = given.filter((name) => !expected.includes(name));
      const missing = expected.filter((name) => !given.includes(name));
      const fault = unknown.length > 0 ? `unknown input ${quoted(unknown)}` : `missing input ${quoted(missing)}`;
      throw new Error(`${fault}; the model takes ${quoted(expected)}`);
    }
    return this.inputs.map(({ name }) => {
      try {
        const tensor = inputs[name];
        if (!(tensor instanceof Tensor))
          throw new TypeError(
            `expected a Tensor${isImageSource(tensor) ? "; to give it images, name it in the option images" : ""}`,
          );
        return tensor.storage.lend(run);
      } catch (error) {
        throw about(`input "${name}"`, error);
      }
    });
  }

  #takeOutputs(job: Pointer, positions: readonly number[]): Made[] {
    this.#followBackend(job);
    const engine = this.#engine;
    let at = engine.core.call("takeOutputs", job);
    const numbers = new DataView(engine.core.memory);
    const next = () => numbers.getFloat64((at += 8) - 8, true);
    const habits = this.#habits.filter((_, position) => positions.length === 0 || positions.includes(position));
    const made = habits.map(({ name, habit }): Made => {
      const [tensor, dtype, onGpu] = [next(), dtypeOf(next()), next() !== 0];
      const shape = Array.from({ length: next() }, next);
      return {
        name,
        dtype,
        shape,
        output: {
          engine,
          tensor,
          home: onGpu ? "gpu" : this.#backend === "cpu" ? "cpu" : "core",
          habit,
          staged: undefined,
        },
      };
    });
    // An output that was read after the run before will likely be read again, so its copy joins this submit.
    for (const { dtype, shape, output } of made) {
      const size = output.habit.wasRead && output.home === "gpu" ? byteSize(dtype, shape) : 0;
      output.habit.wasRead = false;
      if (size === 0) continue;
      output.staged = engine.device.downloads.stage(engine.piecesOf(output.tensor, size));
    }
    return made;
  }
}

function disposable(tensors: Record<string, Tensor>): Outputs {
  const value = () => Object.values(tensors).forEach((tensor) => tensor.dispose());
  return Object.defineProperty(tensors, Symbol.dispose, { value }) as Outputs;
}

function releaser(engine: Engine, session: Pointer): () => void {
  const leave = engine.enrol();
  return () => {
    engine.core.drop("dropSession", session);
    leave();
  };
}
