import { InferenceSession as Ort, type OnnxValue, type Tensor as OrtTensor } from "onnxruntime-common";

import { about } from "../base/errors.js";
import {
  type FileSource,
  type Report,
  Session,
  type Tensor,
  type TuneOptions,
  type Tuning,
  type ValueInfo,
} from "../index.js";
import { asksForRegistered } from "./backends.js";
import { LoraAdapter } from "./lora.js";
import { type Options, staysOnGpu, translate } from "./options.js";
import { fill, fromOrt, isElsewhere, toOrtOnCpu, toOrtOnGpu } from "./tensors.js";

/** The outputs that a run returns, each with the tensor to fill, if the program gave one. */
type Wanted = ReadonlyMap<string, OnnxValue | null>;

function metadataOf({ name, dtype, shape, keys }: ValueInfo): Ort.ValueMetadata {
  if (!dtype || keys) return { name, isTensor: false };
  return {
    name,
    isTensor: true,
    type: dtype as OrtTensor.Type,
    shape: (shape ?? []).map((axis) => axis.size ?? axis.name),
  };
}

/** A loaded model, with the calls that it has in onnxruntime-web. */
export class InferenceSession implements Ort {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Ort.ValueMetadata[];
  #outputMetadata: readonly Ort.ValueMetadata[] | undefined;
  readonly #session: Session;
  readonly #onGpu: ReadonlySet<string>;
  readonly #everything: Wanted;

  private constructor(session: Session, options: Ort.SessionOptions) {
    this.#session = session;
    this.inputNames = session.inputs.map(({ name }) => name);
    this.outputNames = session.outputs.map(({ name }) => name);
    this.inputMetadata = session.inputs.map(metadataOf);

    this.#onGpu = new Set(this.outputNames.filter((name) => staysOnGpu(options, name)));
    this.#everything = new Map(this.outputNames.map((name) => [name, null]));
  }

  /** Few programs ask, and inferring the shapes takes time. */
  get outputMetadata(): readonly Ort.ValueMetadata[] {
    return (this.#outputMetadata ??= this.#session.core.inferOutputs().map(metadataOf));
  }

  /** Keeps Vue and its like from wrapping a session in a Proxy, through which private members are out of reach. */
  get [Symbol.toStringTag](): string {
    return "InferenceSession";
  }

  static create(model: string | ArrayBufferLike | Uint8Array, options?: Options): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: Options,
  ): Promise<InferenceSession>;
  static async create(model: FileSource, ...rest: unknown[]): Promise<Ort> {
    const [offset, length] = rest.filter((argument) => typeof argument === "number");
    const options: Options = rest.find((argument) => typeof argument === "object") ?? {};
    if (offset !== undefined) model = new Uint8Array(model as ArrayBufferLike, offset, length);
    if (asksForRegistered(options)) return Ort.create(model as string, options);
    return new InferenceSession(await Session.load(model, await translate(options)), options);
  }

