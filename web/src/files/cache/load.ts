// One load with the option `cache`. Its files are either all as their server has them now, or all of one cached copy.
import { messageOf } from "../../base/errors.js";
import { checked } from "../../base/fetch.js";
import type { ModelFile } from "../file.js";
import type { Download } from "../network.js";
import { keyOf } from "./key.js";
import { unindexedFile, unindexedFiles } from "./unindexed.js";
import { isUnwell, revalidate, versionOf } from "./revalidate.js";
import { type LoadedFile, save } from "./save.js";
import { type CachedFile, Store, type Bundle } from "./store.js";

type Identity = Pick<Bundle, "name" | "key" | "digest">;

/** A download that brings nothing for this long is given up, if there is a copy to use in its place. */
const STALL_MS = 8000;
/** How much of a model that is given as bytes goes into its digest, from each end. */
const DIGESTED_BYTES = 16 << 20;

async function digestOf(model: Blob | Uint8Array | undefined): Promise<string> {
  if (!model) return "";
  const part = (start: number, end?: number) =>
    model instanceof Blob ? model.slice(start, end) : model.subarray(start, end).slice();
  const ends = [part(0, DIGESTED_BYTES), part(-DIGESTED_BYTES)];
  return new Uint8Array(await crypto.subtle.digest("SHA-256", await new Blob(ends).arrayBuffer())).join();
}

export class CachedLoad {
  readonly #given: ReadonlyMap<string, URL>;
  readonly #loaded = new Map<string, LoadedFile>();
  readonly #model: Blob | Uint8Array | undefined;
  #ready: Promise<void>;
  #identity: Identity;
  #store: Store | undefined;
  /** By location. A file is opened only to be used: in a private window, one that is open cannot give up its room. */
  #copy = new Map<string, CachedFile>();
  #source: "undecided" | "server" | "copy" = "undecided";
  /** Why a newer version than the copy did not arrive. */
  #outage: string | undefined;

  /** `given` has the load's addresses by location, where the model's is empty. `model` is one that has no address. */
  constructor(given: ReadonlyMap<string, URL>, model: Blob | Uint8Array | undefined) {
    const keys = [...given].map(([location, url]) => [location, keyOf(url)]).sort();
    this.#given = given;
    this.#model = model;
    this.#identity = { name: JSON.stringify(keys), key: keys[0]?.[1] ?? "", digest: "" };
    // Saving fails in the same way, and says so.
    this.#ready = this.#findCopy().catch(() => undefined);
  }

