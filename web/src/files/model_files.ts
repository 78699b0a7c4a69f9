import { showBallast } from "../base/collector.js";
import { about } from "../base/errors.js";
import { fetchOk } from "../base/fetch.js";
import { backgroundTimeout, Semaphore } from "../base/scheduling.js";
import { CachedLoad } from "./cache/load.js";
import { addressOf, openOnDisk } from "../base/disk.js";
import { ModelFile, storedBlob } from "./file.js";
import { beside, rangeFetchOf, withoutDot } from "./network.js";
import { holdOutline, type Weight } from "./outline.js";

/** A file: its address, or its contents. Contents must stay unchanged until the load has ended. */
export type FileSource = string | URL | Blob | ReadableStream<Uint8Array> | ArrayBufferLike | Uint8Array;

export interface FileOptions {
  /** Files of weights that are not beside the model's URL, by the locations that the model gives. */
  readonly externalData?: Readonly<Record<string, FileSource>>;
  /** Keeps downloads in the browser's cache "kiln-onnx", and uses them while the server has the same files or is unavailable. */
  readonly cache?: boolean;
  /** Counts the bytes of all files. `loaded` reaches `total` in the last call, when the session is ready. */
  readonly onProgress?: (progress: { readonly loaded: number; readonly total: number | undefined }) => void;
  /** Abandons the loading. */
  readonly signal?: AbortSignal;
}

/** How much of a model's downloads stays in the page's memory. */
const MEMORY_BYTES = 128 << 20;
/** A collection that was under way at a load's end leaves its downloads, so another follows. */
const COLLECTIONS_MS = [0, 1000];
const DOWNLOADS_AT_ONCE = 6;
/** The core's reader copies tensors up to this size. */
const COPIED_BYTES = 1024;
/** Constants up to this size may be folded on the CPU. */
const FOLDED_BYTES = 32 << 10;

const isAddress = (source: FileSource) => typeof source === "string" || source instanceof URL;

function bytesOf(source: FileSource): Uint8Array | undefined {
  if (isAddress(source) || source instanceof Blob || source instanceof ReadableStream) return undefined;
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  const kind = Object.prototype.toString.call(source);
  if (kind.endsWith("ArrayBuffer]")) return new Uint8Array(source);
  throw new TypeError(`expected a URL, a Blob, a stream or bytes for a file, got ${kind}`);
}

function cachedLoad(model: FileSource, { externalData = {} }: FileOptions): CachedLoad {
  const addresses = new Map<string, URL>();
  for (const [location, source] of [["", model] as const, ...Object.entries(externalData)]) {
    if (isAddress(source)) addresses.set(withoutDot(location), addressOf(source));
  }
  return new CachedLoad(addresses, model instanceof Blob ? model : bytesOf(model));
}

interface Entry {
  readonly file: ModelFile;
  readonly weights: Weight[];
  /** Where the last of its weights ends. */
  needed: number;
}

/** A model's file and its external data, from their first request to the end of the load. */
export class ModelFiles {
  readonly #model: Entry;
  readonly #url: URL | undefined;
  readonly #given: ReadonlyMap<string, FileSource>;
  readonly #external = new Map<string, Entry>();
  readonly #stop = new AbortController();
  readonly #downloads = new Semaphore(DOWNLOADS_AT_ONCE);
  readonly #memory = { left: MEMORY_BYTES };
  #cache: CachedLoad | undefined;
  #onProgress: FileOptions["onProgress"];
  /** Resolves when the core can read the model, while its weights may still be arriving. */
  readonly readable: Promise<void>;

  /** Starts the downloads, and stops them if `use` fails. */
  static async during<T>(model: FileSource, options: FileOptions, use: (files: ModelFiles) => Promise<T>): Promise<T> {
    const cache = options.cache ? cachedLoad(model, options) : undefined;
    const attempt = () => ModelFiles.#attempt(model, options, cache, use);
    return attempt().catch((error: unknown) => {
      // A stream cannot be read twice.
      const sources = [model, ...Object.values(options.externalData ?? {})];
      if (sources.some((source) => source instanceof ReadableStream) || !cache?.fallBack()) throw error;
      return attempt();
    });
  }

  static async #attempt<T>(
    model: FileSource,
    options: FileOptions,
    cache: CachedLoad | undefined,
    use: (files: ModelFiles) => Promise<T>,
  ): Promise<T> {
    const { signal } = options;
    signal?.throwIfAborted();
    const files = new ModelFiles(model, options, cache);
    const abort = () => files.#fail(signal?.reason);
    signal?.addEventListener("abort", abort);
    try {
      return await use(files);
    } catch (error) {
      files.#fail(error);
      throw files.#stop.signal.reason;
    } finally {
      files.#onProgress = files.#cache = undefined;
      signal?.removeEventListener("abort", abort);
      // Only a collection frees the downloads' Blobs, and an idle page has none.
      if (files.#memory.left < MEMORY_BYTES / 2) for (const ms of COLLECTIONS_MS) backgroundTimeout(showBallast, ms);
    }
  }

  private constructor(
    model: FileSource,
    { externalData = {}, onProgress }: FileOptions,
    cache: CachedLoad | undefined,
  ) {
    this.#given = new Map(Object.entries(externalData).map(([location, file]) => [withoutDot(location), file]));
    const inMemory = [model, ...this.#given.values()].map(bytesOf).every(Boolean);
    this.#cache = cache;
    this.#onProgress = onProgress;
    this.#url = isAddress(model) ? addressOf(model) : undefined;
    this.#model = this.#open("", model);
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
    await this.#cache?.succeed(this.#stop.signal, warn);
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
      const entry = weight.location ? this.#find(weight.location) : this.#model;
      if (!entry) return;
      entry.weights.push(weight);
      if (entry !== this.#model && isSound(weight)) entry.needed = Math.max(entry.needed, weight.offset + weight.size);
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
    entry = this.#open(key, source, given === undefined ? this.#url : undefined);
    this.#external.set(key, entry);
    return entry;
  }

  /** The model's own file has an empty location. */
  #open(location: string, source: FileSource, foundBeside?: URL): Entry {
    const name = location ? `the external data "${location}"` : "the model";
    const file = new ModelFile(name, () => this.#report());
    const failing = (subject: string) => (error: unknown) => this.#fail(about(`cannot read ${subject}`, error));
    const bytes = bytesOf(source);
    if (bytes) file.fill(bytes);
    if (source instanceof Blob) file.fill(storedBlob(source));
    if (source instanceof ReadableStream) file.receive(source, this.#memory, this.#stop.signal).catch(failing(name));
    if (isAddress(source)) {
      const url = addressOf(source);
      this.#downloads
        .pass(() => this.#download(file, location, url, foundBeside))
        .catch(failing(`${name} at ${url.href}`));
    }
    return { file, weights: [], needed: 0 };
  }

  async #download(file: ModelFile, location: string, url: URL, foundBeside: URL | undefined): Promise<void> {
    const { signal } = this.#stop;
    const stored = await openOnDisk(url, foundBeside);
    if (stored) return file.fill(stored);
    const response = await (this.#cache?.open(location, url, file, signal) ?? fetchOk(url, { signal }));
    if (response instanceof Blob) return file.fill(storedBlob(response));
    const { headers, body } = response;
    // The server of a single-page application answers so for any file that it lacks.
    if (foundBeside && headers.get("Content-Type")?.startsWith("text/html")) throw new Error("it is an HTML page");
    file.announced = Number(headers.get("Content-Length")) || undefined;
    file.fetchRange = rangeFetchOf(response, signal);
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
