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

/** Resolves to the `result` that a new worker posts, or rejects with its `error`. `onNews` gets any other message. */
export async function inWorker(script, request, signal, onNews) {
  const worker = new Worker(script, { type: "module" });
  const answer = new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => {
      if ("error" in data) reject(new Error(data.error));
      else if ("result" in data) resolve(data.result);
      else onNews(data);
    };
    worker.onerror = (event) => {
      event.preventDefault();
      reject(new Error(event.message ?? `${script} did not start`));
    };
    worker.postMessage(request);
  });
  return unlessAborted(answer, signal).finally(() => worker.terminate());
}
