import { Core, type Pointer } from "../bridge/core.js";
import { CpuDevice } from "../cpu/device.js";
import { type Check, passed, type ErrorSet } from "../base/errors.js";
import { NO_GPU } from "../gpu/default_device.js";
import { describeAdapter, featuresOf } from "../gpu/adapter.js";
import type { Batch, Piece } from "../gpu/commands.js";
import { Device } from "../gpu/device.js";
import { usableMatrices } from "../gpu/matrices.js";
import { Sources } from "../files/sources.js";
import { type Awaited, Tickets } from "../bridge/tickets.js";
import { pause, unlessAborted } from "../base/scheduling.js";
import { WinnerStore } from "./winner_store.js";

export interface Job<T> {
  /** Takes the errors of the job's GPU work. A job without any does not depend on the GPU being well. */
  readonly batch: Batch | undefined;
  /** Covers the work that made its inputs. */
  readonly inputs?: ErrorSet;
  readonly signal?: AbortSignal | undefined;
  /** Whether nobody may be waiting for it, so that it is not worth hurrying. */
  readonly inBackground?: boolean;
  /** Asked before each step, and again after what it gives, until it gives nothing. */
  awaitTurn?(): Promise<unknown> | undefined;
  /** Of the jobs that have one, the lowest gets the thread whenever it can go on. Others take turns with it. */
  readonly rank?: number | undefined;
  start(): Pointer;
  /** Runs before the job's last commands are submitted, and may add to them. */
  finish(job: Pointer): T;
  /** Called after each step, whose errors `batch` then covers. `job` is 0 if it could not start. */
  stepped?(job: Pointer, finished: boolean): void;
}

/** Enough that the GPU does not idle between them. */
const MOST_UNFINISHED_RUNS = 4;

const engines = new WeakMap<GPUDevice, Promise<Engine>>();

