import { byteSize, describe, LAYOUTS } from "../base/dtype.js";
import type { Core, Pointer } from "../bridge/core.js";
import { type RunInputs, Storage } from "./storage.js";

const encoder = new TextEncoder();

/** Strings, which stay in JavaScript. Each run gives the core a copy. */
export class StringStorage extends Storage {
  readonly location = "cpu";

  constructor(
    shape: readonly number[],
    readonly strings: readonly string[],
  ) {
    super("string", shape);
    const count = byteSize("string", shape) / (LAYOUTS.string.bits / 8);
    if (!Array.isArray(strings) || strings.length !== count || strings.some((value) => typeof value !== "string")) {
      throw new TypeError(`${describe("string", shape)}: expected its data as an array of ${count} strings`);
    }
  }

  /** Takes over an output of the core's. */
  static take(core: Core, tensor: Pointer, shape: readonly number[]): StringStorage {
    try {
      core.call("stringsOf", tensor);
      return new StringStorage(shape, JSON.parse(core.reply) as string[]);
    } finally {
      core.drop("dropTensor", tensor);
    }
  }

  bind({ engine: { core }, temporaries }: RunInputs): Pointer {
    const parts = this.strings.map((value) => encoder.encode(value));
    const text = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
    parts.reduce((at, part) => (text.set(part, at), at + part.length), 0);
    core.putShape([...this.shape, ...parts.map((part) => part.length)], text);
    const tensor = core.call("stringTensor", this.shape.length, parts.length);
    temporaries.push(tensor);
    return tensor;
  }

  read(): Promise<ArrayBuffer> {
    return Promise.reject(new TypeError("a tensor of strings has no bytes"));
  }

  buffer(): GPUBuffer {
    throw new Error("a tensor of strings has no GPUBuffer");
  }

  protected free(): void {
    // The collector frees the array.
  }

  snapshot(): Storage {
    return new StringStorage(this.shape, [...this.strings]);
  }
}
