import { byteSize, type DType } from "../base/dtype.js";
import { about, type ErrorSet } from "../base/errors.js";
import type { Pointer } from "../bridge/core.js";
import type { Engine } from "./engine.js";

/** The memory of a device, or the core's own. */
export type Memory = "gpu" | "cpu" | "core";

/** One run, as its inputs see it. */
export interface RunInputs {
  readonly engine: Engine;
  /** Tensors of the core that exist only to start this run. */
  readonly temporaries: Pointer[];
  /** Takes the checks of the work that made the inputs. */
  readonly errors: ErrorSet;
  /** Whether any input is a buffer that the application controls. */
  foreign: boolean;
  /** Where large arrays go. */
  readonly memory: Memory;
}

/** Where a tensor's elements are. Whoever makes it is its first owner. */
export abstract class Storage {
  abstract readonly location: "cpu" | "gpu";
  #owners = 1;

  constructor(
    readonly dtype: DType,
    readonly shape: readonly number[],
  ) {}

  get size(): number {
    return byteSize(this.dtype, this.shape);
  }

  /** The tensor of the core that stands for it in a run. Called within a batch. */
  abstract bind(run: RunInputs): Pointer;
  abstract read(): Promise<ArrayBuffer>;
  abstract buffer(): GPUBuffer;
  protected abstract free(): void;

  /** Storage with the present elements, for work that starts later. The caller becomes one of its owners. */
  abstract snapshot(): Storage;

  retain(): this {
    this.#owners++;
    return this;
  }

  release(): void {
    if (--this.#owners === 0) this.free();
  }
}

/** Gives the core's tensor for an input of a run, or names the input in the error. */
export function bindInput(name: string, storage: Storage, run: RunInputs): Pointer {
  try {
    return storage.bind(run);
  } catch (error) {
    throw about(`input "${name}"`, error);
  }
}
