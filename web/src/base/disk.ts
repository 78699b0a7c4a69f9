// Files by path, in Node. Its modules are not imported, so that no bundler for the browser looks for them.

/** Bytes outside the page's memory. */
export interface Stored {
  readonly size: number;
  read(offset: number, size: number): Promise<Uint8Array>;
}

interface Handle {
  read(into: Uint8Array, start: number, size: number, offset: number): Promise<{ bytesRead: number }>;
  stat(): Promise<{ mtimeMs: number }>;
  close(): Promise<void>;
}

interface Modules {
  "fs/promises": {
    open(path: string): Promise<Handle>;
    realpath(path: URL | string): Promise<string>;
    stat(path: string): Promise<{ size: number; mtimeMs: number; isFile(): boolean }>;
  };
  path: { sep: string; join(...parts: string[]): string; dirname(path: string): string };
  url: { pathToFileURL(path: string): URL };
}

const { process: node } = globalThis as {
  process?: { getBuiltinModule?<Name extends keyof Modules>(name: Name): Modules[Name] };
};

/** Text is a URL, relative to the page or worker if there is one, or else a path. */
export function addressOf(name: string | URL): URL {
  const { document, location } = globalThis as Partial<typeof globalThis>;
  const base = document?.baseURI ?? location?.href;
  // One letter before a colon is a drive.
  const isPath = !base && typeof name === "string" && !/^[a-z][a-z\d+.-]+:/i.test(name);
  return (isPath ? node?.getBuiltinModule?.("url").pathToFileURL(name) : undefined) ?? new URL(name, base);
}

/** Whether a model may read the file whose real path is `path`. src/api/native/files.cpp has the same rule. */
async function belongsTo(
  model: URL,
  path: string,
  fs: Modules["fs/promises"],
  paths: Modules["path"],
): Promise<boolean> {
  const isWithin = (...folder: string[]) => path.startsWith(paths.join(...folder, paths.sep));
  const folder = await fs.realpath(new URL(".", model));
  if (isWithin(folder) || paths.dirname(path) === paths.dirname(await fs.realpath(model))) return true;
  // Hugging Face's snapshots link to the blobs of their repository, and those may link to the blobs of the whole cache.
  const parts = folder.split(paths.sep);
  return parts.some((part, i) => {
    const repository = parts.slice(0, i).join(paths.sep);
    return part === "snapshots" && (isWithin(repository, "blobs") || isWithin(repository, "..", "blobs"));
  });
}

/** Nothing, unless this is Node and the URL names a file. With `beside`, it must belong to that model. */
export async function openOnDisk(url: URL, beside?: URL): Promise<Stored | undefined> {
  if (url.protocol !== "file:" || !node?.getBuiltinModule) return undefined;
  const [fs, paths] = [node.getBuiltinModule("fs/promises"), node.getBuiltinModule("path")];
  const path = await fs.realpath(url);
  if (beside && !(await belongsTo(beside, path, fs, paths))) throw new Error("it leads out of the model's folder");
  const status = await fs.stat(path);
  if (!status.isFile()) throw new Error("it is not a regular file");
  const read = async (offset: number, size: number) => {
    const [bytes, file] = [new Uint8Array(size), await fs.open(path)];
    try {
      const { bytesRead } = await file.read(bytes, 0, size, offset);
      if (bytesRead === size && (await file.stat()).mtimeMs === status.mtimeMs) return bytes;
      throw new Error("it has changed since it was opened");
    } finally {
      await file.close();
    }
  };
  return { size: status.size, read };
}