/** An instance of the core on one GPUDevice: the buffers and pipelines that sessions share. */
export class Engine {
  readonly core = new Core();
  readonly sources = new Sources();
  readonly winners = new WinnerStore(this.core);
  readonly #tickets = new Tickets();
  readonly device: Device;
  readonly cpu = new CpuDevice(this.core, this.#tickets);
  readonly #jobs = new Set<Promise<unknown>>();
  /** Those of them that somebody waits for. */
  readonly #awaitedJobs = new Set<Promise<unknown>>();
  readonly #unfinished: Check[] = [];
  #sessions = 0;
  #retired = false;
  /** Of the job that is taking a step. */
  #rank: number | undefined;

  private constructor(readonly gpu: GPUDevice) {
    this.device = new Device(gpu, this.core, this.#tickets);
  }

  /** The engine that new sessions on `gpu` use. */
  static async on(gpu: GPUDevice): Promise<Engine> {
    const known = engines.get(gpu) ?? Engine.#start(gpu);
    engines.set(gpu, known);
    let usable = false;
    try {
      const engine = await known;
      usable = !engine.#retired && !engine.core.crash && !engine.cpu.hasCrashed;
      if (usable) return engine;
    } finally {
      if (!usable && engines.get(gpu) === known) engines.delete(gpu);
    }
    return Engine.on(gpu);
  }

  static async #start(gpu: GPUDevice): Promise<Engine> {
    const engine = new Engine(gpu);
    const { core, cpu, device, sources } = engine;
    // The driver loads its shader compiler for the first pipeline. Let that happen while the model is still on its way.
    if (gpu !== NO_GPU) device.commands.receipts.prepare();
    const awaitCpu = (threads: number) => engine.#tickets.issueIf(cpu.open(threads));
    const awaitTurn = () => engine.#tickets.issueIf(pause(engine.#rank));
    const saveWinners = () => engine.winners.save();
    const [matrices] = await Promise.all([
      usableMatrices(gpu),
      core.instantiate(
        { ...device.imports(sources), ...sources.imports(core), awaitCpu, awaitTurn, saveWinners },
        cpu.imports(sources),
      ),
    ]);
    const { name, software } = describeAdapter(gpu);
    for (const feature of gpu === NO_GPU ? [] : featuresOf(gpu)) core.call("addFeature", core.putText(feature));
    core.call(
      "openDevice",
      core.putText(name),
      software,
      gpu.limits.maxStorageBufferBindingSize,
      gpu.limits.maxBufferSize,
      gpu.limits.maxStorageBuffersPerShaderStage,
      gpu.limits.maxComputeWorkgroupStorageSize,
      Math.min(gpu.limits.maxComputeInvocationsPerWorkgroup, gpu.limits.maxComputeWorkgroupSizeX),
      matrices.side,
      matrices.subgroupSize,
    );
    engine.winners.recall().catch(() => undefined);
    return engine;
  }

  /** After a GPU error the pool may hold invalid buffers. Sessions that are sound go on, and new ones start afresh. */
  retire(): void {
    this.#retired = true;
  }

  /** Counts sessions, so that staging memory goes with the last of them. Returns the call that ends one. */
  addSession(): () => void {
    this.#sessions++;
    return () => {
      if (--this.#sessions > 0) return;
      const { uploads, downloads, commands } = this.device;
      for (const { pool } of [uploads, downloads, commands.receipts]) pool.shrink(0);
    };
  }

  /** The engine is not idle until the run that `check` covers has ended. */
  noteRun(check: Check): void {
    this.#unfinished.push(check);
    void check.then(() => this.#unfinished.splice(this.#unfinished.indexOf(check), 1));
  }

  /** Notes a run, and gives what to wait for if the GPU is now too many runs behind. */
  catchUp(check: Check): Promise<unknown> | undefined {
    this.noteRun(check);
    const earlier = this.#unfinished.at(-1 - MOST_UNFINISHED_RUNS);
    return earlier && this.device.finished(earlier).catch(() => undefined);
  }

  /** Covers what kernels have recorded, if the core has given a job that reads it. Called within a batch. */
  readStatus(job: Pointer): Check | undefined {
    if (!job) return undefined;
    const reading = this.drive({ batch: undefined, inBackground: true, start: () => job, finish: () => undefined });
    return reading.catch((error: unknown) => error as Error);
  }

  /** Called within a batch. */
  bufferOf(tensor: Pointer, piece = 0): GPUBuffer {
    return this.device.filled(this.core.call("bufferOf", tensor, piece));
  }

  /** The dense data of one of the core's tensors: one piece, unless it exceeds maxBufferSize. Called within a batch. */
  piecesOf(tensor: Pointer, size: number): Piece[] {
    const pieces: Piece[] = [];
    for (let offset = 0; offset < size || pieces.length === 0;) {
      const buffer = this.bufferOf(tensor, pieces.length);
      pieces.push({ buffer, offset, size: Math.min(buffer.size, size - offset) });
      offset += buffer.size;
    }
    return pieces;
  }

  /** Runs `action` once the jobs that are now under way have ended. */
  afterJobs(action: () => void): void {
    void Promise.allSettled(this.#jobs).then(action);
  }

  /** The end of the jobs that somebody is waiting for, if there are any. */
  awaitedJobs(): Promise<unknown> | undefined {
    return this.#awaitedJobs.size > 0 ? Promise.allSettled(this.#awaitedJobs) : undefined;
  }

  /** Whether there are none, and the GPU has finished all runs. */
  get isIdle(): boolean {
    return this.#awaitedJobs.size === 0 && this.#unfinished.length === 0;
  }

  /** Takes a job to its end. One that need not wait is done and submitted when this returns its promise. */
  drive<T>(job: Job<T>): Promise<T> {
    const driving = this.#drive(job).finally(() => {
      this.#jobs.delete(driving);
      this.#awaitedJobs.delete(driving);
    });
    // One that waits for idle time may take any time.
    if (!job.awaitTurn) this.#jobs.add(driving);
    if (!job.inBackground) this.#awaitedJobs.add(driving);
    return driving;
  }

  async #drive<T>(job: Job<T>): Promise<T> {
    let pointer = 0;
    const step = () => {
      pointer ||= job.start();
      this.#rank = job.rank;
      const awaited = this.#advance(pointer);
      return awaited ? { awaited } : { result: job.finish(pointer) };
    };
    try {
      for (;;) {
        for (let turn; (turn = job.awaitTurn?.());) await unlessAborted(turn, job.signal);
        let outcome;
        try {
          outcome = job.batch ? this.device.commands.batch(job.batch, step) : step();
        } finally {
          job.stepped?.(pointer, outcome !== undefined && !outcome.awaited);
        }
        if (!outcome.awaited) return outcome.result;
        await unlessAborted(this.#wait(job, outcome.awaited), job.signal);
      }
    } finally {
      if (pointer) this.core.drop("dropJob", pointer);
    }
  }

  /** What the job must wait for, unless it is finished. */
  #advance(job: Pointer): Awaited | undefined {
    let ticket = 0;
    try {
      ticket = this.core.call("advance", job);
    } catch (error) {
      if (!this.sources.missed) throw error;
    }
    // The core cannot wait in the middle of a step, and whatever it made of the failed read does not count.
    const supplied = this.sources.takeMiss();
    if (supplied) this.core.call("restart", job);
    if (supplied) return { settled: supplied, needsGpu: false };
    return ticket ? this.#tickets.awaited(ticket) : undefined;
  }

  async #wait(job: Job<unknown>, { settled, needsGpu, waits }: Awaited): Promise<void> {
    await (waits && (!job.inBackground || job.awaitTurn) ? this.device.commands.poller.wait(settled, waits) : settled);
    if (job.batch?.failure) throw job.batch.failure;
    if (!needsGpu) return;
    // The core must not act on what failed work has left behind.
    if (job.inputs) await passed(job.inputs.check);
    if (job.batch) await passed(job.batch.check);
  }
}
