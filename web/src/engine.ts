import { Core, type Pointer } from "./core.js";
import { CpuDevice } from "./cpu/device.js";
import { passed, type Verdict } from "./errors.js";
import { describeAdapter } from "./gpu/adapter.js";
import type { Batch, Piece } from "./gpu/commands.js";
import { Device } from "./gpu/device.js";
import { usableMatrices } from "./gpu/matrices.js";
import { Sources } from "./sources.js";
import { type Awaited, Tickets } from "./tickets.js";
import { unlessAborted } from "./turns.js";

export interface Job<T> {
  /** Takes the errors of the job's GPU work. A job without any does not depend on the GPU being well. */
  readonly batch: Batch | undefined;
  /** Covers the work that made its inputs. */
  readonly inputs?: Verdict;
  readonly signal?: AbortSignal | undefined;
  start(): Pointer;
  /** Runs before the job's last commands are submitted, and may add to them. */
  finish(job: Pointer): T;
  /** Called after each step, whose errors `batch` then covers. */
  stepped?(finished: boolean): void;
}

const engines = new WeakMap<GPUDevice, Promise<Engine>>();

/** An instance of the core on one GPUDevice: the buffers and pipelines that sessions share. */
export class Engine {
  readonly core = new Core();
  readonly sources = new Sources();
  readonly #tickets = new Tickets();
  readonly device: Device;
  readonly cpu = new CpuDevice(this.core, this.#tickets);
  readonly #jobs = new Set<Promise<unknown>>();
  #sessions = 0;
  #retired = false;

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
    const [matrices] = await Promise.all([
      usableMatrices(gpu),
      core.instantiate({ ...device.imports(sources), ...sources.imports(core) }, cpu.imports(sources)),
    ]);
    const { name, software } = describeAdapter(gpu);
    for (const feature of gpu.features) core.call("addFeature", core.putText(feature));
    core.call(
      "openDevice",
      core.putText(name),
      software,
      gpu.limits.maxStorageBufferBindingSize,
      gpu.limits.maxBufferSize,
      gpu.limits.maxStorageBuffersPerShaderStage,
      gpu.limits.maxComputeWorkgroupStorageSize,
      matrices.side,
      matrices.subgroupSize,
    );
    return engine;
  }

  /** After a GPU error the pool may hold invalid buffers. Sessions that are sound go on, and new ones start afresh. */
  retire(): void {
    this.#retired = true;
  }

  /** Counts sessions, so that staging memory goes with the last of them. Returns the call that ends one. */
  enrol(): () => void {
    this.#sessions++;
    return () => {
      if (--this.#sessions > 0) return;
      this.device.uploads.shelf.shrink(0);
      this.device.downloads.shelf.shrink(0);
    };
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

  /** Takes a job to its end. One that need not wait is done and submitted when this returns its promise. */
  drive<T>(job: Job<T>): Promise<T> {
    const driving = this.#drive(job).finally(() => this.#jobs.delete(driving));
    this.#jobs.add(driving);
    return driving;
  }

  async #drive<T>(job: Job<T>): Promise<T> {
    let pointer = 0;
    const step = () => {
      pointer ||= job.start();
      const awaited = this.#advance(pointer);
      return awaited ? { awaited } : { result: job.finish(pointer) };
    };
    try {
      for (;;) {
        let outcome;
        try {
          outcome = job.batch ? this.device.commands.batch(job.batch, step) : step();
        } finally {
          job.stepped?.(outcome !== undefined && !outcome.awaited);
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

  async #wait(job: Job<unknown>, { settled, needsGpu }: Awaited): Promise<void> {
    await settled;
    if (!needsGpu) return;
    // The core must not act on what failed work has left behind.
    if (job.inputs) await passed(job.inputs.check);
    if (job.batch) await passed(job.batch.check);
  }
}
