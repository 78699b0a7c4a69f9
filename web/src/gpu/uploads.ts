import { about, type Check } from "../base/errors.js";
import { pause } from "../base/scheduling.js";
import { Batch, type Commands } from "./commands.js";
import { WaitHistory } from "../base/wait_history.js";
import { roundUp, StagingPool, sizeClass } from "./staging_pool.js";

/** Less is not worth a staging buffer, and goes by writeBuffer. */
const LEAST_STAGED = 64 << 10;
/** Small enough that the browser's GPU process moves one piece while the page fills the next. */
export const PIECE = 2 << 20;
/** Each piece of a weight is a submit of its own, and fewer of those load a large model sooner. */
const WEIGHT_PIECE = 4 << 20;
/** How many staged bytes may be on their way. Weights can wait their turn, and so reuse a few buffers many times. */
const INPUTS_IN_FLIGHT = 64 << 20;
const WEIGHTS_IN_FLIGHT = 16 << 20;

interface Upload {
  readonly data: Uint8Array;
  readonly size: number;
  /** Where in the buffer it goes. */
  readonly offset: number;
  sent: number;
}

interface Place {
  readonly buffer: GPUBuffer;
  readonly offset: number;
  /** A multiple of 4. */
  readonly size: number;
}

interface Piece extends Place {
  readonly data: Uint8Array;
}

/** Sends bytes to GPU buffers, large ones through a ring of staging buffers that are mapped again ahead of need. */
export class Uploads {
  readonly pool = new StagingPool(INPUTS_IN_FLIGHT);
  readonly #commands: Commands;
  readonly #waits = new WaitHistory();
  readonly #waiting = new Map<GPUBuffer, Upload>();
  #inFlight = 0;
  readonly #onReturn: (() => void)[] = [];
  #draining: Check | undefined;

  constructor(commands: Commands) {
    this.#commands = commands;
  }

  /** `data` may change as soon as this returns. */
  write(buffer: GPUBuffer, data: Uint8Array, offset = 0): void {
    this.complete(buffer);
    this.#sendRest(buffer, { data, size: data.length, offset, sent: 0 });
  }

  /** Writes one piece, a multiple of 4 bytes, that `fill` makes where it is sent from. Gives what `fill` does. */
  writeMade<T>(buffer: GPUBuffer, offset: number, size: number, fill: (piece: Uint8Array) => T): T {
    if (offset > 0) this.#commands.poller.poll();
    if (this.#inFlight < INPUTS_IN_FLIGHT) return this.#stage([{ buffer, offset, size }], fill);
    const piece = new Uint8Array(size);
    const result = fill(piece);
    this.#commands.write(buffer, offset, piece);
    return result;
  }

  /** Writes in the background, at the latest when `complete` is called. The batch's check waits for it. */
  writeSoon(buffer: GPUBuffer, data: Uint8Array): void {
    if (data.length < LEAST_STAGED) return this.write(buffer, data);
    this.complete(buffer);
    this.#waiting.set(buffer, { data, size: data.length, offset: 0, sent: 0 });
    this.#commands.include((this.#draining ??= this.#drain()));
  }

  /** Goes on with the buffer's upload while the thread can be spared. Returns the turn to wait for, if some is left. */
  hasten(buffer: GPUBuffer): Promise<void> | undefined {
    const upload = this.#waiting.get(buffer);
    while (upload && upload.sent < upload.size) {
      const turn = this.#inFlight < WEIGHTS_IN_FLIGHT ? pause() : this.room();
      if (turn) return turn;
      this.#sendPiece(buffer, upload, WEIGHT_PIECE);
      // A new staging buffer costs more than filling it, so this one is sent off to come back soon.
      this.#commands.submit();
    }
    this.cancel(buffer);
    return undefined;
  }

  /** Resolves when weights may be sent. */
  async room(): Promise<void> {
    while (this.#inFlight >= WEIGHTS_IN_FLIGHT) {
      await this.#commands.poller.wait(new Promise<void>((resolve) => this.#onReturn.push(resolve)), this.#waits);
    }
  }

  complete(buffer: GPUBuffer): void {
    const upload = this.#waiting.get(buffer);
    if (upload) this.#sendRest(buffer, upload);
    this.cancel(buffer);
  }

  cancel(buffer: GPUBuffer): void {
    this.#waiting.delete(buffer);
  }

  get bytes(): number {
    return this.#inFlight + this.pool.bytes;
  }

  get idle(): boolean {
    return this.#waiting.size === 0;
  }

  #sendRest(buffer: GPUBuffer, upload: Upload): void {
    while (upload.sent < upload.size) {
      // Hands the piece before to the GPU process.
      if (upload.sent > 0) this.#commands.poller.poll();
      this.#sendPiece(buffer, upload, PIECE);
    }
  }

