import type { RangeFetch } from "./file.js";

export type Download = Pick<Response, "url" | "headers"> & { readonly body: ReadableStream<Uint8Array> | null };

export const withoutDot = (location: string): string => location.replace(/^\.\//, "");

/** Nothing for a location that the core will refuse, or a model whose URL has no folder. */
export function beside(model: URL, location: string): URL | undefined {
  const parts = location.split(/[/\\]/);
  if (/[:%\0]/.test(location) || parts[0] === "" || parts.includes("..") || !model.pathname.startsWith("/")) return;
  return new URL(parts.map(encodeURIComponent).join("/"), model);
}

/** Range requests for the file that `response` is the download of, if its server offers them. */
export function rangeFetchOf(response: Download, signal: AbortSignal): RangeFetch | undefined {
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
