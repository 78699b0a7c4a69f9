import type { InferenceSession } from "onnxruntime-common";

import { describeAdapter } from "../gpu/adapter.js";
import type { FileSource, SessionOptions } from "../index.js";
import { env, flags } from "./env.js";

/** With Kiln's additions. */
export type Options = InferenceSession.SessionOptions &
  Pick<SessionOptions, "seed" | "verify" | "deviceProfile" | "tune">;

function refuse(option: string, why: string): never {
  throw new Error(`Kiln cannot honour the option ${option}: ${why}`);
}

/** Providers are a list of preferences. As in ONNX Runtime, WebGPU comes first wherever it is named. */
function providersOf({ executionProviders = [] }: Options): {
  webGpu: Partial<InferenceSession.WebGpuExecutionProviderOption> | undefined;
  hasCpu: boolean;
} {
  if (executionProviders.length === 0) return { webGpu: {}, hasCpu: true };
  const providers = executionProviders.map((provider) =>
    typeof provider === "string" ? { name: provider } : provider,
  );
  const webGpu = providers.find(({ name }) => name === "webgpu") as
    InferenceSession.WebGpuExecutionProviderOption | undefined;
  const hasCpu = providers.some(({ name }) => name === "wasm" || name === "cpu");
  const asked = providers.map(({ name }) => `"${name}"`).join(", ");
  if (!webGpu && !hasCpu) refuse("executionProviders", `it has "webgpu", "wasm" and "cpu", and was asked for ${asked}`);
  return { webGpu, hasCpu };
}

/** A software adapter is many times slower than the CPU back end, so it is used only where something asks for it. */
async function prefersCpu({ executionProviders = [], preferredOutputLocation = {} }: Options): Promise<boolean> {
  const locations =
    typeof preferredOutputLocation === "string" ? [preferredOutputLocation] : Object.values(preferredOutputLocation);
  if (executionProviders.length > 0 || locations.includes("gpu-buffer") || flags.forceFallbackAdapter) return false;
  return Promise.resolve(env.webgpu.device).then(
    (device) => describeAdapter(device).software,
    () => false,
  );
}

/** Options that only tune ONNX Runtime are ignored. Those that ask for something Kiln does not do are errors. */
export async function translate(options: Options): Promise<SessionOptions> {
  const { webGpu, hasCpu } = providersOf(options);
  if (webGpu?.forceCpuNodeNames?.length) refuse("forceCpuNodeNames", "it does not place nodes by name");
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
  const allowHost = !["1", 1, true].some((yes) => yes === noFallback);
  const onGpu = webGpu && !(allowHost && (await prefersCpu(options)));
  const { seed, verify, deviceProfile, tune = true } = options;
  return {
    ...(seed !== undefined && { seed }),
    ...(verify && { verify }),
    ...(deviceProfile && { deviceProfile }),
    tune,
    backend: onGpu ? "gpu" : "cpu",
    fallbacks: onGpu && hasCpu && allowHost ? ["cpu"] : [],
    threads: env.wasm.numThreads ?? 0,
    externalData: Object.fromEntries(files),
    dimensions: options.freeDimensionOverrides ?? {},
    allowHost,
    device: webGpu?.device ?? env.webgpu.device,
  };
}

export function checkRunOptions({ terminate, activeLoraAdapters }: InferenceSession.RunOptions): void {
  if (terminate) throw new Error("the run was given the option terminate");
  if (activeLoraAdapters?.length) refuse("activeLoraAdapters", "it has no LoRA adapters");
}

export function staysOnGpu({ preferredOutputLocation: preferred }: Options, output: string): boolean {
  return (typeof preferred === "object" ? preferred[output] : preferred) === "gpu-buffer";
}
