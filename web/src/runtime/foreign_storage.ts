import { describe, type DType, LAYOUTS } from "../base/dtype.js";
import { own } from "../base/finalizers.js";
import type { Pointer } from "../bridge/core.js";
import { roundUp } from "../gpu/staging_pool.js";
import type { Engine } from "./engine.js";
import { type RunInputs, Storage } from "./storage.js";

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
    private readonly onBind?: (run: RunInputs) => void,
  ) {
    super(dtype, shape);
    this.#buffer = buffer;
    const what = `the GPUBuffer of ${describe(dtype, shape)}`;
    const least = roundUp(this.size, 4);
    if (!(buffer.size >= least)) throw new RangeError(`${what}: expected at least ${least} bytes, got ${buffer.size}`);
    if (!(buffer.usage & GPUBufferUsage.STORAGE)) throw new TypeError(`${what}: expected the usage STORAGE`);
  }

  bind(run: RunInputs): Pointer {
    if (this.#buffer.mapState !== "unmapped") throw new Error("its GPUBuffer is mapped");
    this.onBind?.(run);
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
    return this.retain();
  }

  buffer(): GPUBuffer {
    return this.#buffer;
  }

  protected free(): void {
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
