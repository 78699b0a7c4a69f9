// The page's side of worker.js.
import { answerOf } from "../jobs.js";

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
    try {
      return await answerOf(this.#worker, signal, onPart);
    } catch (error) {
      this.release();
      throw error;
    }
  }
}
