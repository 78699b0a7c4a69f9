import { byteSize, type DType, dtypeOf } from "../base/dtype.js";
import { type Check, ErrorSet, passed } from "../base/errors.js";
import { own } from "../base/finalizers.js";
import { unlessAborted } from "../base/scheduling.js";
import { type Backend, BACKENDS } from "../bridge/backend.js";
import type { Pointer } from "../bridge/core.js";
import type { Report, ValueInfo } from "../bridge/report.js";
import { Batch } from "../gpu/commands.js";
import { Background } from "./background.js";
import { CoreStorage, type Output, ReadHistory } from "./core_storage.js";
import type { Engine } from "./engine.js";
import { Health } from "./health.js";
import { bindInput, type RunInputs, type Storage } from "./storage.js";
import { StringStorage } from "./string_storage.js";

interface Result {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: number[];
  readonly output: Output;
}

interface Settings {
  readonly onWarning: (message: string) => void;
  readonly state: Readonly<Record<string, string>>;
  readonly threads: number;
}

/** A session of the core, and its runs on storage. */
export class CoreSession {
  readonly inputs: readonly ValueInfo[];
  readonly overridable: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly health: Health;
  readonly background: Background;
  /** The inputs that a run may leave out. */
  readonly stateInputs: readonly string[];
  threadsReason = "";
  /** Of the outputs that are no state. */
  readonly #histories: readonly { name: string; position: number; history: ReadHistory }[];
  /** Of the runs whose state the core holds, and does not yet know to be sound. The latest is last. */
  readonly #unsettled: Check[] = [];
  /** It may, even after a fallback, until a run on another back end has succeeded. */
  #gpuHoldsState = false;
  readonly #settings: Settings;
  readonly #release: () => void;
  #backend: Backend;
  #pointer: Pointer;

