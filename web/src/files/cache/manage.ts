import { addressOf } from "../../base/disk.js";
import { keyOf } from "./key.js";
import { allBundles } from "./unindexed.js";
import { bytesOf, contentsOf, Store } from "./store.js";

/** A model that the cache holds. */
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
  const bundles = await allBundles(await Store.open());
  const contents = bundles.map(contentsOf);
  return bundles
    .filter((bundle, i) => contents.indexOf(contentsOf(bundle)) === i)
    .map((bundle) => ({
      url: bundle.key,
      bytes: bytesOf([bundle]),
      lastUsed: bundle.used ? new Date(bundle.used) : undefined,
    }));
}

/** Deletes a model with the external data that no other needs, and says whether it was cached. */
export async function deleteCachedModel(url: string | URL): Promise<boolean> {
  if (typeof caches === "undefined") return false;
  const key = keyOf(addressOf(url));
  const deleted = await Store.change({}, async (store) => {
    const bundles = await allBundles(store);
    const contents = new Set(bundles.filter((bundle) => bundle.key === key).map(contentsOf));
    const goes = bundles.filter((bundle) => contents.has(contentsOf(bundle)));
    await store.evict(
      goes,
      bundles.filter((bundle) => !goes.includes(bundle)),
    );
    // Where all of its files are shared, only the index can forget a model.
    await store.commit(store.bundles);
    return goes.length > 0;
  });
  return deleted === true;
}
