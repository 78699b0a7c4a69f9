import { passed } from "../errors.js";
import type { ModelFile } from "../files/file.js";
import { tooShort } from "../files/model_files.js";
import { Gate, pause } from "../turns.js";
import { Batch, type Commands } from "./commands.js";
import type { Uploads } from "./uploads.js";

const PIECE = 4 << 20;
const PIECES_AT_ONCE = 4;

/** Fills buffers, piece by piece, from files that are still arriving or are not in memory. */
export class Streams {
  readonly #gate = new Gate(PIECES_AT_ONCE);
  /** One that has failed stays, for every plan that shares its buffer. */
  readonly #filling = new Map<GPUBuffer, Promise<void>>();

  constructor(
    private readonly commands: Commands,
    private readonly uploads: Uploads,
  ) {}

  write(buffer: GPUBuffer, file: ModelFile, offset: number, size: number): void {
    const filling = this.#fill(buffer, file, offset, size);
    this.#filling.set(buffer, filling);
    filling.then(
      () => this.cancel(buffer),
      () => undefined,
    );
  }

  /** Resolves when the buffer's last piece is submitted. */
  filling(buffer: GPUBuffer): Promise<void> | undefined {
    return this.#filling.get(buffer);
  }

  cancel(buffer: GPUBuffer): void {
    this.#filling.delete(buffer);
  }

  async #fill(buffer: GPUBuffer, file: ModelFile, offset: number, size: number): Promise<void> {
    const batch = new Batch();
    for (let sent = 0; sent < size; sent += PIECE) {
      const length = Math.min(PIECE, size - sent);
      // Outside the gate, so that a slow download holds up no other model.
      await file.arrival(offset + sent + length);
      if (!this.#filling.has(buffer)) return;
      await this.#gate.pass(async () => {
        const piece = await file.read(offset + sent, length);
        if (piece.length < length) throw tooShort(file, offset + size);
        await this.uploads.room();
        await pause();
        if (this.#filling.has(buffer)) this.commands.batch(batch, () => this.uploads.write(buffer, piece, sent));
      });
    }
    await passed(batch.check);
  }
}
