import type { Pointer } from "./core.js";
import { byteSize, describe, type DType, LAYOUTS } from "./dtype.js";
import type { Engine } from "./engine.js";
import { type Check, passed, Verdict } from "./errors.js";
import { Batch, type Piece } from "./gpu/commands.js";
import type { Staged } from "./gpu/downloads.js";
import { Pace } from "./gpu/nudger.js";
import { roundUp } from "./gpu/shelf.js";
import { type Free, own } from "./own.js";
import { hold } from "./pressure.js";

/** An input up to this size may decide a shape, so the core gets its values. */
const SMALL_BYTES = 4 << 10;
/** Where the core has token ids it needs no kernel to check them, and a mask shows if a cache can grow in place. */
const INDEX_BYTES = 1 << 20;
const INDEX_TYPES: readonly DType[] = ["int32", "int64"];

/** The memory of a device, or the core's own. */
export type Home = "gpu" | "cpu" | "core";

/** One run, as its inputs see it. */
export interface Borrower {
  readonly engine: Engine;
  /** Tensors of the core that exist only to start this run. */
  readonly temporaries: Pointer[];
  /** Takes the checks of the work that made the inputs. */
  readonly verdict: Verdict;
  /** Whether any input is a buffer that the application controls. */
  foreign: boolean;
  /** Where large arrays go. */
  readonly home: Home;
}

/** Where a tensor's elements are. */
export abstract class Storage {
  abstract readonly location: "cpu" | "gpu";
  /** The tensors that share it. */
  owners = 0;

  constructor(
    readonly dtype: DType,
    readonly shape: readonly number[],
  ) {}

  get size(): number {
    return byteSize(this.dtype, this.shape);
  }

  /** The tensor of the core that stands for it in a run. Called within a batch. */
  abstract lend(run: Borrower): Pointer;
  abstract read(): Promise<ArrayBuffer>;
  abstract buffer(): GPUBuffer;
  abstract free(): void;

  /** Storage whose elements the application can no longer change, if it could. */
  abstract snapshot(): Storage;
}

/** An array of the application's, which each run reads anew. */
export class HostStorage extends Storage {
  readonly location = "cpu";

  constructor(
    dtype: DType,
    shape: readonly number[],
    private readonly bytes: Uint8Array,
  ) {
    super(dtype, shape);
  }

  lend({ engine, temporaries, home }: Borrower): Pointer {
    const { core } = engine;
    const { dtype, shape } = this;
    const bytes = this.#present();
    const limit =
      dtype === "float64" && home === "gpu" ? Infinity : INDEX_TYPES.includes(dtype) ? INDEX_BYTES : SMALL_BYTES;
    const inCore = home === "core" || bytes.length <= limit;
    core.putShape(shape, inCore ? bytes : undefined);
    const tensor = inCore
      ? core.call("hostTensor", LAYOUTS[dtype].code, shape.length, bytes.length)
      : core.call("allocateTensor", LAYOUTS[dtype].code, shape.length, home === "cpu");
    temporaries.push(tensor);
    if (!inCore && home === "cpu") engine.cpu.write(core.call("cpuBufferOf", tensor), bytes);
    for (const { buffer, offset, size } of inCore || home === "cpu" ? [] : engine.piecesOf(tensor, bytes.length)) {
      engine.device.uploads.write(buffer, bytes.subarray(offset, offset + size));
    }
    return tensor;
  }

  read(): Promise<ArrayBuffer> {
    return Promise.resolve(this.#present().slice().buffer);
  }

  buffer(): GPUBuffer {
    throw new Error("the tensor is on the CPU, and has no GPUBuffer");
  }

  free(): void {
    // The array is the application's.
  }

  snapshot(): Storage {
    return new HostStorage(this.dtype, this.shape, this.#present().slice());
  }

  #present(): Uint8Array {
    if (this.bytes.length !== this.size) throw new Error("the tensor's array has been transferred");
    return this.bytes;
  }
}

/** A GPUBuffer of the application's, which Kiln never writes or destroys. */
export class ForeignStorage extends Storage {
  readonly location = "gpu";
  readonly #buffer: GPUBuffer;
  /** Kept between runs, since the core keeps its bind groups by buffer. */
  #wrapped: { engine: Engine; tensor: Pointer; free: () => void } | undefined;

