import { passed } from "../base/errors.js";
import type { ModelFile } from "../files/file.js";
import { PieceCopier } from "../files/pieces.js";
import { Batch, type Commands } from "./commands.js";
import type { Uploads } from "./uploads.js";

/** Fills buffers, piece by piece, from files that are still arriving or are not in memory. */
export class FileUploads {
  readonly #copier = new PieceCopier();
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
    const batch = new Batch(true);
    await this.#copier.copy(file, offset, size, {
      isWanted: () => this.#filling.has(buffer),
      room: () => this.uploads.room(),
      take: (piece, at) => this.commands.batch(batch, () => this.uploads.write(buffer, piece, at)),
    });
    await passed(batch.check);
  }
}
