// Work that a visitor waits for: it has a status, and can be stopped.
import { attempt } from "./shell.js";

/** As `promise`, but it rejects as soon as `signal` is aborted. */
export function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/**
 * Gives a function that starts a job in place of the one before, and shows the button `stop` meanwhile. A job gets a
 * signal and a function that writes to `status`, and may resolve to its last status. The button stays after it if
 * `hasMoreToStop` says so.
 */
export function jobsWith(stop, status, hasMoreToStop = () => false) {
  let latest;
  stop.addEventListener("click", () => latest.abort());
  return (job) =>
    attempt(async () => {
      latest?.abort();
      const { signal } = (latest = new AbortController());
      const isLatest = () => latest.signal === signal;
      const say = (text) => isLatest() && (status.textContent = text);
      stop.hidden = false;
      try {
        say((await job(signal, say)) ?? "Done.");
      } catch (error) {
        say(signal.aborted ? "Stopped." : "Failed.");
        if (!signal.aborted) throw error;
      } finally {
        if (isLatest()) stop.hidden = !hasMoreToStop();
      }
    });
}

/** Resolves to the next `result` that a worker posts, or rejects with its `error`. `onPart` gets each `part` before. */
export function answerOf(worker, signal, onPart) {
  const answer = new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => {
      if ("part" in data) onPart(data.part);
      else if ("error" in data) reject(new Error(data.error));
      else resolve(data.result);
    };
    worker.onerror = (event) => {
      event.preventDefault();
      reject(new Error(event.message ?? "the page's scripts did not load"));
    };
  });
  return unlessAborted(answer, signal);
}

/** The answer of a new worker, which ends with it. */
export async function inWorker(script, request, signal, onPart) {
  const worker = new Worker(script, { type: "module" });
  worker.postMessage(request);
  return answerOf(worker, signal, onPart).finally(() => worker.terminate());
}
