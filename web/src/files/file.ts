import type { Stored } from "../base/disk.js";
import { about } from "../base/errors.js";

/** Gets a range ahead of the download, with the size of the whole file; or nothing, if the server will not. */
export type RangeFetch = (offset: number, size: number) => Promise<{ bytes: Uint8Array; total: number } | undefined>;

interface Segment {
  readonly start: number;
  readonly end: number;
  data: Uint8Array | Stored;
  /** Where `data` starts in the file. */
  base: number;
}

/** The unit in which ranges are held in memory. */
const PAGE = 16 << 10;
/** How much goes into one Blob. */
const SPILL = 16 << 20;
/** A range that is less far ahead of the download is worth a request only once it has been awaited this long. */
const PREFETCH_DISTANCE = 1 << 20;
const PREFETCH_DELAY_MS = 100;

export function storedBlob(blob: Blob): Stored {
  let shared: WeakRef<Promise<ArrayBuffer>> | undefined;
  const read = async (at: number, size: number) => {
    try {
      return new Uint8Array(await blob.slice(at, at + size).arrayBuffer());
    } catch {
      // Chromium copies a slice, which fails once its room for Blobs is used up. Reading the whole takes none.
      const whole = shared?.deref() ?? blob.arrayBuffer();
      shared = new WeakRef(whole);
      return new Uint8Array(await whole, at, size);
    }
  };
  return { size: blob.size, read };
}

/** A model's file, which may still be arriving, and of which only a part need be in memory. */
export class ModelFile {
  /** Known at the latest when all has arrived. */
  size: number | undefined;
  /** A guess at the size, for progress. */
  announced: number | undefined;
  /** How many bytes have been downloaded or read. */
  loaded = 0;
  fetchRange: RangeFetch | undefined;
  readonly #segments: Segment[] = [];
  readonly #pages = new Map<number, Uint8Array>();
  readonly #prefetched: { offset: number; bytes: Uint8Array }[] = [];
  readonly #waiting = new Set<{ end: number; wake: () => void }>();
  #arrived = 0;
  /** The bytes before this stay in memory. */
  #kept = 0;
  #ended = false;
  #failure: { reason: unknown } | undefined;

  constructor(
    readonly name: string,
    private readonly onLoaded: () => void,
  ) {}

  /** Gives the file all its contents at once. */
  fill(data: Uint8Array | Stored): void {
    this.#append(data);
    if (data instanceof Uint8Array) this.loaded = this.#kept = data.length;
    this.#end();
  }