  /** The file from the cache, or its download. */
  async open(location: string, url: URL, file: ModelFile, loadSignal: AbortSignal): Promise<Blob | Download> {
    const request = new AbortController();
    const signal = AbortSignal.any([loadSignal, request.signal]);
    await this.#ready;
    const [key, ofCopy] = [keyOf(url), this.#copy.get(location)];
    const found = ofCopy ?? (await this.#findElsewhere(location, url).catch(() => undefined));
    const answer = found && this.#source !== "copy" && (await revalidate(url, found.version, signal));
    signal.throwIfAborted();
    if (this.#source === "undecided" && answer === "unavailable" && ofCopy) this.#source = "copy";
    const useCopy = this.#source === "copy";
    const usable = useCopy ? ofCopy : answer === "same" ? found : undefined;
    // From here on, no other file may turn to the copy unless this one is of it.
    if (!useCopy && (!usable || usable !== ofCopy)) this.#source = "server";
    const blob = usable && (await this.#store?.blob(usable.entry));
    signal.throwIfAborted();
    if (blob) {
      request.abort();
      this.#loaded.set(location, { location, key, file, version: usable.version, entry: usable.entry });
      return blob;
    }
    if (this.#source === "copy") throw new Error("its server is unavailable, and it is not in the cache");
    this.#source = "server";
    const watched = <T>(work: Promise<T>) => this.#watch(work, request, loadSignal);
    const response = answer instanceof Response ? answer : await watched(fetch(url, { cache: "no-store", signal }));
    signal.throwIfAborted();
    if (isUnwell(response)) this.#outage ??= `the server answered ${response.status}`;
    const reader = checked(response).body?.getReader();
    this.#loaded.set(location, { location, key, file, version: versionOf(response) });
    const body = new ReadableStream<Uint8Array>({
      async pull(controller) {
        const chunk = reader && (await watched(reader.read())).value;
        if (chunk) controller.enqueue(chunk);
        else controller.close();
      },
    });
    return { url: response.url, headers: response.headers, body };
  }

  /** Whether all files are to come from the copy, as their server is unavailable. */
  get usesCopy(): boolean {
    return this.#source === "copy";
  }

  /** Leaves a file that has been opened out of the copy. */
  omit(location: string): void {
    this.#loaded.delete(location);
  }

  /** After a failed attempt, says whether another should be made, which will get the copy. */
  fallBack(): boolean {
    if (this.#outage === undefined || this.#copy.size === 0) return false;
    this.#source = "copy";
    this.#loaded.clear();
    // Another tab may have replaced the copy meanwhile.
    this.#ready = this.#findCopy().catch(() => undefined);
    return true;
  }

  /** The model has loaded, which shows that its files are sound and belong together. */
  async succeed(signal: AbortSignal, warn: (message: string) => void): Promise<void> {
    const [identity, files] = [this.#identity, [...this.#loaded.values()]];
    if (this.#outage) warn(`Kiln is using its cached copy of ${identity.key}, as the update failed: ${this.#outage}`);
    const unversioned = files.filter(({ version }) => !version.etag && !version.modified);
    for (const { key } of unversioned) warn(`Kiln cannot cache ${key}: its server sends no ETag or Last-Modified`);
    if (files.length === 0 || unversioned.length > 0) return;
    if (this.#source !== "server") return this.#markUsed(files, signal).catch(() => signal.throwIfAborted());
    await Store.change({ signal }, (store) => save(store, identity, files, signal)).catch((error: unknown) => {
      signal.throwIfAborted();
      warn(`Kiln cannot cache ${identity.key}: ${messageOf(error)}`);
    });
  }

  /** Waits for no other tab, and does not bring back what one has replaced or deleted. */
  async #markUsed(files: readonly LoadedFile[], signal: AbortSignal): Promise<void> {
    await Store.change({ ifAvailable: true }, async (store) => {
      if (files.every(({ entry = "" }) => store.has(entry))) await save(store, this.#identity, files, signal);
    });
  }

  /** As `work`, which is a step of `request`. Its failure is an outage, unless the load itself has ended. */
  async #watch<T>(work: Promise<T>, request: AbortController, loadSignal: AbortSignal): Promise<T> {
    const giveUp = () => request.abort(new Error("the download has stalled"));
    const timer = this.#copy.size > 0 ? setTimeout(giveUp, STALL_MS) : undefined;
    try {
      return await work;
    } catch (error) {
      if (!loadSignal.aborted) this.#outage ??= messageOf(error);
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  async #findCopy(): Promise<void> {
    if (this.#given.size === 0) return;
    const store = (this.#store = await Store.open());
    const { name, digest } = (this.#identity = { ...this.#identity, digest: await digestOf(this.#model) });
    const bundle = store.bundles.find((bundle) => bundle.name === name);
    // Weights that were cached for another graph count only once their server confirms them.
    if (bundle && bundle.digest !== digest) return;
    const files = bundle?.files ?? (await unindexedFiles(store, this.#given));
    this.#copy = new Map(files.map((file) => [file.location, file]));
  }

  /** A file that was cached for another model. */
  async #findElsewhere(location: string, url: URL): Promise<CachedFile | undefined> {
    const [store, key] = [this.#store, keyOf(url)];
    if (!store) return undefined;
    const indexed = store.bundles.flatMap(({ files }) => files).find((file) => file.key === key);
    return indexed ?? unindexedFile(store, location, url);
  }
}
