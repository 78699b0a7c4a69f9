// Asks a server whether it still has the file that is cached.

/** What tells a file's versions apart. Other origins often hide all but `modified`. */
export interface Version {
  readonly etag: string | null;
  readonly modified: string | null;
  /** 0 where it is not known. */
  readonly length: number;
}

/** A response has another version of the file, or says that it is gone or forbidden. */
type Answer = "same" | "unavailable" | Response;

const PATIENCE_MS = 4000;

export function versionOf({ status, headers }: Pick<Response, "status" | "headers">): Version {
  const length = status === 206 ? headers.get("Content-Range")?.split("/")[1] : headers.get("Content-Length");
  return { etag: headers.get("ETag"), modified: headers.get("Last-Modified"), length: Number(length) || 0 };
}

export function isSameVersion(a: Version, b: Version): boolean {
  return a.etag === b.etag && a.modified === b.modified && (a.length === b.length || !a.length || !b.length);
}

/** The answer tells of the server's health, and nothing of the file. */
export const isUnwell = ({ status }: Response): boolean => status >= 500 || status === 408 || status === 429;

/** A page in the file's place, as a site that is being maintained sends for any path. */
async function isNotice(response: Response): Promise<boolean> {
  if (!response.ok || !response.headers.get("Content-Type")?.startsWith("text/html")) return false;
  const reader = response.clone().body?.getReader();
  const start = new TextDecoder().decode((await reader?.read())?.value);
  reader?.cancel().catch(() => undefined);
  return /^\s*</.test(start);
}

/**
 * Asks with a GET for one byte, which a signed URL and a GET-only bucket allow. They refuse HEAD, and the preflight
 * that If-None-Match would cause.
 */
export async function revalidate(url: URL, cached: Version, signal: AbortSignal): Promise<Answer> {
  const finished = new AbortController();
  const ask = (headers: HeadersInit) => {
    const either = AbortSignal.any([signal, finished.signal]);
    return fetch(url, { headers, cache: "no-store", signal: either }).catch(() => undefined);
  };
  const agrees = (response: Response | undefined) => response?.ok && isSameVersion(cached, versionOf(response));
  const timer = setTimeout(() => finished.abort(), PATIENCE_MS);
  let response = await ask({ Range: "bytes=0-0" });
  // Ranges may be refused, and a compressed download can have another ETag than they do.
  if (response?.status !== 200 && !agrees(response)) response = await ask({});
  const isUnavailable = !response || isUnwell(response) || (await isNotice(response).catch(() => true));
  clearTimeout(timer);
  if (response && !isUnavailable && !agrees(response)) return response;
  finished.abort();
  return agrees(response) ? "same" : "unavailable";
}
