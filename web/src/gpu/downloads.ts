import { type Check, passed } from "../errors.js";
import type { Commands, Piece } from "./commands.js";
import type { Nudger, Pace } from "./nudger.js";
import { touched } from "./pages.js";
import { RECEIPT_BYTES } from "./receipts.js";
import { roundUp, Shelf, sizeClass } from "./shelf.js";
import { spares } from "./spares.js";

const SHELF_BYTES = 128 << 20;
/** The page copies one part of a result while the browser's GPU process hands over the next. */
const PART = 4 << 20;
/** A low guess at how fast the browser moves mapped data to the page. */
const BYTES_PER_MS = 1e6;

/** A tensor's pieces, copied to where they can be mapped. Either `read` or `discard` ends it. */
export type Staged = readonly StagedPiece[];

interface StagedPiece extends Piece {
  /** Given where the buffer also holds its submit's receipt, and is being mapped for that. */
  readonly mapping: Promise<unknown> | undefined;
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

  /** Adds the copy to the current batch. No piece is empty. */
  stage(pieces: readonly Piece[]): Staged {
    const staged: StagedPiece[] = [];
    for (const piece of pieces) {
      for (let start = 0; start < piece.size; start += PART) {
        const size = Math.min(PART, piece.size - start);
        const descriptor = {
          size: sizeClass(Math.min(size + RECEIPT_BYTES + 8, PART)),
          usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
        };
        const buffer = this.shelf.take(descriptor.size) ?? this.#commands.createBuffer(descriptor);
        this.#commands.copy(piece.buffer, buffer, 0, roundUp(size, 4), start);
        const mapping = piece.size <= PART ? this.#commands.receipts.share(buffer, size) : undefined;
        staged.push({ buffer, offset: piece.offset + start, size, mapping });
      }
    }
    return staged;
  }

  discard(staged: Staged): void {
    for (const { buffer, mapping } of staged) {
      if (mapping)
        mapping.then(
          () => this.#recycle(buffer),
          () => buffer.destroy(),
        );
      else this.#commands.afterSubmit(() => this.shelf.put(buffer));
    }
  }

  /** The copy has been submitted, and `check` covers it. */
  async read(staged: Staged, check: Check, pace: Pace): Promise<ArrayBuffer> {
    try {
      const total = staged.reduce((sum, { size }) => sum + size, 0);
      const mappings = staged.map(
        ({ buffer, size, mapping }) => mapping ?? buffer.mapAsync(GPUMapMode.READ, 0, roundUp(size, 4)),
      );
      const [, data] = await Promise.all([
        this.#nudger.wait(Promise.all(mappings), pace, total / BYTES_PER_MS),
        this.#gather(staged, mappings, total),
      ]);
      await passed(check);
      for (const { buffer } of staged) this.#recycle(buffer);
      return data.buffer;
    } catch (error) {
      for (const { buffer } of staged) buffer.destroy();
      await passed(check);
      throw await this.#commands.causeOf(error);
    }
  }

  #recycle(buffer: GPUBuffer): void {
    buffer.unmap();
    this.shelf.put(buffer);
  }

  async #gather(staged: Staged, mappings: readonly Promise<unknown>[], total: number) {
    // Even with no spare, this wait lets the browser send the requests for the mappings first.
    const data = new Uint8Array((await spares.take(total)) ?? touched(total, () => this.#nudger.nudge()));
    for (const [index, { buffer, offset, size }] of staged.entries()) {
      await mappings[index];
      data.set(new Uint8Array(buffer.getMappedRange(0, roundUp(size, 4)), 0, size), offset);
    }
    return data;
  }
}