  run(feeds: Ort.FeedsType, options?: Ort.RunOptions): Promise<Ort.ReturnType>;
  run(feeds: Ort.FeedsType, fetches: Ort.FetchesType, options?: Ort.RunOptions): Promise<Ort.ReturnType>;
  async run(feeds: Ort.FeedsType, second?: object, third?: Ort.RunOptions): Promise<Ort.ReturnType> {
    const fetches = this.#fetches(second);
    const { terminate, activeLoraAdapters = [] }: Ort.RunOptions = (fetches ? third : second) ?? {};
    if (terminate) throw new Error("the run was given the option terminate");
    const wanted = fetches ?? this.#everything;
    const downloads = Object.values(feeds).filter(isElsewhere);
    if (downloads.length > 0) await Promise.all(downloads.map((value) => value.getData()));
    const inputs = Object.entries(feeds).map(([name, value]): [string, Tensor] => {
      try {
        return [name, fromOrt(value)];
      } catch (error) {
        throw about(`input "${name}"`, error);
      }
    });
    for (const adapter of activeLoraAdapters) inputs.push(...LoraAdapter.weightsOf(adapter));
    const options = fetches ? { outputs: [...fetches.keys()] } : {};
    const outputs = Object.entries(await this.#session.run(Object.fromEntries(inputs), options));
    // Where every output stays on the GPU unread, nothing else would show an index out of range.
    const first = outputs[0]?.[1];
    const status = first?.mayFailUnseen && outputs.every(([name]) => this.#onGpu.has(name)) && first.finished();
    const results = outputs.map(
      async ([name, tensor]) => [name, await this.#deliver(name, tensor, wanted.get(name))] as const,
    );
    try {
      const [entries] = await Promise.all([Promise.all(results), status]);
      return Object.fromEntries(entries);
    } catch (error) {
      for (const [, tensor] of outputs) tensor.dispose();
      throw error;
    }
  }

  release(): Promise<void> {
    this.#session.release();
    return Promise.resolve();
  }

  /** Kiln's addition: what ran the latest run. */
  report(options?: { readonly sources?: boolean }): Report {
    return this.#session.report(options);
  }

  /** Kiln's addition: finds faster schedules now, as a session that runs for long does by itself. */
  tune(options?: TuneOptions): Promise<Tuning> {
    return this.#session.tune(options);
  }

  startProfiling(): void {
    // As in onnxruntime-web, it does nothing.
  }

  endProfiling(): void {
    // Kiln writes no profile in ONNX Runtime's format.
  }

  /** The second argument of `run` is fetches if it is a list or names an output, and else options. */
  #fetches(second: object | undefined): Wanted | undefined {
    const list = Array.isArray(second) ? (second as string[]) : undefined;
    const entries = Object.entries((list ? {} : (second ?? {})) as Ort.NullableOnnxValueMapType);
    const named = entries.filter(([name, value]) => this.#everything.has(name) && typeof value === "object");
    if (!list && named.length === 0) return undefined;
    const wanted = new Map(list?.map((name) => [name, null]) ?? named);
    const unknown = [...wanted.keys()].find((name) => !this.#everything.has(name));
    if (unknown !== undefined || wanted.size === 0) {
      const given = unknown === undefined ? "none" : `"${unknown}"`;
      throw new RangeError(`fetches: expected some of "${this.outputNames.join('", "')}", got ${given}`);
    }
    return wanted;
  }

  async #deliver(name: string, tensor: Tensor, target: OnnxValue | null | undefined): Promise<OnnxValue> {
    try {
      if (target) return await fill(target, tensor);
      return this.#onGpu.has(name) && tensor.location === "gpu" ? toOrtOnGpu(tensor) : await toOrtOnCpu(tensor);
    } catch (error) {
      throw about(`output "${name}"`, error);
    }
  }
}

/** @hidden Programs name ONNX Runtime's types through the class, as in InferenceSession.SessionOptions. */
// eslint-disable-next-line @typescript-eslint/no-namespace
export declare namespace InferenceSession {
  type OnnxValueMapType = Ort.OnnxValueMapType;
  type NullableOnnxValueMapType = Ort.NullableOnnxValueMapType;
  type FeedsType = Ort.FeedsType;
  type FetchesType = Ort.FetchesType;
  type ReturnType = Ort.ReturnType;
  type SessionOptions = Options;
  type ExecutionProviderOptionMap = Ort.ExecutionProviderOptionMap;
  type ExecutionProviderName = Ort.ExecutionProviderName;
  type ExecutionProviderConfig = Ort.ExecutionProviderConfig;
  type ExecutionProviderOption = Ort.ExecutionProviderOption;
  type CpuExecutionProviderOption = Ort.CpuExecutionProviderOption;
  type CudaExecutionProviderOption = Ort.CudaExecutionProviderOption;
  type DmlExecutionProviderOption = Ort.DmlExecutionProviderOption;
  type TensorRtExecutionProviderOption = Ort.TensorRtExecutionProviderOption;
  type WebAssemblyExecutionProviderOption = Ort.WebAssemblyExecutionProviderOption;
  type WebGLExecutionProviderOption = Ort.WebGLExecutionProviderOption;
  type XnnpackExecutionProviderOption = Ort.XnnpackExecutionProviderOption;
  type WebGpuExecutionProviderOption = Ort.WebGpuExecutionProviderOption;
  type WebNNExecutionProviderName = Ort.WebNNExecutionProviderName;
  type WebNNContextOptions = Ort.WebNNContextOptions;
  type WebNNOptionsWithoutMLContext = Ort.WebNNOptionsWithoutMLContext;
  type WebNNOptionsWithMLContext = Ort.WebNNOptionsWithMLContext;
  type WebNNOptionsWebGpu = Ort.WebNNOptionsWebGpu;
  type WebNNExecutionProviderOption = Ort.WebNNExecutionProviderOption;
  type QnnExecutionProviderOption = Ort.QnnExecutionProviderOption;
  type CoreMLExecutionProviderOption = Ort.CoreMLExecutionProviderOption;
  type NnapiExecutionProviderOption = Ort.NnapiExecutionProviderOption;
  type RunOptions = Ort.RunOptions;
  type ValueMetadataBase = Ort.ValueMetadataBase;
  type NonTensorValueMetadata = Ort.NonTensorValueMetadata;
  type TensorValueMetadata = Ort.TensorValueMetadata;
  type ValueMetadata = Ort.ValueMetadata;
}