  /** Takes in a stream. What exceeds `memory.left` goes into Blobs, which a browser can move to disk. */
  async receive(stream: ReadableStream<Uint8Array>, memory: { left: number }, signal: AbortSignal): Promise<void> {
    let spillFrom = 0;
    let spilling: Promise<void> | undefined;
    const write = async (chunk: Uint8Array) => {
      if (!(chunk instanceof Uint8Array)) throw new TypeError("expected a stream of Uint8Arrays");
      const keeps = this.#kept === this.#arrived && memory.left >= chunk.length;
      this.#append(chunk);
      if (keeps)
        [memory.left, this.#kept, spillFrom] = [memory.left - chunk.length, this.#arrived, this.#segments.length];
      this.loaded = this.#arrived;
      this.#wake();
      this.onLoaded();
      if (this.#arrived - (this.#segments[spillFrom]?.start ?? Infinity) < SPILL) return;
      await spilling;
      spilling = spill(this.#segments.slice(spillFrom));
      spillFrom = this.#segments.length;
    };
    await stream.pipeTo(new WritableStream({ write }), { signal });
    await spill(this.#segments.slice(spillFrom));
    await this.#checkPrefetched();
    this.#end();
  }

  /** Ends all waiting for what has not arrived. */
  fail(reason: unknown): void {
    if (!this.#ended) this.#failure ??= { reason };
    this.#wake();
  }

  /** Resolves when the bytes before `end` have arrived, or the file has ended. */
  async arrival(end = Infinity): Promise<void> {
    if (!this.#has(end)) await new Promise<void>((wake) => this.#waiting.add({ end, wake }));
    if (this.#failure) throw this.#failure.reason;
  }

  /** The range without a copy, if it lies in memory in one piece. */
  view(offset: number, size: number): Uint8Array | undefined {
    const piece = offset < this.#kept ? this.#inMemory(offset) : undefined;
    return piece && piece.length >= size ? piece.subarray(0, size) : undefined;
  }

  /** Fills `into` if the range is in memory, and says whether it was. */
  copy(offset: number, into: Uint8Array): boolean {
    for (let done = 0; done < into.length;) {
      const piece = this.#inMemory(offset + done)?.subarray(0, into.length - done);
      if (!piece?.length) return false;
      into.set(piece, done);
      done += piece.length;
    }
    return true;
  }

  /** Waits for a range. It is cut short at the file's end. */
  async read(offset: number, size: number): Promise<Uint8Array> {
    await this.arrival(offset + size);
    const end = Math.min(offset + size, this.#arrived);
    const pieces: Uint8Array[] = [];
    for (let at = offset; at < end; at += pieces.at(-1)?.length ?? 0) pieces.push(await this.#piece(at, end));
    return joined(pieces);
  }

  /** Keeps a range in memory from now on. Returns how much of it lies before the file's end. */
  async hold(offset: number, size: number): Promise<number> {
    let page = Math.floor(offset / PAGE);
    const last = Math.ceil((offset + size) / PAGE);
    while (page < last && (this.#pages.has(page) || (page + 1) * PAGE <= this.#kept)) page++;
    if (page < last && page * PAGE < (this.size ?? Infinity) && this.#kept !== this.size) {
      const bytes = await this.#soonest(page * PAGE, (last - page) * PAGE);
      for (let at = 0; at < bytes.length; at += PAGE) this.#pages.set(page++, bytes.slice(at, at + PAGE));
    }
    return Math.max(0, Math.min(size, (this.size ?? Infinity) - offset));
  }

  async #soonest(offset: number, size: number): Promise<Uint8Array> {
    if (this.fetchRange && !this.#has(offset + size)) {
      const overtaken = this.arrival(offset + size).then(() => undefined);
      const isNear = offset < this.#arrived + PREFETCH_DISTANCE;
      if (isNear) await Promise.race([overtaken, new Promise((resolve) => setTimeout(resolve, PREFETCH_DELAY_MS))]);
      const prefetched = await (this.#has(offset + size)
        ? overtaken
        : Promise.race([this.fetchRange(offset, size), overtaken]));
      if (prefetched && !this.#has(offset + size)) {
        this.size = prefetched.total;
        this.#prefetched.push({ offset, bytes: prefetched.bytes });
        return prefetched.bytes;
      }
    }
    return this.read(offset, size);
  }

  /** Validators are often hidden from other origins, so the bytes themselves show that both were of one file. */
  async #checkPrefetched(): Promise<void> {
    let same = (this.size ?? this.#arrived) === this.#arrived;
    while (same && this.#prefetched[0]) {
      const { offset, bytes } = this.#prefetched[0];
      same = (await this.read(offset, bytes.length)).every((byte, i) => byte === bytes[i]);
      this.#prefetched.shift();
    }
    if (!same) throw new Error("the file changed on the server during its download");
  }

  #append(data: Uint8Array | Stored): void {
    const start = this.#arrived;
    this.#arrived += data instanceof Uint8Array ? data.length : data.size;
    if (this.#arrived > start) this.#segments.push({ start, end: this.#arrived, data, base: start });
  }

  #end(): void {
    this.size = this.#arrived;
    this.#ended = true;
    this.#wake();
  }

  #has(end: number): boolean {
    return end <= this.#arrived || this.#ended || this.#failure !== undefined;
  }

  #wake(): void {
    for (const waiter of this.#waiting) if (this.#has(waiter.end) && this.#waiting.delete(waiter)) waiter.wake();
  }

  #segmentAt(offset: number): Segment {
    for (let [low, high] = [0, this.#segments.length]; ;) {
      const middle = (low + high) >> 1;
      const segment = this.#segments[middle];
      if (!segment || low === high) throw new Error(`internal error in Kiln: ${this.name} has no byte ${offset}`);
      if (offset < segment.start) high = middle;
      else if (offset >= segment.end) low = middle + 1;
      else return segment;
    }
  }

  /** Some bytes from `offset` on. */
  #inMemory(offset: number): Uint8Array | undefined {
    if (offset >= this.#kept) return this.#pages.get(Math.floor(offset / PAGE))?.subarray(offset % PAGE);
    const { data, base } = this.#segmentAt(offset);
    return this.#rest(data as Uint8Array, offset - base);
  }

  #rest(data: Uint8Array, offset: number): Uint8Array {
    if (offset >= data.length) throw new Error("the model's bytes were transferred during its load");
    return data.subarray(offset);
  }

  /** Some bytes from `offset` on, and none from `end`. */
  async #piece(offset: number, end: number): Promise<Uint8Array> {
    const { data, base } = this.#segmentAt(offset);
    if (data instanceof Uint8Array) return this.#rest(data, offset - base).subarray(0, end - offset);
    const bytes = await data.read(offset - base, Math.min(end, base + data.size) - offset).catch((error: unknown) => {
      throw about(`cannot read ${this.name}`, error);
    });
    this.loaded = Math.min(this.loaded + bytes.length, this.#arrived);
    this.onLoaded();
    return bytes;
  }
}

function joined(pieces: readonly Uint8Array[]): Uint8Array {
  if (pieces[0] && pieces.length === 1) return pieces[0];
  const whole = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  pieces.reduce((at, piece) => (whole.set(piece, at), at + piece.length), 0);
  return whole;
}

/** Moves neighbouring segments into one Blob. They stay in memory where the browser has no room for it. */
async function spill(segments: readonly Segment[]): Promise<void> {
  if (!segments[0]) return;
  const base = segments[0].start;
  try {
    const data = storedBlob(new Blob(segments.map((segment) => segment.data as Uint8Array<ArrayBuffer>)));
    // A Blob that found no room fails only when it is read.
    await data.read(data.size - 1, 1);
    for (const segment of segments) Object.assign(segment, { data, base });
  } catch {
    return;
  }
}
