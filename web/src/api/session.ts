import { dispose } from "../base/browser.js";
import type { Core } from "../bridge/core.js";
import type { Report, ValueInfo } from "../bridge/report.js";
import { type FileOptions, type FileSource, ModelFiles } from "../files/model_files.js";
import { type ImageOptions, imageSettings } from "../media/options.js";
import type { ImageSource } from "../media/source.js";
import type { CoreSession } from "../runtime/core_session.js";
import { urgeCollector } from "../runtime/gc_pressure.js";
import { load, type LoadOptions } from "../runtime/load.js";
import type { RunInputs } from "../runtime/storage.js";
import { describeTrial, profile, type Profile, type Trial, type Verification, verify } from "./checks.js";
import { FrameQueue } from "./frame_queue.js";
import { inputStorage, Tensor } from "./tensor.js";
import { tune, type TuneOptions, type Tuning } from "./tuning.js";

/** The options of {@link Session.load}. */
export interface SessionOptions extends LoadOptions, FileOptions {
  /** Inputs that are to take frames and pixels of any size, and outputs that are to give pixels, by name. */
  readonly images?: Readonly<Record<string, ImageOptions>>;
  /**
   * Has each plan compared with the CPU before any result of it is given: at load on this trial, where that fixes all
   * sizes, and otherwise on the inputs of the run that compiles it.
   */
  readonly verify?: Trial;
}

/** The options of {@link Session.run}. */
export interface RunOptions {
  /** The outputs to give. What only the others need is not computed. By default all. */
  readonly outputs?: readonly string[];
  /** Ends the run wherever it waits: while it compiles, and between its submits. */
  readonly signal?: AbortSignal;
}

/** Tensors by name. With `using`, all are disposed at the end of the block. */
export type Outputs = Record<string, Tensor> & Disposable;

const quoted = (names: readonly string[]) => names.map((name) => `"${name}"`).join(", ") || "none";

/** A loaded model. */
export class Session {
  /** Those that each run needs. */
  readonly inputs: readonly ValueInfo[];
  /** Weights that the model lists among its inputs. A run may give others in their place, with a plan for that choice. */
  readonly overridable: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly #core: CoreSession;
  readonly #queue: FrameQueue | undefined;

  private constructor(core: CoreSession, { images, state }: SessionOptions) {
    ({ inputs: this.inputs, overridable: this.overridable, outputs: this.outputs } = core);
    this.#core = core;
    if (images ?? state) this.#queue = new FrameQueue(core, Object.keys(images ?? {}));
  }

  /** Loads a model. One whose input shapes are all known compiles here, and any other at its first run. */
  static load(model: FileSource, options: SessionOptions = {}): Promise<Session> {
    return Session.loadWith(model, options);
  }

  /** @internal `describeMore` tells the core what else the load needs. */
  static loadWith(model: FileSource, options: SessionOptions, describeMore?: (core: Core) => void): Promise<Session> {
    return ModelFiles.during(model, options, async (files) => {
      const { images, verify: trial } = options;
      const describeImages = imageSettings(images);
      const describe = (inputs: RunInputs) => {
        describeImages(inputs.engine.core);
        describeMore?.(inputs.engine.core);
        if (trial) describeTrial(trial, inputs);
      };
      const signal = eitherSignal(options.signal, trial?.signal);
      return new Session(await load({ files, verifies: Boolean(trial), describe }, { ...options, signal }), options);
    });
  }