  constructor(
    readonly engine: Engine,
    pointer: Pointer,
    settings: Settings,
  ) {
    this.#pointer = pointer;
    this.#settings = settings;
    this.stateInputs = Object.values(settings.state);
    this.#release = own(this, releaser(engine, pointer));
    this.background = new Background(engine, pointer);
    this.health = new Health(
      () => engine.retire(),
      () => this.#isAlive && engine.core.call("forgetSizes", pointer),
    );
    const report = this.report();
    ({ inputs: this.inputs, overridable: this.overridable, outputs: this.outputs } = report);
    this.#backend = report.backend as Backend;
    this.#histories = this.outputs
      .map(({ name }, position) => ({ name, position, history: new ReadHistory() }))
      .filter(({ name }) => !Object.hasOwn(settings.state, name));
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

  /**
   * Takes the inputs as kiln::host::Inputs has them, and the rising positions of the outputs to give, or none for all.
   * Runs with state must not overlap.
   */
  async run(
    inputs: readonly (Storage | undefined)[],
    positions: readonly number[] = [],
    signal?: AbortSignal,
  ): Promise<Map<string, Storage>> {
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
    const carried = this.inputs.some((_, position) => !inputs[position]) && this.#unsettled.at(-1);
    if (carried) run.errors.add(carried);
    let status = undefined as Check | undefined;
    let state = 0;
    const start = () => {
      try {
        const declared = inputs.length > this.inputs.length ? [...this.inputs, ...this.overridable] : this.inputs;
        const tensors = declared.map(({ name }, position) =>
          inputs[position] ? bindInput(name, inputs[position], run) : 0,
        );
        engine.core.putPointers([...tensors, ...positions]);
        return engine.core.call("startRun", pointer, tensors.length, positions.length);
      } finally {
        for (const tensor of run.temporaries) engine.core.drop("dropTensor", tensor);
      }
    };
    const usesGpu = this.#backend !== "cpu" || this.#gpuHoldsState || inputs.some((input) => input?.location === "gpu");
    const finish = (job: Pointer) => {
      if (this.stateInputs.length > 0) state = engine.core.call("stateOf", job);
      const results = this.#takeOutputs(job, positions);
      if (state) status = engine.readStatus(engine.core.call("startStateStatus", job));
      else status = results[0] && engine.readStatus(engine.core.call("startStatus", results[0].output.tensor));
      return results;
    };
    const stepped = (job: Pointer, finished: boolean) => {
      // On the CPU, a GPU's failure spoils only the run whose input it had.
      if (this.#backend === "cpu" || engine.core.crash) return;
      const compiled = job !== 0 && engine.core.call("hasCompiled", job) !== 0;
      this.health.watch(batch, { compiled, wasForeignPass: finished && run.foreign && batch.passes <= 1 });
    };
    const outputs = new Map<string, Storage>();
    try {
      const job = { batch: usesGpu ? batch : undefined, inputs: run.errors, signal, start, finish, stepped };
      const results = await engine.drive(job);
      run.errors.add(batch.check);
      if (status) run.errors.add(status);
      const mayFailUnseen = status !== undefined && !results.some(({ output }) => output.staged);
      for (const { name, dtype, shape, output } of results) {
        output.mayFailUnseen = mayFailUnseen;
        outputs.set(
          name,
          dtype === "string"
            ? StringStorage.take(engine.core, output.tensor, shape)
            : new CoreStorage(dtype, shape, output, run.errors.check),
        );
      }
      // Strings have been read already, so nothing later would show a failure.
      if (results.some(({ dtype }) => dtype === "string")) await unlessAborted(passed(run.errors.check), signal);
      const due =
        this.#backend === "cpu"
          ? Promise.all([engine.cpu.finished(), passed(run.errors.check)])
          : engine.catchUp(batch.check);
      if (due) await unlessAborted(due, signal);
    } catch (error) {
      for (const output of outputs.values()) output.release();
      if (state) this.#settleState(state, false);
      throw error;
    }
    if (state) this.#watchState(state, run.errors.check);
    this.background.start();
    return outputs;
  }

  report(sources = false): Report {
    const { core, device } = this.engine;
    core.call("report", this.pointer, sources);
    const report = JSON.parse(core.reply) as Report;
    return {
      ...report,
      memory: { ...report.memory, staging: device.stagingBytes },
      threads_reason: this.threadsReason,
    };
  }

  /** `outputs`, with what follows from the inputs' shapes added. It takes about as long as tracing the model. */
  inferOutputs(): readonly ValueInfo[] {
    if (!this.#isAlive) return this.outputs;
    this.engine.core.call("inferOutputs", this.#pointer);
    return (JSON.parse(this.engine.core.reply) as Report).outputs;
  }

  release(): void {
    this.#pointer = 0;
    this.background.stop();
    this.#release();
  }

  resetState(): void {
    this.#unsettled.length = 0;
    this.#gpuHoldsState = false;
    if (!this.#isAlive) return;
    this.engine.core.call("resetState", this.#pointer);
    this.engine.core.sweepSoon();
  }

  get #isAlive(): boolean {
    return this.#pointer !== 0 && !this.engine.core.crash;
  }

  /** Only the page hears of WebGPU's errors, so it tells the core what became of the run that made a state. */
  #watchState(state: number, check: Check): void {
    const onGpu = this.#backend === "gpu";
    this.#gpuHoldsState ||= onGpu;
    this.#unsettled.push(check);
    void check.then((failure) => {
      const position = this.#unsettled.indexOf(check);
      if (position < 0) return;
      void this.#unsettled.splice(position, 1);
      if (!failure && !onGpu) this.#gpuHoldsState = false;
      this.#settleState(state, !failure);
    });
  }

  #settleState(state: number, isSound: boolean): void {
    if (!this.#isAlive) return;
    this.engine.core.call("settleState", this.#pointer, state, isSound);
    this.engine.core.sweepSoon();
  }

  /** Follows the core, if that has fallen back. */
  followBackend(run: Pointer): void {
    const { core, cpu } = this.engine;
    const warning = core.takeWarning();
    if (warning && this.#pointer) queueMicrotask(() => this.#settings.onWarning(warning));
    const backend = BACKENDS[core.call("backendOf", run)] as Backend;
    if (backend === this.#backend) return;
    this.#backend = backend;
    this.background.stop();
    if (this.#pointer) void cpu.open(this.#settings.threads).then((reason) => (this.threadsReason = reason));
  }

  #takeOutputs(job: Pointer, positions: readonly number[]): Result[] {
    this.followBackend(job);
    const { engine } = this;
    const next = engine.core.numbersAt(engine.core.call("takeOutputs", job));
    const histories = this.#histories.filter(({ position }) => positions.length === 0 || positions.includes(position));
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
