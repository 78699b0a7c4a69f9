import { about, type Check, passed } from "../errors.js";
import { type Commands, type Piece, roundUp } from "./commands.js";
import type { Nudger, Pace } from "./nudger.js";
import { Shelf, sizeClass } from "./shelf.js";

const SHELF_BYTES = 128 << 20;
const PAGE = 4096;
/** A low guess at how fast the browser moves mapped data to the page. */
const BYTES_PER_MS = 1e6;
/** How long a failed mapping waits to hear that the device is lost. */
const LOSS_NOTICE_MS = 200;

/** A tensor's pieces, copied to where they can be mapped. Either `read` or `discard` ends it. */
export type Staged = readonly Piece[];

/** Reads GPU buffers back through staging buffers that are reused. */
export class Downloads {
  readonly shelf = new Shelf(SHELF_BYTES);
  readonly #commands: Commands;
  readonly #nudger: Nudger;

  constructor(commands: Commands, nudger: Nudger) {
    this.#commands = commands;
    this.#nudger = nudger;
  }

  /** Adds the copy to the current batch. No piece is empty. */
  stage(pieces: readonly Piece[]): Staged {
    return pieces.map(({ buffer, offset, size }) => {
      const capacity = Math.min(sizeClass(size), this.#commands.device.limits.maxBufferSize);
      const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
      const staging = this.shelf.take(capacity) ?? this.#commands.createBuffer({ size: capacity, usage });
      this.#commands.copy(buffer, staging, 0, roundUp(size, 4));
      return { buffer: staging, offset, size };
    });
  }

  discard(staged: Staged): void {
    for (const { buffer } of staged) this.#commands.afterSubmit(() => this.shelf.put(buffer));
  }

  /** The copy has been submitted, and `check` covers it. */
  async read(staged: Staged, check: Check, pace: Pace): Promise<ArrayBuffer> {
    try {
      const total = staged.reduce((sum, { size }) => sum + size, 0);
      const mapped = Promise.all(
        staged.map(({ buffer, size }) => buffer.mapAsync(GPUMapMode.READ, 0, roundUp(size, 4))),
      );
      const [, data] = await Promise.all([
        this.#nudger.wait(mapped, pace, total / BYTES_PER_MS),
        this.#allocate(total),
      ]);
      await passed(check);
      for (const { buffer, offset, size } of staged) {
        data.set(new Uint8Array(buffer.getMappedRange(0, roundUp(size, 4)), 0, size), offset);
        buffer.unmap();
        this.shelf.put(buffer);
      }
      return data.buffer;
    } catch (error) {
      for (const { buffer } of staged) buffer.destroy();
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