  /**
   * Resolves once the work is submitted, and the GPU is no more than a few runs behind. The outputs stay there until
   * read, and may be fed to any session on the same device. On the "cpu" back end it resolves once they are computed.
   * Runs may overlap.
   */
  async run(inputs: Readonly<Record<string, Tensor | ImageSource>>, options: RunOptions = {}): Promise<Outputs> {
    const positions = this.#positionsOf(options.outputs);
    const submit = (tensors: Readonly<Record<string, Tensor>>) => this.#submit(tensors, positions, options.signal);
    urgeCollector();
    return disposable(await (this.#queue ? this.#queue.run(inputs, submit) : submit(inputs as Record<string, Tensor>)));
  }

  /** Makes the state start from zeros again, after the runs that have been started. */
  reset(): void {
    this.#queue?.reset();
  }

  /** Resolves once the work that runs have left for idle time is done, such as compiling a plan for a new size class. */
  idle(): Promise<void> {
    return this.#core.background.finish();
  }

  /** What ran the latest run, or what was compiled at load. `sources` adds the plan and each kernel's WGSL. */
  report({ sources = false }: { readonly sources?: boolean } = {}): Report {
    return this.#core.report(sources);
  }

  /** Compares runs with the CPU, and looks for the cause where they differ. */
  verify(trial: Trial = {}): Promise<Verification> {
    return verify(this.#core, trial);
  }

  /** Times each kernel, transfer and pipeline. */
  profile(trial: Trial = {}): Promise<Profile> {
    return profile(this.#core, trial);
  }

  /** Times other schedules for the heaviest kernels, and keeps those that are clearly faster and give the same results. */
  tune(options: TuneOptions = {}): Promise<Tuning> {
    return tune(this.#core, options);
  }

  /** @internal */
  get core(): CoreSession {
    return this.#core;
  }

  /** Frees the weights and the working memory, once the runs under way have ended. */
  release(): void {
    this.#core.release();
  }

  /** Lets `using` call {@link release}. */
  [dispose](): void {
    this.release();
  }

  async #submit(
    inputs: Readonly<Record<string, Tensor>>,
    positions: readonly number[],
    signal?: AbortSignal,
  ): Promise<Record<string, Tensor>> {
    signal?.throwIfAborted();
    this.#core.throwIfReleased();
    const overrides = this.#checkNames(inputs);
    const storages = this.inputs.map(({ name }) =>
      !inputs[name] && this.#core.stateInputs.includes(name) ? undefined : inputStorage(name, inputs[name]),
    );
    for (const { name } of overrides ? this.overridable : []) {
      storages.push(Object.hasOwn(inputs, name) ? inputStorage(name, inputs[name]) : undefined);
    }
    const outputs = await this.#core.run(storages, positions, signal);
    return Object.fromEntries(Array.from(outputs, ([name, storage]) => [name, new Tensor(storage.dtype, storage)]));
  }

  /** Rising, and none for all. */
  #positionsOf(wanted: readonly string[] | undefined): number[] {
    if (!wanted) return [];
    const names = this.outputs.map(({ name }) => name);
    const unknown = wanted.filter((name) => !names.includes(name));
    if (unknown.length > 0 || wanted.length === 0) {
      throw new RangeError(`outputs: expected some of ${quoted(names)}, got ${quoted(unknown)}`);
    }
    const positions = names.flatMap((name, position) => (wanted.includes(name) ? [position] : []));
    return positions.length < names.length ? positions : [];
  }

  /** Says whether any of them overrides a weight. */
  #checkNames(inputs: object): boolean {
    const given = Object.keys(inputs);
    const expected = this.inputs.map(({ name }) => name);
    const absent = expected.filter((name) => !Object.hasOwn(inputs, name));
    const missing = absent.filter((name) => !this.#core.stateInputs.includes(name));
    if (missing.length === 0 && given.length + absent.length === expected.length) return false;
    const known = new Set([...expected, ...this.overridable.map(({ name }) => name)]);
    const unknown = given.filter((name) => !known.has(name));
    if (missing.length === 0 && unknown.length === 0) return true;
    const fault = unknown.length > 0 ? `unknown input ${quoted(unknown)}` : `missing input ${quoted(missing)}`;
    throw new Error(`${fault}; the model takes ${quoted(expected)}`);
  }
}

/** @internal */
export function eitherSignal(first: AbortSignal | undefined, second: AbortSignal | undefined): AbortSignal | undefined {
  return first && second ? AbortSignal.any([first, second]) : (first ?? second);
}

function disposable(tensors: Record<string, Tensor>): Outputs {
  const value = () => Object.values(tensors).forEach((tensor) => tensor.dispose());
  return Object.defineProperty(tensors, dispose, { value }) as Outputs;
}
