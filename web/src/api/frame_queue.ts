import { about } from "../base/errors.js";
import { type ImageSource, isImageSource } from "../media/source.js";
import { copyPixels, uploadPixels } from "../media/upload.js";
import type { CoreSession } from "../runtime/core_session.js";
import { Tensor } from "./tensor.js";

type Tensors = Record<string, Tensor>;

/** Enough to upload one frame while the GPU computes another and a third is read back. */
const MAX_ON_GPU = 3;
const MAX_WAITING = 16;

/** The runs of a session that has images or state: they go in order, and only a few at a time. */
export class FrameQueue {
  readonly #session: CoreSession;
  readonly #images: readonly string[];
  readonly #isOnGpu: boolean;
  readonly #onGpu = new Set<Promise<unknown>>();
  #latest: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  #resetIsDue = false;

  /** `images` has the names of the inputs that take frames. */
  constructor(session: CoreSession, images: readonly string[]) {
    this.#session = session;
    this.#images = images;
    this.#isOnGpu = session.backend === "gpu";
  }

  async run(
    inputs: Readonly<Record<string, Tensor | ImageSource>>,
    submit: (all: Tensors) => Promise<Tensors>,
  ): Promise<Tensors> {
    if (this.#waiting >= MAX_WAITING) {
      throw new Error(`${MAX_WAITING} frames are already waiting for the GPU; await a run before starting more`);
    }
    const mustWait = this.#waiting > 0 || this.#onGpu.size >= MAX_ON_GPU;
    const owned: Tensor[] = [];
    try {
      const given = Object.entries(inputs).map(([name, value]) => {
        const tensor = this.#take(name, value, mustWait);
        if (tensor !== value) owned.push(tensor);
        return [name, tensor] as const;
      });
      const resets = this.#resetIsDue;
      this.#resetIsDue = false;
      const step = () => this.#step(Object.fromEntries(given), resets, submit);
      this.#waiting++;
      const running = (mustWait ? this.#turn().then(step) : step()).finally(() => this.#waiting--);
      this.#latest = running.then(
        () => undefined,
        () => undefined,
      );
      return await running;
    } finally {
      for (const tensor of owned) tensor.dispose();
    }
  }

  /** Takes effect after the runs that have been started. */
  reset(): void {
    this.#resetIsDue = true;
    if (this.#waiting === 0) this.#session.resetState();
  }

  /** An input as it is now. The session refuses whatever is neither a tensor nor an image. */
  #take(name: string, value: Tensor | ImageSource, mustWait: boolean): Tensor {
    try {
      if (value instanceof Tensor) return mustWait ? value.held() : value;
      if (!isImageSource(value) || !this.#images.includes(name)) return value as never;
      return new Tensor("uint8", this.#isOnGpu ? uploadPixels(this.#session.engine, value) : copyPixels(value));
    } catch (error) {
      throw about(`input "${name}"`, error);
    }
  }

  async #turn(): Promise<void> {
    await this.#latest;
    while (this.#onGpu.size >= MAX_ON_GPU) await Promise.race(this.#onGpu);
  }

  async #step(inputs: Tensors, resets: boolean, submit: (all: Tensors) => Promise<Tensors>): Promise<Tensors> {
    if (resets) this.#session.resetState();
    const outputs = await submit(inputs);
    const forget = () => this.#onGpu.delete(done);
    const work = this.#isOnGpu ? this.#session.engine.device.commands.workDone() : Promise.resolve();
    const done: Promise<unknown> = work.then(forget, forget);
    this.#onGpu.add(done);
    return outputs;
  }
}
