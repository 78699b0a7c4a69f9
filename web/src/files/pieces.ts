import { Semaphore, pause } from "../base/scheduling.js";
import type { ModelFile } from "./file.js";
import { tooShort } from "./model_files.js";

const PIECE = 4 << 20;
const PIECES_AT_ONCE = 4;

export interface Destination {
  isWanted(): boolean;
  /** Resolves when it can take more. */
  room?(): Promise<void>;
  take(piece: Uint8Array, offset: number): void;
}

/** Copies ranges of files as they arrive, with few pieces in memory and a turn for the page between them. */
export class PieceCopier {
  readonly #semaphore = new Semaphore(PIECES_AT_ONCE);

  async copy(file: ModelFile, offset: number, size: number, destination: Destination): Promise<void> {
    for (let sent = 0; sent < size; sent += PIECE) {
      const length = Math.min(PIECE, size - sent);
      // Outside the semaphore, so that a slow download holds up no other model.
      await file.arrival(offset + sent + length);
      if (!destination.isWanted()) return;
      await this.#semaphore.pass(async () => {
        // Reading joins the download's chunks, which takes as long as handing them on.
        await pause();
        const piece = await file.read(offset + sent, length);
        if (piece.length < length) throw tooShort(file, offset + size);
        await destination.room?.();
        await pause();
        if (destination.isWanted()) destination.take(piece, sent);
      });
    }
  }
}
