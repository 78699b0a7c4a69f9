import { byteSize, LAYOUTS } from "../base/dtype.js";
import { about } from "../base/errors.js";
import { type ImageSource, isImageSource } from "../media/source.js";
import type { ValueInfo } from "../bridge/report.js";
import { CoreStorage } from "../runtime/core_storage.js";
import { Tensor } from "./tensor.js";

type Tensors = Record<string, Tensor>;

/** Enough to upload one frame while the GPU computes another and a third is read back. */
const MAX_ON_GPU = 3;
const MAX_WAITING = 16;

export interface FrameQueueSetup {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  /** The names of the inputs and outputs that are pixels. */
  readonly images: readonly string[];
  /** Inputs by the outputs that feed them. */
  readonly state: Readonly<Record<string, string>>;
  capture(source: ImageSource): Tensor;
  /** Resolves when the work submitted so far is done. */
  idle(): Promise<unknown>;
}

function named(values: readonly ValueInfo[], name: string, role: string): ValueInfo {
  const value = values.find((one) => one.name === name);
  if (value) return value;
  throw new Error(`state: the model has no ${role} "${name}"; it has "${values.map((one) => one.name).join('", "')}"`);
}

function zeros({ name, dtype, shape }: ValueInfo): Tensor {
  if (!dtype || !shape) throw new Error(`state "${name}": the model declares no shape, so give its first value`);
  const sizes = shape.map(({ size }) => size ?? 1);
  return new Tensor(dtype, new LAYOUTS[dtype].array(new ArrayBuffer(byteSize(dtype, sizes))), sizes);
}

/** The runs of a session that has images or state: they go in order, and only a few at a time. */
export class FrameQueue {
  readonly #setup: FrameQueueSetup;
  readonly #links: readonly { output: string; input: ValueInfo }[];
  /** The latest last. Those before it are kept until it is known to be good, so that a failed run leaves no trace. */
  readonly #states: Map<string, Tensor>[] = [];
  readonly #onGpu = new Set<Promise<unknown>>();
  #latest: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  #resetIsDue = false;

  constructor(setup: FrameQueueSetup) {
    this.#setup = setup;
    this.#links = Object.entries(setup.state).map(([from, to], position) => {
      const [output, input] = [named(setup.outputs, from, "output"), named(setup.inputs, to, "input")];
      if (Object.values(setup.state).indexOf(to) < position) throw new Error(`state: two outputs feed "${to}"`);
      if (output.dtype && output.dtype !== input.dtype) {
        throw new TypeError(`state: "${from}" is ${output.dtype}, but "${to}" is ${String(input.dtype)}`);
      }
      return { output: from, input };
    });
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

  isState(output: string): boolean {
    return Object.hasOwn(this.#setup.state, output);
  }

  /** Takes effect after the runs that have been started. */
  reset(): void {
    this.#resetIsDue = true;
    if (this.#waiting === 0) this.#forget();
  }

  /** An input as it is now. The session refuses whatever is neither a tensor nor an image. */
  #take(name: string, value: Tensor | ImageSource, mustWait: boolean): Tensor {
    try {
      if (value instanceof Tensor) return mustWait ? value.held() : value;
      return isImageSource(value) && this.#setup.images.includes(name) ? this.#setup.capture(value) : (value as never);
    } catch (error) {
      throw about(`input "${name}"`, error);
    }
  }

  async #turn(): Promise<void> {
    await this.#latest;
    while (this.#onGpu.size >= MAX_ON_GPU) await Promise.race(this.#onGpu);
  }

  async #step(inputs: Tensors, resets: boolean, submit: (all: Tensors) => Promise<Tensors>): Promise<Tensors> {
    if (resets) this.#forget();
    for (const { input } of this.#links) inputs[input.name] ??= this.#states.at(-1)?.get(input.name) ?? zeros(input);
    const outputs = await submit(inputs);
    const forget = () => this.#onGpu.delete(done);
    const done: Promise<unknown> = this.#setup.idle().then(forget, forget);
    this.#onGpu.add(done);
    this.#keep(new Map(this.#links.map(({ output, input }) => [input.name, outputs[output] as Tensor])));
    return Object.fromEntries(Object.entries(outputs).filter(([name]) => !this.isState(name)));
  }

  #keep(state: Map<string, Tensor>): void {
    const [first] = state.values();
    if (!(first?.storage instanceof CoreStorage)) return;
    this.#states.push(state);
    void first.storage.check.then((failure) => {
      const position = this.#states.indexOf(state);
      if (position >= 0) this.#forget(failure ? position : 0, failure ? 1 : position);
    });
  }

  #forget(from = 0, count = Infinity): void {
    for (const state of this.#states.splice(from, count)) for (const tensor of state.values()) tensor.dispose();
  }
}
