import type { Peek } from "./file.js";

const CACHE = "kiln-onnx";
const VALIDATORS = ["ETag", "Last-Modified"];

export async function fetchOk(url: URL, init?: RequestInit): Promise<Response> {
  const response = await fetch(url, init);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response;
}

/** Range requests for the file that `response` is the download of, if its server offers them. */
export function peekInto(response: Response, signal: AbortSignal): Peek | undefined {
  if (response.headers.get("Accept-Ranges") !== "bytes") return undefined;
  let refused = false;
  return async (offset, size) => {
    if (refused) return undefined;
    try {
      // Through the HTTP cache, the request would wait for the download.
      const headers = { Range: `bytes=${offset}-${offset + size - 1}` };
      const part = await fetch(response.url, { headers, signal, cache: "no-store" });
      const [, start, total] = (/^bytes (\d+)-\d+\/(\d+)$/.exec(part.headers.get("Content-Range") ?? "") ?? []).map(
        Number,
      );
      if (part.status === 206 && start === offset && total !== undefined) {
        const bytes = new Uint8Array(await part.arrayBuffer());
        if (bytes.length === Math.min(size, total - offset)) return { bytes, total };
      }
      await part.body?.cancel();
    } catch {
      // The download brings the same bytes, or the error.
    }
    refused = true;
    return undefined;
  };
}

/** The cached file, unless its server now has another or none. A server that cannot be reached is not asked. */
export async function fromCache(url: URL, signal: AbortSignal): Promise<Blob | undefined> {
  try {
    const cached = await (await caches.open(CACHE)).match(url);
    if (!cached) return undefined;
    const current = await fetch(url, { method: "HEAD", cache: "no-store", signal }).catch(() => undefined);
    const agrees = (name: string) => cached.headers.get(name) === current?.headers.get(name);
    return !current || (current.ok && VALIDATORS.every(agrees)) ? await cached.blob() : undefined;
  } catch {
    // Storing the download fails in the same way, and says so.
    return undefined;
  }
}

/** `given` are the headers of the download. */
export async function toCache(url: URL, given: Headers, body: ReadableStream<Uint8Array>): Promise<void> {
  const headers = [...given].filter(([name]) => VALIDATORS.some((validator) => validator.toLowerCase() === name));
  if (headers.length === 0) throw new Error(`its server sends no ${VALIDATORS.join(" or ")}`);
  if (typeof caches === "undefined") throw new Error("there is no Cache API here");
  await (await caches.open(CACHE)).put(url, new Response(body, { headers }));
}
