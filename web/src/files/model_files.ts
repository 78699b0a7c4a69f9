import { about, messageOf } from "../errors.js";
import { Gate } from "../turns.js";
import { addressOf, openOnDisk } from "./disk.js";
import { ModelFile, storedBlob } from "./file.js";
import { fetchOk, fromCache, peekInto, toCache } from "./network.js";
import { holdOutline, type Weight } from "./outline.js";

/** A file: its address, or its contents. Contents are not copied, and must stay unchanged while the session lives. */
export type FileSource = string | URL | Blob | ReadableStream<Uint8Array> | ArrayBufferLike | Uint8Array;

export interface FileOptions {
  /** Files of weights that are not beside the model's URL, by the locations that the model gives. */
  readonly externalData?: Readonly<Record<string, FileSource>>;
  /** Keeps downloads in the browser's cache "kiln-onnx", and uses them while the server has the same files. */
  readonly cache?: boolean;
  /** Counts the bytes of all files. `loaded` reaches `total` in the last call, when the session is ready. */
  readonly onProgress?: (progress: { readonly loaded: number; readonly total: number | undefined }) => void;
  /** Abandons the loading. */
  readonly signal?: AbortSignal;
}

/** How much of a model's downloads stays in the page's memory. */
const MEMORY_BYTES = 128 << 20;
const DOWNLOADS_AT_ONCE = 6;
/** The core's reader copies tensors up to this size. */
const COPIED_BYTES = 1024;
/** Constants up to this size may be folded on the CPU. */
const FOLDED_BYTES = 32 << 10;
const CACHE_PIECE = 4 << 20;