  #sendPiece(buffer: GPUBuffer, upload: Upload, most: number): void {
    const piece = takePiece(buffer, upload, most);
    if (upload.size >= LEAST_STAGED && this.#inFlight < INPUTS_IN_FLIGHT) this.#stagePieces([piece]);
    else this.#commands.write(buffer, piece.offset, padded(piece.data));
  }

  #stagePieces(pieces: readonly Piece[]): void {
    this.#stage(pieces, (mapped) => {
      let at = 0;
      for (const { data, size } of pieces) {
        mapped.fill(0, at + data.length, at + size).set(data, at);
        at += size;
      }
    });
  }

  /** `fill` gets the bytes for all the places, one after the other. */
  #stage<T>(places: readonly Place[], fill: (mapped: Uint8Array) => T): T {
    const length = places.reduce((sum, place) => sum + place.size, 0);
    const size = sizeClass(length);
    const usage = GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC;
    const staging = this.pool.take(size) ?? this.#commands.createBuffer({ size, usage, mappedAtCreation: true });
    const result = fill(new Uint8Array(staging.getMappedRange(0, length)));
    let at = 0;
    for (const place of places) {
      this.#commands.copy(staging, place.buffer, place.offset, place.size, at);
      at += place.size;
    }
    staging.unmap();
    this.#inFlight += size;
    this.#commands.afterSubmit(() => void this.#recycle(staging));
    return result;
  }

  async #recycle(staging: GPUBuffer): Promise<void> {
    try {
      await staging.mapAsync(GPUMapMode.WRITE);
      this.pool.put(staging);
    } catch {
      // The batch that used it reports the cause.
      staging.destroy();
    }
    this.#inFlight -= staging.size;
    for (const wake of this.#onReturn.splice(0)) wake();
  }

  async #drain(): Check {
    const batch = new Batch(true);
    try {
      // The batch that asked for this is still open.
      await Promise.resolve();
      while (!this.idle) {
        if (this.#inFlight < WEIGHTS_IN_FLIGHT) this.#commands.batch(batch, () => this.#sendWaiting());
        else await this.room();
      }
    } catch (error) {
      this.#waiting.clear();
      batch.add(Promise.resolve(about("cannot upload the weights", error)));
    }
    this.#draining = undefined;
    return batch.check;
  }

  /** Fills one staging buffer. Weights share it, or each size of theirs would need a ring of its own. */
  #sendWaiting(): void {
    const pieces: Piece[] = [];
    let room = WEIGHT_PIECE;
    for (const [buffer, upload] of this.#waiting) {
      const piece = takePiece(buffer, upload, room);
      pieces.push(piece);
      room -= piece.size;
      if (upload.sent === upload.size) this.cancel(buffer);
      if (room === 0) break;
    }
    this.#stagePieces(pieces);
  }
}

/** Counts it as sent. `most` is a multiple of 4. */
function takePiece(buffer: GPUBuffer, upload: Upload, most: number): Piece {
  if (upload.data.length !== upload.size) throw new Error("the bytes were transferred during their upload");
  const data = upload.data.subarray(upload.sent, upload.sent + most);
  const offset = upload.offset + upload.sent;
  upload.sent += data.length;
  return { buffer, offset, size: roundUp(data.length, 4), data };
}

function padded(data: Uint8Array): Uint8Array {
  if (data.length % 4 === 0) return data;
  const copy = new Uint8Array(roundUp(data.length, 4));
  copy.set(data);
  return copy;
}
