import type { InferenceSession } from "onnxruntime-common";

import type { FileSource, SessionOptions } from "../index.js";
import { env } from "./env.js";

type Options = InferenceSession.SessionOptions;

function refuse(option: string, why: string): never {
  throw new Error(`Kiln cannot honour the option ${option}: ${why}`);
}

/** Providers are a list of preferences, so WebGPU need only be among them. */
function webGpuProvider({ executionProviders = [] }: Options): Partial<InferenceSession.WebGpuExecutionProviderOption> {
  if (executionProviders.length === 0) return {};
  const providers = executionProviders.map((provider) =>
    typeof provider === "string" ? { name: provider } : provider,
  );
  const found = providers.find(({ name }) => name === "webgpu");
  const asked = providers.map(({ name }) => `"${name}"`).join(", ");
  const advice = 'name "webgpu" too, which in transformers.js is the option device: "webgpu"';
  if (!found) refuse("executionProviders", `it has only "webgpu", and was asked for ${asked}; ${advice}`);
  return found as InferenceSession.WebGpuExecutionProviderOption;
}

/** Options that only tune ONNX Runtime are ignored. Those that ask for something Kiln does not do are errors. */
export function translate(options: Options): SessionOptions {
  const provider = webGpuProvider(options);
  if (provider.forceCpuNodeNames?.length) refuse("forceCpuNodeNames", "it does not place nodes by name");
  if (options.optimizedModelFilePath) refuse("optimizedModelFilePath", "it writes no optimised model");
  if (options.enableProfiling) refuse("enableProfiling", "it writes no profile in ONNX Runtime's format");
  if (options.epContextDataRead) refuse("epContextDataRead", "it loads no precompiled models");
  const { preferredOutputLocation: preferred = {} } = options;
  for (const location of typeof preferred === "string" ? [preferred] : Object.values(preferred)) {
    if (!["cpu", "cpu-pinned", "gpu-buffer"].includes(location)) {
      refuse("preferredOutputLocation", `outputs can be in "cpu" or "gpu-buffer", not in "${location}"`);
    }
  }
  const files = (options.externalData ?? []).map((file): [string, FileSource] =>
    typeof file === "string" ? [file, file] : [file.path, file.data],
  );
  const extra = options.extra?.session as Record<string, unknown> | undefined;
  const noFallback = extra?.disable_cpu_ep_fallback ?? options.extra?.["session.disable_cpu_ep_fallback"];
  return {
    externalData: Object.fromEntries(files),
    dimensions: options.freeDimensionOverrides ?? {},
    allowHost: !["1", 1, true].some((yes) => yes === noFallback),
    device: provider.device ?? env.webgpu.device,
  };
}

export function checkRunOptions({ terminate, activeLoraAdapters }: InferenceSession.RunOptions): void {
  if (terminate) throw new Error("the run was given the option terminate");
  if (activeLoraAdapters?.length) refuse("activeLoraAdapters", "it has no LoRA adapters");
}

export function staysOnGpu({ preferredOutputLocation: preferred }: Options, output: string): boolean {
  return (typeof preferred === "object" ? preferred[output] : preferred) === "gpu-buffer";
}
