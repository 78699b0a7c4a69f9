import { type Check, passed } from "../base/errors.js";
import type { Commands, Piece } from "./commands.js";
import type { WaitHistory } from "../base/wait_history.js";
import { prefaulted } from "./prefault.js";
import { RECEIPT_BYTES } from "./receipts.js";
import { roundUp, StagingPool, sizeClass } from "./staging_pool.js";
import { arrayPool } from "./array_pool.js";

const POOL_BYTES = 128 << 20;
/** The page copies one part of a result while the browser's GPU process hands over the next. */
const PART = 4 << 20;
/** A low guess at how fast the browser moves mapped data to the page. */
const BYTES_PER_MS = 1e6;

/** A tensor's pieces, copied to where they can be mapped. Either `read` or `discard` ends it. */
export type Staged = readonly StagedPiece[];

interface StagedPiece extends Piece {
  /** Given where the buffer also holds its submit's receipt, and is being mapped for that. */
  readonly mapping: Promise<ArrayBuffer> | undefined;
}

/** Reads GPU buffers back through staging buffers that are reused. */
export class Downloads {
  readonly pool = new StagingPool(POOL_BYTES);
  readonly #commands: Commands;

  constructor(commands: Commands) {
    this.#commands = commands;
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
        const buffer = this.pool.take(descriptor.size) ?? this.#commands.createBuffer(descriptor);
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
      else this.#commands.afterSubmit(() => this.pool.put(buffer));
    }
  }

  /** The copy has been submitted, and `check` covers it. */
  async read(staged: Staged, check: Check, waits: WaitHistory): Promise<ArrayBuffer> {
    try {
      const total = staged.reduce((sum, { size }) => sum + size, 0);
      const mappings = staged.map(
        ({ buffer, size, mapping }) => mapping ?? buffer.mapAsync(GPUMapMode.READ, 0, roundUp(size, 4)),
      );
      const [, data] = await Promise.all([
        this.#commands.poller.wait(Promise.all(mappings), waits, total / BYTES_PER_MS),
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
    this.pool.put(buffer);
  }

  async #gather(staged: Staged, mappings: readonly Promise<ArrayBuffer | undefined>[], total: number) {
    // Even with no spare, this wait lets the browser send the requests for the mappings first.
    const data = new Uint8Array((await arrayPool.take(total)) ?? prefaulted(total, () => this.#commands.poller.poll()));
    for (const [index, { buffer, offset, size }] of staged.entries()) {
      const mapped = (await mappings[index]) ?? buffer.getMappedRange(0, roundUp(size, 4));
      data.set(new Uint8Array(mapped, 0, size), offset);
    }
    return data;
  }
}
