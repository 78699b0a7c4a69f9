// Version 1 of the cache has no index: each file is under its own URL, with its validators as headers. These functions
// find the bundles among such files. A load that uses one puts it into the index, and leaves its bytes where they are.
import { ModelFile, storedBlob } from "../file.js";
import { beside, withoutDot } from "../network.js";
import { holdOutline } from "../outline.js";
import { keyOf } from "./key.js";
import { versionOf } from "./revalidate.js";
import { type CachedFile, entriesOf, type Store, type Bundle } from "./store.js";

/** The key of the field ir_version, with which writers start a model. */
const FIRST_BYTE = 8;

/** The newest of `entries` that is the file at `url`, under any signature. */
export async function unindexedFile(
  store: Store,
  location: string,
  url: URL,
  entries = store.unindexed,
): Promise<CachedFile | undefined> {
  const key = keyOf(url);
  const entry = store.has(url.href) ? url.href : entries.findLast((entry) => keyOf(entry) === key);
  const response = entry && (await store.match(entry));
  return response
    ? { location, key, entry, version: versionOf(response), size: (await response.blob()).size }
    : undefined;
}

async function locationsIn(blob: Blob | undefined): Promise<Set<string>> {
  const [locations, file] = [new Set<string>(), new ModelFile("the cached model", () => undefined)];
  file.fill(storedBlob(blob ?? new Blob()));
  if ((await file.read(0, 1))[0] !== FIRST_BYTE) return locations;
  await holdOutline(file, ({ location }) => location && locations.add(withoutDot(location)));
  return locations;
}

/** Those that are there of a model's files. `given` has the addresses of a load, by location. */
export async function unindexedFiles(store: Store, given: ReadonlyMap<string, URL>): Promise<CachedFile[]> {
  const url = given.get("");
  const model = url && (await unindexedFile(store, "", url));
  if (url && !model) return [];
  // What was stored before the model, under another signature, may be of an earlier version.
  const later = store.unindexed.slice(model ? store.unindexed.indexOf(model.entry) + 1 : 0);
  const files = model ? [model] : [];
  for (const location of model ? await locationsIn(await store.blob(model.entry)) : given.keys()) {
    const address = given.get(location) ?? (url && beside(url, location));
    const file = address && (await unindexedFile(store, location, address, later));
    if (file) files.push(file);
  }
  return files;
}

/** The index's bundles, and then those of the unindexed files. */
export async function allBundles(store: Store): Promise<Bundle[]> {
  const found: Bundle[] = [];
  for (const entry of store.unindexed.reverse()) {
    const files = await unindexedFiles(store, new Map([["", new URL(entry)]]));
    found.push({ name: entry, key: keyOf(entry), digest: "", files, used: 0 });
  }
  const external = entriesOf(found.map(({ files }) => ({ files: files.slice(1) })));
  return [...store.bundles, ...found.filter(({ name }) => !external.has(name))];
}
