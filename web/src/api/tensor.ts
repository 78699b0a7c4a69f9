import { dispose } from "../base/browser.js";
import { bytesOf, type DataOf, type DType, LAYOUTS } from "../base/dtype.js";
import { about } from "../base/errors.js";
import { runOperator } from "../media/operator.js";
import { pixelsOf } from "../media/pixels.js";
import { isImageSource } from "../media/source.js";
import { CoreStorage } from "../runtime/core_storage.js";
import { ForeignStorage } from "../runtime/foreign_storage.js";
import { HostStorage } from "../runtime/host_storage.js";
import { Storage } from "../runtime/storage.js";
import { StringStorage } from "../runtime/string_storage.js";

/** A dense, row-major array on the CPU or the GPU. It outlives the session that made it. */
export class Tensor<T extends DType = DType> {
  readonly dtype: T;
  readonly shape: readonly number[];
  readonly location: "cpu" | "gpu";
  #storage: Storage | undefined;

  /** `data` is not copied: each run takes it as it then is. The shape defaults to one axis. */
  constructor(dtype: T, data: DataOf[T], shape?: readonly number[]);
  /** @internal Takes over the caller's share of `storage`. */
  constructor(dtype: T, storage: Storage);
  constructor(dtype: T, data: ArrayBufferView | string[] | Storage, shape?: readonly number[]) {
    if (!(data instanceof Storage)) {
      const sizes = [...(shape ?? [(data as Uint8Array).length])];
      data =
        dtype === "string"
          ? new StringStorage(sizes, data as string[])
          : new HostStorage(dtype, sizes, bytesOf(dtype, data as ArrayBufferView, sizes));
    }
    this.dtype = dtype;
    this.shape = Object.freeze(data.shape);
    this.location = data.location;
    this.#storage = data;
  }

  /**
   * A tensor over the first bytes of a buffer that has the usage STORAGE, and is on the session's device.
   * Kiln never writes or destroys it. A size that is a multiple of 16 spares each run a copy.
   */
  static fromGpuBuffer<T extends DType>(dtype: T, buffer: GPUBuffer, shape: readonly number[]): Tensor<T> {
    return new Tensor(dtype, new ForeignStorage(dtype, [...shape], buffer));
  }

  /** A new array with the elements. It waits for the run that made them, and rejects if that failed. */
  read(): Promise<Exclude<DataOf[T], string[]>>;
  /** The same for strings, such as class labels. */
  read(as: "string"): Promise<string[]>;
  /** The same, converted on the GPU. */
  read(as: "float32"): Promise<Float32Array>;
  /** The RGBA bytes that `toPixels` makes of it. */
  read(as: "pixels"): Promise<Uint8ClampedArray>;
  async read(as?: string): Promise<ArrayBufferView | string[]> {
    if (as === undefined || as === this.dtype) {
      const { storage } = this;
      return storage instanceof StringStorage
        ? [...storage.strings]
        : new LAYOUTS[storage.dtype].array(await storage.read());
    }
    if (as === "pixels") return new Uint8ClampedArray(await readOnce(await pixelsOf(this.storage)));
    if (as !== "float32") throw new TypeError(`expected "float32" or "pixels" to read as, got "${as}"`);
    const [floats] = await runOperator({
      type: "Cast",
      attributes: { to: LAYOUTS.float32.code },
      inputs: { tensor: this.storage },
    });
    return new Float32Array(await readOnce(floats as Storage));
  }

  /** Resolves when the run that made it is done, and rejects if that failed. For an output that is never read. */
  async finished(): Promise<void> {
    if (this.storage instanceof CoreStorage) await this.storage.finished();
  }

  /** @internal Whether only `finished` is likely to show an index out of range. */
  get mayFailUnseen(): boolean {
    return this.storage instanceof CoreStorage && this.storage.mayFailUnseen;
  }

  /** Starts with the elements, and is valid until `dispose`, which the garbage collector then no longer calls. */
  get gpuBuffer(): GPUBuffer {
    return this.storage.buffer();
  }

  /** Frees the memory for later runs. Runs and reads that are under way are not affected. */
  dispose(): void {
    this.#storage?.release();
    this.#storage = undefined;
  }

  /** Lets `using` call {@link dispose}. */
  [dispose](): void {
    this.dispose();
  }

  /** @internal Copies an output into a buffer of the application's, and waits until that is done. */
  async copyTo(buffer: GPUBuffer): Promise<void> {
    if (!(this.storage instanceof CoreStorage)) throw new TypeError("only an output can be copied on the GPU");
    await this.storage.copyTo(buffer);
  }

  /** @internal An input with this GPU tensor's elements in another shape, valid while this one is. */
  reshaped(shape: readonly number[]): Tensor<T> {
    if (this.storage instanceof CoreStorage) return new Tensor(this.dtype, this.storage.view([...shape]));
    return Tensor.fromGpuBuffer(this.dtype, this.gpuBuffer, shape);
  }

  /** @internal A tensor with the present elements, for work that starts later. Both must be disposed. */
  held(): Tensor<T> {
    return new Tensor(this.dtype, this.storage.snapshot());
  }

  /** @internal */
  get storage(): Storage {
    if (!this.#storage) throw new Error("the tensor is disposed");
    return this.#storage;
  }
}

function readOnce(storage: Storage): Promise<ArrayBuffer> {
  return storage.read().finally(() => storage.release());
}

/** @internal The storage of what was given as the model's input `name`, which may come from untyped code. */
export function inputStorage(name: string, value: unknown): Storage {
  try {
    if (value instanceof Tensor) return value.storage;
    const hint = isImageSource(value) ? "; to give it images, name it in the option images" : "";
    throw new TypeError(`expected a Tensor${hint}`);
  } catch (error) {
    throw about(`input "${name}"`, error);
  }
}
