// Puts a model that has loaded into the cache, and makes room for it.
import type { ModelFile } from "../file.js";
import { keyOf } from "./key.js";
import { allBundles } from "./unindexed.js";
import { isSameVersion } from "./revalidate.js";
import { bytesOf, type CachedFile, contentsOf, entriesOf, type Store, type Bundle } from "./store.js";

/** A file of a load. It has an entry if it came from the cache. */
export type LoadedFile = Omit<CachedFile, "entry" | "size"> & { readonly entry?: string; readonly file: ModelFile };

const PIECE = 4 << 20;
/** How many addresses are remembered for the same contents. A signature of an unknown form gives a new one each time. */
const ALIASES = 8;

const pathOf = (key: string) => key.split("?")[0];

function streamOf(file: ModelFile, signal: AbortSignal): ReadableStream<Uint8Array> {
  let offset = 0;
  return new ReadableStream({
    async pull(controller) {
      signal.throwIfAborted();
      const piece = await file.read(offset, PIECE);
      offset += piece.length;
      if (piece.length > 0) controller.enqueue(piece);
      else controller.close();
    },
  });
}

async function hasBytesOf(file: ModelFile, blob: Blob, signal: AbortSignal): Promise<boolean> {
  for (let at = 0; at < blob.size; at += PIECE) {
    signal.throwIfAborted();
    const [ours, theirs] = [await file.read(at, PIECE), new Uint8Array(await blob.slice(at, at + PIECE).arrayBuffer())];
    for (let i = 0; i < theirs.length; i++) if (ours[i] !== theirs[i]) return false;
  }
  return true;
}

/** An entry that has the file already: from another tab, or from its path with another query. */
async function findEntry(
  store: Store,
  { key, version, entry, file }: LoadedFile,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (entry && store.has(entry)) return entry;
  const alike = store.bundles
    .flatMap(({ files }) => files)
    .filter(
      (other) => other.size === file.size && isSameVersion(other.version, version) && pathOf(other.key) === pathOf(key),
    );
  for (const candidate of entriesOf([{ files: alike }]).keys()) {
    const blob = await store.blob(candidate);
    if (blob && (await hasBytesOf(file, blob, signal))) return candidate;
  }
  return undefined;
}

/**
 * Evicts the outdated version of `bundle` and then the least recently used models, until `needed` more bytes fit.
 * Evicts nothing, and returns false, if that would not be enough. A file of `refused` bytes has just failed to fit.
 */
async function makeRoom(store: Store, bundle: Bundle, needed: number, refused: number): Promise<boolean> {
  const { quota = 0, usage = 0 } = await navigator.storage.estimate();
  // Browsers may overstate the quota, so that it does not identify the machine.
  const free = quota - usage < refused ? Math.max(quota - usage, 0) : 0;
  const isOutdated = (other: Bundle) => Number(other.name === bundle.name || (!other.used && other.key === bundle.key));
  const bundles = (await allBundles(store)).reverse().sort((a, b) => isOutdated(b) - isOutdated(a));
  const held = bytesOf([bundle, ...bundles]);
  for (let count = 1; count <= bundles.length; count++) {
    const spared = [bundle, ...bundles.slice(count)];
    if (free + held - bytesOf(spared) < needed) continue;
    await store.evict(bundles.slice(0, count), spared);
    return true;
  }
  return false;
}

/** Evicts the files that `bundle` replaces or that have just left the index, unless an unindexed model needs them. */
async function evictReplaced(
  store: Store,
  { files }: Bundle,
  indexedBefore: ReadonlyMap<string, number>,
): Promise<void> {
  const keys = new Set(files.map(({ key }) => key));
  const replaced = new Set(store.unindexed.filter((entry) => indexedBefore.has(entry) || keys.has(keyOf(entry))));
  if (replaced.size === 0) return;
  const bundles = await allBundles(store);
  const stays = (bundle: Bundle) => !replaced.has(bundle.name);
  await store.evict(
    bundles.filter((bundle) => !stays(bundle)),
    bundles.filter(stays),
  );
}

/** If this fails, what was cached of the model stays as it was, unless it was evicted as a whole. */
export async function save(
  store: Store,
  identity: Pick<Bundle, "name" | "key" | "digest">,
  loaded: readonly LoadedFile[],
  signal: AbortSignal,
): Promise<void> {
  const files: CachedFile[] = [];
  const bundle: Bundle = { ...identity, files, used: Date.now() };
  const add = ({ file, ...rest }: LoadedFile, entry: string) => files.push({ ...rest, size: file.size ?? 0, entry });
  const unstored: LoadedFile[] = [];
  for (const each of loaded) {
    const entry = await findEntry(store, each, signal);
    if (entry) add(each, entry);
    else unstored.push(each);
  }
  let hasEvicted = false;
  for (let next; (next = unstored[0]);) {
    try {
      add(next, await store.put(streamOf(next.file, signal)));
      unstored.shift();
    } catch (error) {
      const needed = unstored.reduce((sum, { file }) => sum + (file.size ?? 0), 0);
      const isFull = (error as Error).name === "QuotaExceededError";
      if (!isFull || hasEvicted || !(await makeRoom(store, bundle, needed, next.file.size ?? 0))) throw error;
      hasEvicted = true;
    }
  }
  signal.throwIfAborted();

  const [before, contents] = [store.bundles, contentsOf(bundle)];
  let aliases = 1;
  const stays = (other: Bundle) =>
    other.name !== bundle.name && (contentsOf(other) !== contents || aliases++ < ALIASES);
  await store.commit([bundle, ...before.filter(stays)]);
  await evictReplaced(store, bundle, entriesOf(before));
}
