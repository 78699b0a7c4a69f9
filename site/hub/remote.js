// The page's side of worker.js.

/** A model in a worker. A request that is aborted or fails ends the worker, and with it any download or run. */
export class RemoteModel {
  isReleased = false;
  #worker;

  /** Gives a `load` for `offer`. */
  static loader(script) {
    return async (choice, signal, onFiles) => {
      const model = new RemoteModel(script);
      // A message that came before the worker's modules have run would be lost.
      await model.#answer(signal);
      await model.run(choice, signal, onFiles);
      return model;
    };
  }

  constructor(script) {
    this.#worker = new Worker(script, { type: "module" });
  }

  /** `onPart` gets what the worker sends before its result. */
  run(request, signal, onPart) {
    this.#worker.postMessage(request);
    return this.#answer(signal, onPart);
  }

  release() {
    this.isReleased = true;
    this.#worker.onmessage = null;
    this.#worker.terminate();
  }

  async #answer(signal, onPart) {
    const { promise, resolve, reject } = Promise.withResolvers();
    const abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort);
    this.#worker.onerror = ({ message }) => reject(new Error(message ?? "the page's scripts did not load"));
    this.#worker.onmessage = ({ data }) => {
      if ("part" in data) onPart(data.part);
      else if ("error" in data) reject(new Error(data.error));
      else resolve(data.result);
    };
    try {
      signal.throwIfAborted();
      return await promise;
    } catch (error) {
      this.release();
      throw error;
    } finally {
      signal.removeEventListener("abort", abort);
    }
  }
}
