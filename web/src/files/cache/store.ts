// The cache's layout. Each file is an entry that never changes, and one index says which files make up each model.
// Writing the index is the only step that changes what a load sees, so a model is replaced whole or not at all.
import type { Version } from "./revalidate.js";

const NAME = "kiln-onnx";
const OWN = "https://kiln.invalid/";
const INDEX = `${OWN}index`;

export interface CachedFile {
  /** As the model names it, and empty for the model's own file. */
  readonly location: string;
  readonly key: string;
  readonly version: Version;
  readonly size: number;
  /** Where its bytes are. Models may share an entry. */
  readonly entry: string;
}

/** Files that have loaded together. */
export interface Bundle {
  /** Equal for loads that ask for the same files. */
  readonly name: string;
  /** The key of the first address that the load was given. */
  readonly key: string;
  /** Of a model that was given as bytes, and so is not among the files. */
  readonly digest: string;
  readonly files: readonly CachedFile[];
  readonly used: number;
}

export const entriesOf = (bundles: readonly Pick<Bundle, "files">[]): Map<string, number> =>
  new Map(bundles.flatMap(({ files }) => files.map(({ entry, size }) => [entry, size] as const)));

export const bytesOf = (bundles: readonly Pick<Bundle, "files">[]): number =>
  [...entriesOf(bundles).values()].reduce((sum, size) => sum + size, 0);

/** Equal for bundles that have the same contents. */
export const contentsOf = (bundle: Pick<Bundle, "files">): string => [...entriesOf([bundle]).keys()].sort().join(" ");

function openCache(): Promise<Cache> {
  if (typeof caches === "undefined") throw new Error("there is no Cache API here");
  return caches.open(NAME);
}

/** The cache at one moment. Anyone may read it, and only `change` may write. */
export class Store {
  private constructor(
    private readonly cache: Cache,
    /** The oldest first. */
    private readonly entries: Set<string>,
    /** The most recently used first. */
    public bundles: readonly Bundle[],
  ) {}

  static async open(): Promise<Store> {
    const cache = await openCache();
    const bundles = ((await (await cache.match(INDEX))?.json().catch(() => undefined)) ?? []) as Bundle[];
    const entries = new Set((await cache.keys()).map(({ url }) => url));
    const whole = bundles.filter(({ files }) => files.every(({ entry }) => entries.has(entry)));
    return new Store(cache, entries, whole);
  }

  /** Runs `work` while no other tab or worker writes. With `ifAvailable`, it does nothing in place of waiting. */
  static async change<T>(options: LockOptions, work: (store: Store) => Promise<T>): Promise<T | undefined> {
    // Where there is no cache there may be no locks either, and the cache is what to name.
    await openCache();
    return navigator.locks.request(NAME, options, async (lock) => {
      if (!lock) return undefined;
      const store = await Store.open();
      // A tab may have been closed in the middle of its work.
      await store.#sweep();
      try {
        return await work(store);
      } finally {
        await store.#sweep();
      }
    });
  }

  /** Files that are stored under their own URLs and belong to no bundle, the oldest first. */
  get unindexed(): string[] {
    const indexed = entriesOf(this.bundles);
    return [...this.entries].filter((entry) => !entry.startsWith(OWN) && !indexed.has(entry));
  }

  has(entry: string): boolean {
    return this.entries.has(entry);
  }

  match(entry: string): Promise<Response | undefined> {
    return this.cache.match(entry);
  }

  async blob(entry: string): Promise<Blob | undefined> {
    return (await this.match(entry))?.blob();
  }

  /** Returns the new entry, which lasts if a bundle that is committed has it. */
  async put(body: ReadableStream<Uint8Array>): Promise<string> {
    const entry = OWN + crypto.randomUUID();
    this.entries.add(entry);
    await this.cache.put(entry, new Response(body));
    return entry;
  }

  async commit(bundles: readonly Bundle[]): Promise<void> {
    await this.cache.put(INDEX, new Response(JSON.stringify(bundles)));
    this.entries.add(INDEX);
    this.bundles = bundles;
  }

  /** Deletes those of their entries that `spared` lacks. It needs no room: a bundle that lacks an entry is ignored. */
  async evict(bundles: readonly Bundle[], spared: readonly Bundle[]): Promise<void> {
    this.bundles = this.bundles.filter((bundle) => !bundles.includes(bundle));
    const kept = entriesOf(spared);
    for (const entry of entriesOf(bundles).keys()) if (!kept.has(entry)) await this.#delete(entry);
  }

  async #delete(entry: string): Promise<void> {
    await this.cache.delete(entry);
    this.entries.delete(entry);
  }

  async #sweep(): Promise<void> {
    const kept = entriesOf(this.bundles);
    if (kept.size > 0) kept.set(INDEX, 0);
    for (const entry of this.entries) if (entry.startsWith(OWN) && !kept.has(entry)) await this.#delete(entry);
  }
}