const withoutDot = (location: string) => location.replace(/^\.\//, "");
const isAddress = (source: FileSource) => typeof source === "string" || source instanceof URL;

function bytesOf(source: FileSource): Uint8Array | undefined {
  if (isAddress(source) || source instanceof Blob || source instanceof ReadableStream) return undefined;
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  const kind = Object.prototype.toString.call(source);
  if (kind.endsWith("ArrayBuffer]")) return new Uint8Array(source);
  throw new TypeError(`expected a URL, a Blob, a stream or bytes for a file, got ${kind}`);
}

/** Nothing for a location that the core will refuse, or a model whose URL has no folder. */
function beside(model: URL, location: string): URL | undefined {
  const parts = location.split(/[/\\]/);
  if (/[:%\0]/.test(location) || parts[0] === "" || parts.includes("..") || !model.pathname.startsWith("/")) return;
  return new URL(parts.map(encodeURIComponent).join("/"), model);
}

interface Entry {
  readonly file: ModelFile;
  readonly weights: Weight[];
  /** Where the last of its weights ends. */
  needed: number;
}

/** A model's file and its external data, from their first request for as long as its session lives. */
export class ModelFiles {
  readonly #model: Entry;
  readonly #url: URL | undefined;
  readonly #given: ReadonlyMap<string, FileSource>;
  readonly #external = new Map<string, Entry>();
  readonly #stop = new AbortController();
  readonly #downloads = new Gate(DOWNLOADS_AT_ONCE);
  readonly #memory = { left: MEMORY_BYTES };
  readonly #uncached: { file: ModelFile; url: URL; headers: Headers }[] = [];
  readonly #cache: boolean;
  #onProgress: FileOptions["onProgress"];
  /** Resolves when the core can read the model, while its weights may still be arriving. */
  readonly readable: Promise<void>;

  /** Starts the downloads, and stops them if `use` fails. */
  static async during<T>(model: FileSource, options: FileOptions, use: (files: ModelFiles) => Promise<T>): Promise<T> {
    const { signal } = options;
    signal?.throwIfAborted();
    const files = new ModelFiles(model, options);
    const abort = () => files.#fail(signal?.reason);
    signal?.addEventListener("abort", abort);
    try {
      return await use(files);
    } catch (error) {
      files.#fail(error);
      throw files.#stop.signal.reason;
    } finally {
      files.#onProgress = undefined;
      signal?.removeEventListener("abort", abort);
    }
  }

  private constructor(model: FileSource, { externalData = {}, cache = false, onProgress }: FileOptions) {
    this.#given = new Map(Object.entries(externalData).map(([location, file]) => [withoutDot(location), file]));
    const inMemory = [model, ...this.#given.values()].map(bytesOf).every(Boolean);
    this.#cache = cache;
    this.#onProgress = onProgress;
    this.#url = isAddress(model) ? addressOf(model) : undefined;
    this.#model = this.#open("the model", model);
    this.readable = inMemory ? Promise.resolve() : this.#outline();
    this.readable.catch((error: unknown) => this.#fail(error));
  }

  get model(): ModelFile {
    return this.#model.file;
  }

  external(location: string): ModelFile {
    const entry = this.#find(location);
    if (entry) return entry.file;
    const given = [...this.#given.keys()].map((name) => `"${name}"`).join(", ") || "nothing";
    throw new Error(`the model keeps weights in "${location}", but the option externalData has ${given}`);
  }

  /** The core has missed a range. All weights of about its size are held with it, so that it seldom starts again. */
  async supply(file: ModelFile, offset: number, size: number): Promise<void> {
    await this.#holdWeights(Math.max(2 * size, FOLDED_BYTES));
    if ((await file.hold(offset, size)) < size) throw tooShort(file, offset + size);
  }

  /** Resolves when every file has arrived whole. */
  async arrival(): Promise<void> {
    for (const { file, needed } of this.#entries) {
      await file.arrival();
      if ((file.size ?? 0) < needed) throw tooShort(file, needed);
    }
    this.#stop.signal.throwIfAborted();
  }

  /** The session is ready, which shows that the downloads are sound. */
  async succeed(warn: (message: string) => void): Promise<void> {
    for (const { file, url, headers } of this.#uncached.splice(0)) {
      await toCache(url, headers, streamOf(file, this.#stop.signal)).catch((error: unknown) => {
        this.#stop.signal.throwIfAborted();
        warn(`Kiln cannot cache ${url.href}: ${messageOf(error)}`);
      });
    }
    const total = this.#entries.reduce((sum, { file }) => sum + (file.size ?? 0), 0);
    this.#onProgress?.({ loaded: total, total });
  }

  get #entries(): Entry[] {
    return [this.#model, ...this.#external.values()];
  }

  #fail(reason: unknown): void {
    this.#stop.abort(reason);
    for (const { file } of this.#entries) file.fail(this.#stop.signal.reason);
  }

  async #outline(): Promise<void> {
    await holdOutline(this.model, (weight) => {
      const entry = weight.location === undefined ? this.#model : this.#find(weight.location);
      if (!entry) return;
      entry.weights.push(weight);
      if (entry !== this.#model) entry.needed = Math.max(entry.needed, weight.offset + weight.size || 0);
    });
    // Without lengths, only the core can tell whether a file is long enough.
    for (const { file, weights } of this.#external.values()) {
      if (!weights.every(isSound)) await file.arrival();
    }
    await this.#holdWeights(COPIED_BYTES);
  }

  async #holdWeights(largest: number): Promise<void> {
    const hold = async ({ file, weights }: Entry) => {
      for (const weight of weights) {
        if (!isSound(weight) || weight.size > largest) continue;
        await file.hold(weight.offset, weight.size);
      }
    };
    await Promise.all(this.#entries.map(hold));
  }

  #find(location: string): Entry | undefined {
    const key = withoutDot(location);
    let entry = this.#external.get(key);
    if (entry) return entry;
    const given = this.#given.get(key);
    const source = given ?? (this.#url && beside(this.#url, key));
    if (source === undefined) return undefined;
    entry = this.#open(`the external data "${location}"`, source, given === undefined ? this.#url : undefined);
    this.#external.set(key, entry);
    return entry;
  }

  #open(name: string, source: FileSource, foundBeside?: URL): Entry {
    const file = new ModelFile(name, () => this.#report());
    const failing = (subject: string) => (error: unknown) => this.#fail(about(`cannot read ${subject}`, error));
    const bytes = bytesOf(source);
    if (bytes) file.fill(bytes);
    if (source instanceof Blob) file.fill(storedBlob(source));
    if (source instanceof ReadableStream) file.receive(source, this.#memory, this.#stop.signal).catch(failing(name));
    if (isAddress(source)) {
      const url = addressOf(source);
      this.#downloads.pass(() => this.#download(file, url, foundBeside)).catch(failing(`${name} at ${url.href}`));
    }
    return { file, weights: [], needed: 0 };
  }

  async #download(file: ModelFile, url: URL, foundBeside: URL | undefined): Promise<void> {
    const { signal } = this.#stop;
    const stored = await openOnDisk(url, foundBeside);
    if (stored) return file.fill(stored);
    const cached = this.#cache && (await fromCache(url, signal));
    if (cached) return file.fill(storedBlob(cached));
    const response = await fetchOk(url, { signal, cache: this.#cache ? "no-store" : "default" });
    const { headers, body } = response;
    // The server of a single-page application answers so for any file that it lacks.
    if (foundBeside && headers.get("Content-Type")?.startsWith("text/html")) throw new Error("it is an HTML page");
    file.announced = Number(headers.get("Content-Length")) || undefined;
    file.peek = peekInto(response, signal);
    if (this.#cache) this.#uncached.push({ file, url, headers });
    await file.receive(body ?? new Blob().stream(), this.#memory, signal);
  }

  #report(): void {
    if (!this.#onProgress) return;
    let [loaded, total] = [0, 0];
    for (const { file, needed } of this.#entries) {
      // A compressed download grows past its announced length.
      const announced = (file.announced ?? 0) >= file.loaded ? (file.announced ?? 0) : 0;
      loaded += file.loaded;
      total += file.size ?? (Math.max(announced, needed) || NaN);
    }
    try {
      if (!(loaded >= total)) this.#onProgress({ loaded, total: total || undefined });
    } catch (error) {
      this.#fail(error);
    }
  }
}

const isSound = ({ offset, size }: Weight) => Math.min(offset, size) >= 0 && Number.isSafeInteger(offset + size);

export function tooShort({ name, size = 0 }: ModelFile, needed: number): Error {
  return new Error(`${name} is too short: it has ${size} bytes, and its tensors need ${needed}`);
}

function streamOf(file: ModelFile, signal: AbortSignal): ReadableStream<Uint8Array> {
  let offset = 0;
  return new ReadableStream({
    async pull(controller) {
      signal.throwIfAborted();
      const piece = await file.read(offset, CACHE_PIECE);
      offset += piece.length;
      if (piece.length > 0) controller.enqueue(piece);
      else controller.close();
    },
  });
}
