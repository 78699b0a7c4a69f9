// Version 1 of the cache has no index: each file is under its own URL, with its validators as headers. These functions
// find the units among such files. A load that uses one puts it into the index, and leaves its bytes where they are.
import { ModelFile, storedBlob } from "../file.js";
import { beside, withoutDot } from "../network.js";
import { holdOutline } from "../outline.js";
import { keyOf } from "./key.js";
import { versionOf } from "./revalidate.js";
import { type CachedFile, entriesOf, type Store, type Unit } from "./store.js";

/** The key of the field ir_version, with which writers start a model. */
const FIRST_BYTE = 8;

/** The newest of `entries` that is the file at `url`, under any signature. */
export async function looseFile(
  store: Store,
  location: string,
  url: URL,
  entries = store.loose,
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
export async function looseFiles(store: Store, given: ReadonlyMap<string, URL>): Promise<CachedFile[]> {
  const url = given.get("");
  const model = url && (await looseFile(store, "", url));
  if (url && !model) return [];
  // What was stored before the model, under another signature, may be of an earlier version.
  const later = store.loose.slice(model ? store.loose.indexOf(model.entry) + 1 : 0);
  const files = model ? [model] : [];
  for (const location of model ? await locationsIn(await store.blob(model.entry)) : given.keys()) {
    const address = given.get(location) ?? (url && beside(url, location));
    const file = address && (await looseFile(store, location, address, later));
    if (file) files.push(file);
  }
  return files;
}

/** The index's units, and then those of the loose files. */
export async function allUnits(store: Store): Promise<Unit[]> {
  const found: Unit[] = [];
  for (const entry of store.loose.reverse()) {
    const files = await looseFiles(store, new Map([["", new URL(entry)]]));
    found.push({ name: entry, key: keyOf(entry), digest: "", files, used: 0 });
  }
  const external = entriesOf(found.map(({ files }) => ({ files: files.slice(1) })));
  return [...store.units, ...found.filter(({ name }) => !external.has(name))];
}
