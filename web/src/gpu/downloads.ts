import { about, type Check, passed } from "../errors.js";
import { type Commands, roundUp } from "./commands.js";
import type { Nudger, Pace } from "./nudger.js";
import { Shelf, sizeClass } from "./shelf.js";

const SHELF_BYTES = 128 << 20;
const PAGE = 4096;
/** A low guess at how fast the browser moves mapped data to the page. */
const BYTES_PER_MS = 1e6;
/** How long a failed mapping waits to hear that the device is lost. */
const LOSS_NOTICE_MS = 200;

/** A buffer's first bytes, copied to where they can be mapped. Either `read` or `discard` ends it. */
export interface Staged {
  readonly staging: GPUBuffer;
  readonly size: number;
}

/** Reads GPU buffers back through staging buffers that are reused. */
export class Downloads {
  readonly shelf = new Shelf(SHELF_BYTES);
  readonly #commands: Commands;
  readonly #nudger: Nudger;

  constructor(commands: Commands, nudger: Nudger) {
    this.#commands = commands;
    this.#nudger = nudger;
  }

  /** Adds the copy to the current batch. `size` is not 0. */
  stage(buffer: GPUBuffer, size: number): Staged {
    const capacity = Math.min(sizeClass(size), this.#commands.device.limits.maxBufferSize);
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const staging = this.shelf.take(capacity) ?? this.#commands.createBuffer({ size: capacity, usage });
    this.#commands.copy(buffer, staging, 0, roundUp(size, 4));
    return { staging, size };
  }

  discard({ staging }: Staged): void {
    this.#commands.afterSubmit(() => this.shelf.put(staging));
  }

  /** The copy has been submitted, and `check` covers it. */
  async read({ staging, size }: Staged, check: Check, pace: Pace): Promise<ArrayBuffer> {
    try {
      const mapping = staging.mapAsync(GPUMapMode.READ, 0, roundUp(size, 4));
      const [, data] = await Promise.all([this.#nudger.wait(mapping, pace, size / BYTES_PER_MS), this.#allocate(size)]);
      await passed(check);
      data.set(new Uint8Array(staging.getMappedRange(0, roundUp(size, 4)), 0, size));
      staging.unmap();
      this.shelf.put(staging);
      return data.buffer;
    } catch (error) {
      staging.destroy();
      await passed(check);
      await Promise.race([this.#commands.device.lost, new Promise((resolve) => setTimeout(resolve, LOSS_NOTICE_MS))]);
      throw this.#commands.loss ?? about("cannot read from the GPU", error);
    }
  }

  /** Fresh memory costs more to touch than to fill, so its pages are touched while the GPU works. */
  async #allocate(size: number): Promise<Uint8Array<ArrayBuffer>> {
    // Lets the browser send the request for the mapping first.
    await Promise.resolve();
    const data = new Uint8Array(size);
    for (let page = 1; page * PAGE < size; page++) {
      data[page * PAGE] = 0;
      if (page % 64 === 0) this.#nudger.nudge();
    }
    return data;
  }
}
