// A model's folder: on the Hugging Face Hub, on any server, or on disk.
import { addressOf, openOnDisk } from "../base/disk.js";
import { about, messageOf } from "../base/errors.js";
import { checked, fetchOk } from "../base/fetch.js";
import { keyOf } from "../files/cache/key.js";
import { ModelFile, storedBlob } from "../files/file.js";
import { CachedLoad, cachedModels } from "../index.js";
import { unexpected } from "./json.js";

export interface FolderOptions {
  /** Where names are looked up, by default https://huggingface.co. */
  readonly hub?: string | URL;
  /** A branch, tag or commit of a name's repository, by default "main". */
  readonly revision?: string;
  /** Where the model's files are, within the repository or folder. */
  readonly subfolder?: string;
}

interface ReadOptions {
  readonly cache: boolean;
  readonly signal: AbortSignal;
  readonly onLoaded: (bytes: number) => void;
  readonly onWarning: (message: string) => void;
}

const HUB = "https://huggingface.co";
const HUB_NAME = /^\w[\w.-]*\/\w[\w.-]*$/;
/** A bucket that may not be listed answers 403 for a file that it lacks. */
const ABSENT = /^the server answered (403|404|410)$/;
/** The server of a single-page application sends its page for any file that it lacks. */
const PAGE = /^\s*<(!doctype|html)/i;

const isAbsence = (error: unknown) => (error as { code?: unknown }).code === "ENOENT" || ABSENT.test(messageOf(error));

function asFolder(address: string | URL): URL {
  const url = addressOf(address);
  if (!url.pathname.endsWith("/")) url.pathname += "/";
  return url;
}

const within = (folder: URL, path: string) => new URL(path.split("/").map(encodeURIComponent).join("/"), folder);

async function exists(url: URL, signal?: AbortSignal): Promise<boolean> {
  try {
    if (await openOnDisk(url)) return true;
    // As the cache asks, since buckets may refuse HEAD.
    const response = await fetch(url, { headers: { Range: "bytes=0-0" }, cache: "no-store", signal });
    const reader = checked(response).body?.getReader();
    const start = new TextDecoder().decode((await reader?.read())?.value?.subarray(0, 1));
    reader?.cancel().catch(() => undefined);
    return !(response.headers.get("Content-Type")?.startsWith("text/html") && /[<\s]/.test(start));
  } catch (error) {
    if (isAbsence(error)) return false;
    throw about(`cannot read ${url.href}`, error);
  }
}

export class Folder {
  /** Whether the texts came from the cache because the server is unavailable. */
  #isOffline = false;

  private constructor(
    readonly url: URL,
    private readonly options: ReadOptions,
  ) {}

  /** "owner/name" is on the Hub, unless Node finds the file `mark` in a folder of that name. */
  static async find(model: unknown, mark: string, place: FolderOptions, options: ReadOptions): Promise<Folder> {
    if (!(model instanceof URL) && (typeof model !== "string" || model === "")) {
      throw unexpected("the model", "a Hugging Face name or a folder", model);
    }
    const { hub = HUB, revision = "main", subfolder } = place;
    const inner = (root: URL) => (subfolder ? asFolder(within(root, subfolder)) : root);
    const plain = inner(asFolder(model));
    const isName = typeof model === "string" && HUB_NAME.test(model);
    if (!isName || (plain.protocol === "file:" && (await exists(within(plain, mark))))) {
      return new Folder(plain, options);
    }
    return new Folder(inner(new URL(`${model}/resolve/${encodeURIComponent(revision)}/`, asFolder(hub))), options);
  }

  at(path: string): URL {
    return within(this.url, path);
  }

  /**
   * Gives `use` those of the files that are there, by name, and fails without the first. The cache keeps them as one
   * unit, once `use` has found them sound.
   */
  async withTexts<T>(names: readonly string[], use: (texts: ReadonlyMap<string, string>) => T): Promise<T> {
    const { signal, onWarning } = this.options;
    // The cache lists a unit under its file with the empty location.
    const files = new Map(names.map((name, i) => [i ? name : "", this.at(name)]));
    const cache = this.options.cache ? new CachedLoad(files, undefined) : undefined;
    const texts = await this.#readAll(files, cache).catch((error: unknown) => {
      if (signal.aborted || !cache?.fallBack()) throw error;
      return this.#readAll(files, cache);
    });
    this.#isOffline = cache?.usesCopy ?? false;
    const result = use(new Map(names.flatMap((name, i) => (texts[i] === undefined ? [] : [[name, texts[i]]]))));
    await cache?.succeed(signal, onWarning);
    return result;
  }

  /** The first of the files that is there. While the server is unavailable, it is the first that is cached. */
  async firstOf(paths: readonly string[]): Promise<string | undefined> {
    const models = this.options.cache ? await cachedModels().catch(() => []) : [];
    const cached = paths.find((path) => models.some(({ url }) => url === keyOf(this.at(path))));
    if (cached && this.#isOffline) return cached;
    try {
      for (const path of paths) if (await exists(this.at(path), this.options.signal)) return path;
      return undefined;
    } catch (error) {
      if (cached && !this.options.signal.aborted) return cached;
      throw error;
    }
  }

  async #readAll(files: ReadonlyMap<string, URL>, cache: CachedLoad | undefined): Promise<(string | undefined)[]> {
    const opened: ModelFile[] = [];
    const report = () => this.options.onLoaded(opened.reduce((sum, { loaded }) => sum + loaded, 0));
    const read = async ([location, url]: readonly [string, URL]) => {
      const file = new ModelFile(url.href, report);
      opened.push(file);
      try {
        const text = await this.#read(location, url, file, cache);
        if (!PAGE.test(text)) return text;
        cache?.omit(location);
        if (!location) throw new Error("it is an HTML page");
      } catch (error) {
        const isLacking = isAbsence(error) || (cache?.usesCopy && file.size === undefined);
        if (!location || !isLacking) throw about(`cannot read ${url.href}`, error);
      }
      return undefined;
    };
    // The file that must be there tells the cache whether the server is available. One that may be absent cannot.
    const [first, others] = [await read([...files][0] as [string, URL]), [...files].slice(1).map(read)];
    // No request may be left to meet a second attempt.
    await Promise.allSettled(others);
    return [first, ...(await Promise.all(others))];
  }

  async #read(location: string, url: URL, file: ModelFile, cache: CachedLoad | undefined): Promise<string> {
    const { signal } = this.options;
    const source =
      (await openOnDisk(url)) ?? (await (cache?.open(location, url, file, signal) ?? fetchOk(url, { signal })));
    if ("body" in source) await file.receive(source.body ?? new Blob().stream(), { left: Infinity }, signal);
    else file.fill(source instanceof Blob ? storedBlob(source) : source);
    return new TextDecoder().decode(await file.read(0, Infinity));
  }
}
