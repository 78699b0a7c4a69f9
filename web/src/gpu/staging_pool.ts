import { keepSweeping } from "../base/sweeps.js";

export const roundUp = (size: number, step: number) => Math.ceil(size / step) * step;

/** Idle staging buffers, the most recently used last. */
export class StagingPool {
  readonly #buffers: GPUBuffer[] = [];
  readonly #capacity: number;
  #bytes = 0;
  /** Those that were here at the last sweep, and have stayed. */
  #stale = new Set<GPUBuffer>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get bytes(): number {
    return this.#bytes;
  }

  take(size: number): GPUBuffer | undefined {
    const index = this.#buffers.findLastIndex((buffer) => buffer.size === size);
    if (index < 0) return undefined;
    this.#bytes -= size;
    const [buffer] = this.#buffers.splice(index, 1) as [GPUBuffer];
    this.#stale.delete(buffer);
    return buffer;
  }

  /** The newest buffer stays whatever its size, so that a steady run finds it again. */
  put(buffer: GPUBuffer): void {
    this.shrink(this.#capacity);
    this.#buffers.push(buffer);
    this.#bytes += buffer.size;
    keepSweeping(this.#sweep);
  }

  readonly #sweep = () => {
    const used = this.#buffers.filter((buffer) => !this.#stale.has(buffer));
    this.shrink(used.reduce((sum, { size }) => sum + size, 0));
    this.#stale = new Set(used);
    return used.length > 0;
  };

  shrink(bytes: number): void {
    while (this.#bytes > bytes) {
      const oldest = this.#buffers.shift();
      if (!oldest) return;
      this.#bytes -= oldest.size;
      oldest.destroy();
    }
  }
}

/** The size of the staging buffer for `bytes`: coarse, so that sizes that change find a buffer to reuse. */
export function sizeClass(bytes: number): number {
  const power = 2 ** Math.ceil(Math.log2(Math.max(bytes, 4096)));
  return roundUp(bytes, power > 4 << 20 ? power / 8 : power);
}
