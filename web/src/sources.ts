import type { Core, Imports } from "./core.js";
import { about } from "./errors.js";
import { Table } from "./table.js";

/** A file: its address, or its contents. Contents are not copied, and must stay unchanged while the session lives. */
export type FileSource = string | URL | Blob | ArrayBufferLike | Uint8Array;

export interface ModelFiles {
  readonly model: Uint8Array;
  /** By the location that the model gives. */
  readonly external: ReadonlyMap<string, Uint8Array>;
}

async function download(url: string | URL, signal: AbortSignal | null): Promise<ArrayBuffer> {
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return await response.arrayBuffer();
  } catch (error) {
    signal?.throwIfAborted();
    throw about(`cannot fetch ${String(url)}`, error);
  }
}

async function contentsOf(file: FileSource, signal: AbortSignal | null): Promise<Uint8Array> {
  if (typeof file === "string" || file instanceof URL) return new Uint8Array(await download(file, signal));
  if (file instanceof Blob) return new Uint8Array(await file.arrayBuffer());
  if (ArrayBuffer.isView(file)) return new Uint8Array(file.buffer, file.byteOffset, file.byteLength);
  const kind = Object.prototype.toString.call(file);
  if (!kind.endsWith("ArrayBuffer]")) throw new TypeError(`expected a URL, a Blob or bytes for a file, got ${kind}`);
  return new Uint8Array(file);
}

const withoutDot = (location: string) => location.replace(/^\.\//, "");

export async function gather(
  model: FileSource,
  external: Readonly<Record<string, FileSource>>,
  signal: AbortSignal | null,
): Promise<ModelFiles> {
  const entries = Object.entries(external).map(
    async ([location, file]) => [withoutDot(location), await contentsOf(file, signal)] as const,
  );
  const [bytes, files] = await Promise.all([contentsOf(model, signal), Promise.all(entries)]);
  return { model: bytes, external: new Map(files) };
}

/** The files that the core has open. Their bytes stay outside its memory. */
export class Sources {
  readonly #open = new Table<{ bytes: Uint8Array; files: ModelFiles }>();

  /** The core closes it. */
  open(files: ModelFiles): number {
    return this.#open.add({ bytes: files.model, files });
  }

  range(source: number, offset: number, size: number): Uint8Array {
    const { bytes } = this.#open.get(source);
    if (offset + size > bytes.length)
      throw new Error("the model's bytes were transferred while its session needs them");
    return bytes.subarray(offset, offset + size);
  }

  imports(core: Core): Imports {
    return {
      openExternal: (model, location, size) => this.#openExternal(model, core.text(location, size)),
      sourceSize: (source) => this.#open.get(source).bytes.length,
      readSource: (source, offset, into, size) => core.bytes(into, size).set(this.range(source, offset, size)),
      closeSource: (source) => void this.#open.remove(source),
    };
  }

  #openExternal(model: number, location: string): number {
    const { files } = this.#open.get(model);
    const bytes = files.external.get(withoutDot(location));
    if (bytes) return this.#open.add({ bytes, files });
    const given = [...files.external.keys()].map((name) => `"${name}"`).join(", ") || "nothing";
    throw new Error(`the model keeps weights in "${location}", but the option externalData has ${given}`);
  }
}
