import { type DType, LAYOUTS } from "../base/dtype.js";
import type { Pointer } from "../bridge/core.js";
import { type RunInputs, Storage } from "./storage.js";

/** An input up to this size may decide a shape, so the core gets its values. */
const SMALL_BYTES = 4 << 10;
/** Where the core has token ids it needs no kernel to check them, and a mask shows if a cache can grow in place. */
const INDEX_BYTES = 1 << 20;
const INDEX_TYPES: readonly DType[] = ["int32", "int64"];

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

  bind({ engine, temporaries, memory }: RunInputs): Pointer {
    const { core } = engine;
    const { dtype, shape } = this;
    const bytes = this.#present();
    const limit =
      dtype === "float64" && memory === "gpu" ? Infinity : INDEX_TYPES.includes(dtype) ? INDEX_BYTES : SMALL_BYTES;
    const inCore = memory === "core" || bytes.length <= limit;
    core.putShape(shape, inCore ? bytes : undefined);
    const tensor = inCore
      ? core.call("hostTensor", LAYOUTS[dtype].code, shape.length, bytes.length)
      : core.call("allocateTensor", LAYOUTS[dtype].code, shape.length, memory === "cpu");
    temporaries.push(tensor);
    if (!inCore && memory === "cpu") engine.cpu.write(core.call("cpuBufferOf", tensor), bytes);
    for (const { buffer, offset, size } of inCore || memory === "cpu" ? [] : engine.piecesOf(tensor, bytes.length)) {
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

  protected free(): void {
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
