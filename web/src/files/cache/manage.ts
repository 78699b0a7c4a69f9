import { addressOf } from "../disk.js";
import { keyOf } from "./key.js";
import { allUnits } from "./loose.js";
import { bytesOf, contentsOf, Store } from "./store.js";

export interface CachedModel {
  /** Without its signature. For a model that was given as bytes, the URL of its external data. */
  readonly url: string;
  /** Of the model and its external data. */
  readonly bytes: number;
  /** Unknown until a load has recorded it. */
  readonly lastUsed: Date | undefined;
}

/** What the option `cache` has stored, the most recently used first. */
export async function cachedModels(): Promise<CachedModel[]> {
  if (typeof caches === "undefined") return [];
  const units = await allUnits(await Store.open());
  const contents = units.map(contentsOf);
  return units
    .filter((unit, i) => contents.indexOf(contentsOf(unit)) === i)
    .map((unit) => ({ url: unit.key, bytes: bytesOf([unit]), lastUsed: unit.used ? new Date(unit.used) : undefined }));
}

/** Deletes a model with the external data that no other needs, and says whether it was cached. */
export async function deleteCachedModel(url: string | URL): Promise<boolean> {
  if (typeof caches === "undefined") return false;
  const key = keyOf(addressOf(url));
  const deleted = await Store.change({}, async (store) => {
    const units = await allUnits(store);
    const contents = new Set(units.filter((unit) => unit.key === key).map(contentsOf));
    const goes = units.filter((unit) => contents.has(contentsOf(unit)));
    await store.evict(
      goes,
      units.filter((unit) => !goes.includes(unit)),
    );
    // Where all of its files are shared, only the index can forget a model.
    await store.commit(store.units);
    return goes.length > 0;
  });
  return deleted === true;
}
