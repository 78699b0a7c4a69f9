import { byteSize, describe, type DType } from "../base/dtype.js";
import { type Check, ErrorSet, passed } from "../base/errors.js";
import { type Free, own } from "../base/finalizers.js";
import { WaitHistory } from "../base/wait_history.js";
import type { Pointer } from "../bridge/core.js";
import { Batch, type Piece } from "../gpu/commands.js";
import type { Staged } from "../gpu/downloads.js";
import { roundUp } from "../gpu/staging_pool.js";
import type { Engine } from "./engine.js";
import { ForeignStorage } from "./foreign_storage.js";
import { hold } from "./gc_pressure.js";
import { type Memory, type RunInputs, Storage } from "./storage.js";

/** What the application has lately done with one output of a session. */
export class ReadHistory {
  readonly waits = new WaitHistory();
  wasRead = false;
}

/** What a run has made. */
export interface Output {
  readonly engine: Engine;
  readonly tensor: Pointer;
  readonly memory: Memory;
  readonly history: ReadHistory;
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
  readonly #errors = new ErrorSet();
  #viewedBy: Engine | undefined;

  constructor(dtype: DType, shape: readonly number[], output: Output, check: Check) {
    super(dtype, shape);
    this.#output = output;
    this.location = output.memory === "cpu" ? "cpu" : "gpu";
    this.#errors.add(check);
    this.#release = own(this, releaser(output, this.size));
  }

  bind(run: RunInputs): Pointer {
    const { engine, tensor } = this.#output;
    if (run.engine !== engine && this.location === "cpu") {
      throw new Error(
        "the tensor belongs to a session that was loaded with another device; read it, and give the array",
      );
    }
    if (run.engine !== engine) return this.view(this.shape).bind(run);
    run.errors.add(this.#errors.check);
    return tensor;
  }

  get engine(): Engine {
    return this.#output.engine;
  }

  /** Covers the work that made it. */
  get check(): Check {
    return this.#errors.check;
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
      run.errors.add(this.#errors.check);
      this.#viewedBy = run.engine;
    });
  }

  async read(): Promise<ArrayBuffer> {
    const { engine, tensor, memory, history } = this.#output;
    const { size } = this;
    history.wasRead = true;
    if (size > 0 && memory === "cpu") {
      const reading = engine.cpu.read(engine.core.call("cpuBufferOf", tensor), size);
      await passed(this.#errors.check);
      return (await reading).buffer;
    }
    if (size === 0 || memory === "core") {
      const bytes = size > 0 ? engine.core.bytes(engine.core.call("dataOf", tensor), size).slice() : new Uint8Array();
      await this.finished();
      return bytes.buffer;
    }
    const staged = this.#output.staged ?? this.#batch((pieces) => engine.device.downloads.stage(pieces));
    this.#output.staged = undefined;
    return engine.device.downloads.read(staged, this.#errors.check, history.waits);
  }

  snapshot(): this {
    return this.retain();
  }

  buffer(): GPUBuffer {
    if (this.#errors.failure) throw this.#errors.failure;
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

  protected free(): void {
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
    this.#errors.add(batch.check);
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
