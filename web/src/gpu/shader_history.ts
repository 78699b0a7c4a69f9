// Which shaders a page used on its latest visit. They only say what to compile early, so no result rests on them.
const CACHE = "kiln-shaders";
const MOST_PAGES = 4;
const MOST_BYTES = 4 << 20;
/** Of a record, which is a place, a space and a shader. */
const END = "\0";
/** Requests come in bursts, which are written together. */
const SAVE_DELAY_MS = 150;

/** Of the page, or of a worker's script. */
const entry = () => `https://kiln.invalid/shaders${location.pathname}`;

let isForgotten = false;
let latestAccess: Promise<unknown> = Promise.resolve();

/** The cache may be missing, full or refused, as in some private windows. That only costs time. */
function inTurn<T>(access: () => Promise<T>): Promise<T | undefined> {
  const result = latestAccess.then(access).catch(() => undefined);
  latestAccess = result;
  return result;
}

/** Deletes the shaders that Kiln has stored for this origin's next visits, and stores none during this one. */
export async function forgetShaders(): Promise<void> {
  isForgotten = true;
  await inTurn(() => caches.delete(CACHE));
}

/** In the order in which the browser got them. Only those that this visit notes are kept for the next. */
export async function takeHistory(): Promise<string[]> {
  const text = await inTurn(async () => {
    const stored = await (await caches.match(entry(), { cacheName: CACHE }))?.blob();
    if (stored) await (await caches.open(CACHE)).delete(entry());
    return stored?.slice(0, MOST_BYTES).text();
  });
  // What follows the last end is nothing, or is cut short.
  const records = (text ?? "").split(END).slice(0, -1);
  return records.sort((a, b) => parseInt(a) - parseInt(b)).map((record) => record.slice(record.indexOf(" ") + 1));
}

export class ShaderHistory {
  readonly #noted = new Set<string>();
  /** Each record is encoded once: writing them all anew for each burst would take the thread from the loads. */
  #saved = new Blob();
  readonly #unsaved: string[] = [];
  #bytes = 0;

  has(shader: string): boolean {
    return this.#noted.has(shader);
  }

  /** `place` is how many the browser was asked to compile before it. */
  note(shader: string, place: number): void {
    if (isForgotten || this.has(shader) || this.#bytes + shader.length > MOST_BYTES) return;
    this.#noted.add(shader);
    this.#unsaved.push(`${place} ${shader}${END}`);
    this.#bytes += shader.length;
    if (this.#unsaved.length === 1) setTimeout(() => void inTurn(() => this.#save()), SAVE_DELAY_MS);
  }

  async #save(): Promise<void> {
    if (isForgotten) return;
    this.#saved = new Blob([this.#saved, ...this.#unsaved.splice(0)]);
    const cache = await caches.open(CACHE);
    await cache.put(entry(), new Response(this.#saved));
    for (const oldest of (await cache.keys()).slice(0, -MOST_PAGES)) await cache.delete(oldest);
  }
}
