import { about, type Check, ErrorSet, messageOf } from "../base/errors.js";
import { backgroundTimeout } from "../base/scheduling.js";
import { type Compilation, CompileQueue } from "./compile_queue.js";
import { ShaderHistory, takeHistory } from "./shader_history.js";

/** How long a pipeline that was compiled early waits for its model. */
const EARLY_LIFE_MS = 60_000;

export interface Pipeline extends Compilation {
  readonly layout: GPUBindGroupLayout;
  /** Resolves when the browser gets it, to how many it got before. */
  readonly place: Promise<number>;
  readonly compiled: Check;
  /** Absent until it has compiled. */
  result?: GPUComputePipeline | Error;
  /** From the browser's getting it to its result. */
  ms?: number;
}

interface Layouts {
  readonly group: GPUBindGroupLayout;
  readonly pipeline: GPUPipelineLayout;
}

/** Compiles pipelines side by side. Their layouts are explicit, so bind groups need not wait for them. */
export class Pipelines {
  readonly #device: GPUDevice;
  readonly #layouts = new Map<string, Layouts>();
  readonly #queue = new CompileQueue();
  #history: ShaderHistory | undefined;
  /** The shaders of the visit before, until a model asks for them. */
  readonly #early = new Map<string, Pipeline>();

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  /**
   * Compiles the shaders that the page used on its visit before, while its models are still on their way. The latest
   * come first: a browser's own cache is small, and the earlier ones would push those out that it still has.
   */
  async anticipate(): Promise<void> {
    if (!("caches" in globalThis)) return;
    const history = (this.#history = new ShaderHistory());
    for (const shader of (await takeHistory()).reverse()) {
      const bindings = /^([rw]*):/.exec(shader)?.[1];
      // A layout that WebGPU refuses would be an error that no scope catches.
      if (bindings === undefined || bindings.length > this.#device.limits.maxStorageBuffersPerShaderStage) continue;
      if (!history.has(shader)) this.#early.set(shader, this.#enqueue(shader.slice(bindings.length + 1), bindings));
    }
    backgroundTimeout(() => {
      this.#queue.dropGuesses();
      this.#early.clear();
    }, EARLY_LIFE_MS);
  }

  /** `bindings` has an "r" or a "w" for each storage buffer, which follow one uniform buffer. */
  create(code: string, bindings: string): Pipeline {
    const shader = `${bindings}:${code}`;
    const early = this.#early.get(shader);
    this.#early.delete(shader);
    const pipeline = early && !(early.result instanceof Error) ? early : this.#enqueue(code, bindings);
    pipeline.isGuess = false;
    void pipeline.place.then((place) => this.#history?.note(shader, place));
    return pipeline;
  }

  #enqueue(code: string, bindings: string): Pipeline {
    const layouts = this.#layoutsFor(bindings);
    let admit!: (place: number) => void;
    const place = new Promise<number>((resolve) => (admit = resolve));
    const compiled = place.then(async () => {
      const start = performance.now();
      const result = await this.#compile(code, layouts.pipeline).catch((error: unknown) =>
        about("a shader did not compile", error),
      );
      Object.assign(pipeline, { result, ms: performance.now() - start });
      return result instanceof Error ? result : undefined;
    });
    const pipeline: Pipeline = {
      layout: layouts.group,
      place,
      compiled,
      length: code.length,
      isGuess: true,
      awaitedAmong: Infinity,
      start: (number) => (admit(number), compiled),
    };
    this.#queue.add(pipeline);
    return pipeline;
  }

  async #compile(code: string, layout: GPUPipelineLayout): Promise<GPUComputePipeline> {
    // A fault in the shader is reported through the pipeline alone.
    this.#device.pushErrorScope("validation");
    const module = this.#device.createShaderModule({ code });
    const shaderFault = this.#device.popErrorScope().catch(() => null);
    try {
      return await this.#device.createComputePipelineAsync({ layout, compute: { module, entryPoint: "main" } });
    } catch (error) {
      throw new Error(await faultIn(module, (await shaderFault)?.message ?? error), { cause: error });
    }
  }

  #layoutsFor(bindings: string): Layouts {
    let layouts = this.#layouts.get(bindings);
    if (!layouts) {
      const storage = Array.from(bindings, (access): GPUBufferBindingType =>
        access === "w" ? "storage" : "read-only-storage",
      );
      const entries = (["uniform", ...storage] as const).map((type, binding) => ({
        binding,
        visibility: GPUShaderStage.COMPUTE,
        buffer: { type },
      }));
      const group = this.#device.createBindGroupLayout({ entries });
      layouts = { group, pipeline: this.#device.createPipelineLayout({ bindGroupLayouts: [group] }) };
      this.#layouts.set(bindings, layouts);
    }
    return layouts;
  }
}

/** Adds the compiler's own words to `summary`, where they are missing, as in Firefox. */
async function faultIn(module: GPUShaderModule, summary: unknown): Promise<string> {
  const info = await module.getCompilationInfo().catch(() => undefined);
  const [text, detail = ""] = [messageOf(summary), info?.messages.find(({ type }) => type === "error")?.message];
  return text.includes(detail) ? text : `${text}\n${detail.trim()}`;
}

/** Covers these pipelines, and brings those forward that are still in the queue. */
export function hurry(pipelines: ReadonlySet<Pipeline>): Check {
  const errors = new ErrorSet();
  for (const pipeline of pipelines) {
    pipeline.awaitedAmong = Math.min(pipeline.awaitedAmong, pipelines.size);
    errors.add(pipeline.compiled);
  }
  return errors.check;
}

export function compiledOf({ result }: Pipeline): GPUComputePipeline {
  if (!result) throw new Error("internal error in Kiln: a pipeline is used while it compiles");
  if (result instanceof Error) throw result;
  return result;
}