  constructor(
    dtype: DType,
    shape: readonly number[],
    buffer: GPUBuffer,
    private readonly onLend?: (run: Borrower) => void,
  ) {
    super(dtype, shape);
    this.#buffer = buffer;
    const what = `the GPUBuffer of ${describe(dtype, shape)}`;
    const least = roundUp(this.size, 4);
    if (!(buffer.size >= least)) throw new RangeError(`${what}: expected at least ${least} bytes, got ${buffer.size}`);
    if (!(buffer.usage & GPUBufferUsage.STORAGE) || !(buffer.usage & GPUBufferUsage.COPY_SRC)) {
      throw new TypeError(`${what}: expected the usages STORAGE and COPY_SRC`);
    }
  }

  lend(run: Borrower): Pointer {
    if (this.#buffer.mapState !== "unmapped") throw new Error("its GPUBuffer is mapped");
    this.onLend?.(run);
    run.foreign = true;
    if (this.#wrapped?.engine === run.engine) return this.#wrapped.tensor;
    this.free();
    const { engine } = run;
    const id = engine.device.buffers.add(this.#buffer);
    engine.core.putShape(this.shape);
    const tensor = engine.core.call("wrapBuffer", LAYOUTS[this.dtype].code, this.shape.length, id, this.#buffer.size);
    this.#wrapped = { engine, tensor, free: own(this, unwrapper(engine, tensor, id)) };
    return tensor;
  }

  read(): Promise<ArrayBuffer> {
    throw new Error("the tensor wraps a GPUBuffer of the application's, which Kiln does not read back");
  }

  snapshot(): this {
    return this;
  }

  buffer(): GPUBuffer {
    return this.#buffer;
  }

  free(): void {
    this.#wrapped?.free();
    this.#wrapped = undefined;
  }
}

function unwrapper(engine: Engine, tensor: Pointer, buffer: number): () => void {
  return () => {
    engine.core.drop("dropTensor", tensor);
    // A run that is still under way may need the buffer.
    engine.afterJobs(() => engine.device.buffers.remove(buffer));
  };
}

/** What the application has lately done with one output of a session. */
export class Habit {
  readonly pace = new Pace();
  wasRead = false;
}

/** What a run has made. */
export interface Output {
  readonly engine: Engine;
  readonly tensor: Pointer;
  readonly home: Home;
  readonly habit: Habit;
  /** A read-back that was submitted with the run. */
  staged: Staged | undefined;
  /** Whether its run may yet find an index out of range, and none of that run's outputs is expected to be read. */
  mayFailUnseen?: boolean;
}

/** Keeps the collector from recycling a buffer that the application may still use. */
const exposed = new Set<CoreStorage>();

/** An output that the core holds. */
export class CoreStorage extends Storage {
  readonly location: "cpu" | "gpu";
  readonly #release: () => void;
  readonly #output: Output;
  readonly #verdict = new Verdict();
  #viewedBy: Engine | undefined;

  constructor(dtype: DType, shape: readonly number[], output: Output, check: Check) {
    super(dtype, shape);
    this.#output = output;
    this.location = output.home === "cpu" ? "cpu" : "gpu";
    this.#verdict.add(check);
    this.#release = own(this, releaser(output, this.size));
  }

  lend(run: Borrower): Pointer {
    const { engine, tensor } = this.#output;
    if (run.engine !== engine && this.location === "cpu") {
      throw new Error(
        "the tensor belongs to a session that was loaded with another device; read it, and give the array",
      );
    }
    if (run.engine !== engine) return this.view(this.shape).lend(run);
    run.verdict.add(this.#verdict.check);
    return tensor;
  }

  snapshot(): this {
    return this;
  }

  get engine(): Engine {
    return this.#output.engine;
  }

  /** Covers the work that made it. */
  get check(): Check {
    return this.#verdict.check;
  }

  get mayFailUnseen(): boolean {
    return this.#output.mayFailUnseen ?? false;
  }

  finished(): Promise<void> {
    return this.location === "cpu" ? passed(this.check) : this.engine.device.finished(this.check);
  }

  /** The same buffer as an input of another shape, or for another engine. */
  view(shape: readonly number[]): ForeignStorage {
    if (byteSize(this.dtype, shape) !== this.size) {
      throw new RangeError(`${describe(this.dtype, this.shape)} cannot take the shape [${shape.join()}]`);
    }
    return new ForeignStorage(this.dtype, shape, this.dense(), (run) => {
      if (run.engine.gpu !== this.#output.engine.gpu)
        throw new Error("the tensor is on another GPUDevice than the session");
      run.verdict.add(this.#verdict.check);
      this.#viewedBy = run.engine;
    });
  }

  async read(): Promise<ArrayBuffer> {
    const { engine, tensor, home, habit } = this.#output;
    const { size } = this;
    habit.wasRead = true;
    if (size > 0 && home === "cpu") {
      const reading = engine.cpu.read(engine.core.call("cpuBufferOf", tensor), size);
      await passed(this.#verdict.check);
      return (await reading).buffer;
    }
    if (size === 0 || home === "core") {
      const bytes = size > 0 ? engine.core.bytes(engine.core.call("dataOf", tensor), size).slice() : new Uint8Array();
      await this.finished();
      return bytes.buffer;
    }
    const staged = this.#output.staged ?? this.#batch((pieces) => engine.device.downloads.stage(pieces));
    this.#output.staged = undefined;
    return engine.device.downloads.read(staged, this.#verdict.check, habit.pace);
  }

  buffer(): GPUBuffer {
    if (this.#verdict.failure) throw this.#verdict.failure;
    // The application may now write to the buffer, and may keep it longer than the tensor.
    discardStaged(this.#output);
    const buffer = this.dense();
    exposed.add(this);
    return buffer;
  }

  copyTo(target: GPUBuffer): Promise<void> {
    const { commands } = this.#output.engine.device;
    this.#batch((pieces) => {
      for (const { buffer, offset, size } of pieces) commands.copy(buffer, target, offset, roundUp(size, 4));
    });
    return this.finished();
  }

  free(): void {
    exposed.delete(this);
    // A run holds on to the core's tensor, but not to the buffer behind a view.
    if (this.#viewedBy) this.#viewedBy.afterJobs(this.#release);
    else this.#release();
  }

  /** For work that is submitted at once, and only reads. */
  dense(): GPUBuffer {
    const [first, second] = this.#batch((pieces) => pieces);
    if (first && !second) return first.buffer;
    const what = describe(this.dtype, this.shape);
    throw new RangeError(`${what} takes ${this.size} bytes, more than one GPUBuffer can hold on this device`);
  }

  #batch<T>(use: (pieces: Piece[]) => T): T {
    if (this.location === "cpu") throw new Error("the tensor is on the CPU, and has no GPUBuffer");
    const { engine, tensor } = this.#output;
    const batch = new Batch();
    const result = engine.device.commands.batch(batch, () => use(engine.piecesOf(tensor, this.size)));
    this.#verdict.add(batch.check);
    return result;
  }
}

function discardStaged(output: Output): void {
  if (output.staged) output.engine.device.downloads.discard(output.staged);
  output.staged = undefined;
}

function releaser(output: Output, bytes: number): Free {
  const letGo = hold(bytes);
  return (wasCollected) => {
    letGo(wasCollected);
    discardStaged(output);
    output.engine.core.drop("dropTensor", output.tensor);
  };
}
