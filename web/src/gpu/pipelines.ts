import { about, type Check, messageOf } from "../base/errors.js";
import { backgroundTimeout } from "../base/scheduling.js";
import { ShaderHistory, takeHistory } from "./shader_history.js";

/** How long a pipeline that was compiled early waits for its model. */
const EARLY_LIFE_MS = 60_000;
/** A core has its next pipeline at hand even while the page is too busy to ask for one. */
const PENDING_PER_CORE = 2;

export interface Pipeline {
  readonly layout: GPUBindGroupLayout;
  /** How many were requested of the browser before it. */
  readonly place: number;
  readonly compiled: Check;
  /** Absent while it compiles. */
  result?: GPUComputePipeline | Error;
  /** From its request to its result. */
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
  #history: ShaderHistory | undefined;
  /** Shaders of the visit before that are still to be compiled, the next one last. */
  #expected: string[] = [];
  readonly #early = new Map<string, Pipeline>();
  #requested = 0;
  #finished = 0;

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  /**
   * Compiles the shaders that the page used on its visit before, while its models are still on their way. The latest
   * come first: a browser's own cache is small, and the earlier ones would push those out that it still has.
   */
  async anticipate(): Promise<void> {
    if (!("caches" in globalThis)) return;
    this.#history = new ShaderHistory();
    this.#expected = await takeHistory();
    this.#compileExpected();
    backgroundTimeout(() => {
      this.#expected = [];
      this.#early.clear();
    }, EARLY_LIFE_MS);
  }

  /** `bindings` has an "r" or a "w" for each storage buffer, which follow one uniform buffer. */
  create(code: string, bindings: string): Pipeline {
    const shader = `${bindings}:${code}`;
    const early = this.#early.get(shader);
    this.#early.delete(shader);
    const pipeline = early && !(early.result instanceof Error) ? early : this.#compile(code, bindings);
    this.#history?.note(shader, pipeline.place);
    return pipeline;
  }

  /** A few at a time, and none while the cores have enough to do, so that a wrong guess holds up no model for long. */
  #compileExpected(): void {
    while (this.#requested - this.#finished < PENDING_PER_CORE * navigator.hardwareConcurrency) {
      const shader = this.#expected.pop();
      if (shader === undefined) return;
      const bindings = /^([rw]*):/.exec(shader)?.[1];
      // A layout that WebGPU refuses would be an error that no scope catches.
      if (bindings === undefined || bindings.length > this.#device.limits.maxStorageBuffersPerShaderStage) continue;
      if (!this.#history?.has(shader))
        this.#early.set(shader, this.#compile(shader.slice(bindings.length + 1), bindings));
    }
  }

  #compile(code: string, bindings: string): Pipeline {
    const start = performance.now();
    const layouts = this.#layoutsFor(bindings);
    // A fault in the shader is reported through the pipeline, and must not fail the batch as well.
    this.#device.pushErrorScope("validation");
    const module = this.#device.createShaderModule({ code });
    const shaderFault = this.#device.popErrorScope().catch(() => null);
    const compiled: Check = this.#device
      .createComputePipelineAsync({ layout: layouts.pipeline, compute: { module, entryPoint: "main" } })
      .catch(async (error: unknown) =>
        about("a shader did not compile", await faultIn(module, (await shaderFault)?.message ?? error)),
      )
      .then((result) => {
        pipeline.result = result;
        pipeline.ms = performance.now() - start;
        this.#finished++;
        if (this.#expected.length > 0) this.#compileExpected();
        return result instanceof Error ? result : undefined;
      });
    const pipeline: Pipeline = { layout: layouts.group, place: this.#requested++, compiled };
    return pipeline;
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

export function compiledOf({ result }: Pipeline): GPUComputePipeline {
  if (!result) throw new Error("internal error in Kiln: a pipeline is used while it compiles");
  if (result instanceof Error) throw result;
  return result;
}
