import { about, type Check } from "../base/errors.js";

export interface Pipeline {
  readonly layout: GPUBindGroupLayout;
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

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  /** `bindings` has an "r" or a "w" for each storage buffer, which follow one uniform buffer. */
  create(code: string, bindings: string): Pipeline {
    const start = performance.now();
    const layouts = this.#layoutsFor(bindings);
    // A fault in the shader is reported through the pipeline, and must not fail the batch as well.
    this.#device.pushErrorScope("validation");
    const module = this.#device.createShaderModule({ code });
    const shaderFault = this.#device.popErrorScope().catch(() => null);
    const compiled: Check = this.#device
      .createComputePipelineAsync({ layout: layouts.pipeline, compute: { module, entryPoint: "main" } })
      .catch(async (error: unknown) => about("a shader did not compile", (await shaderFault)?.message ?? error))
      .then((result) => {
        pipeline.result = result;
        pipeline.ms = performance.now() - start;
        return result instanceof Error ? result : undefined;
      });
    const pipeline: Pipeline = { layout: layouts.group, compiled };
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

export function compiledOf({ result }: Pipeline): GPUComputePipeline {
  if (!result) throw new Error("internal error in Kiln: a pipeline is used while it compiles");
  if (result instanceof Error) throw result;
  return result;
}
