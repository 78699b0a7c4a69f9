import type { InferenceSession } from "onnxruntime-common";

import { describeAdapter } from "../gpu/adapter.js";
import type { FileSource, SessionOptions } from "../index.js";
import { env, flags, openDevice } from "./env.js";

/** With Kiln's additions. @inline */
export type Options = InferenceSession.SessionOptions &
  Pick<SessionOptions, "seed" | "verify" | "deviceProfile" | "tune" | "precision">;

const ON_CPU = ["wasm", "cpu", "xnnpack"];
/** What a program names to get more speed, and Kiln lacks. Each stands for the fastest that there is. */
export const ACCELERATORS = ["webgl", "webnn", "cuda", "tensorrt", "dml", "coreml", "qnn", "nnapi"];
const MOST_THREADS = 256;
/** As ONNX Runtime numbers them. */
const SEVERITIES = ["verbose", "info", "warning", "error", "fatal"];

function refuse(option: string, why: string): never {
  throw new Error(`Kiln cannot honour the option ${option}: ${why}`);
}

interface Providers {
  /** Where it is named. As in ONNX Runtime, it then comes first. */
  readonly webGpu: InferenceSession.WebGpuExecutionProviderOption | undefined;
  /** Whether the list leaves the choice to Kiln. */
  readonly isOpen: boolean;
  readonly hasCpu: boolean;
}

function providersOf({ executionProviders = [] }: Options): Providers {
  const providers = executionProviders.map((provider) =>
    typeof provider === "string" ? { name: provider } : provider,
  );
  const has = (names: readonly string[]) => providers.some(({ name }) => names.includes(name));
  const webGpu = providers.find(({ name }) => name === "webgpu") as Providers["webGpu"];
  const isOpen = providers.length === 0 || has(ACCELERATORS);
  const hasCpu = isOpen || has(ON_CPU);
  const asked = providers.map(({ name }) => `"${name}"`).join(", ");
  if (!webGpu && !hasCpu) refuse("executionProviders", `it has "webgpu", "wasm" and "cpu", and was asked for ${asked}`);
  return { webGpu, isOpen, hasCpu };
}

function locationsOf({ preferredOutputLocation: preferred = {} }: Options): string[] {
  return typeof preferred === "string" ? [preferred] : Object.values(preferred);
}

/** A software adapter is many times slower than the CPU back end, so it is used only where something asks for it. */
function isWorthUsing(device: Promise<GPUDevice>, options: Options): Promise<boolean> {
  const isAskedFor = locationsOf(options).includes("gpu-buffer") || flags.forceFallbackAdapter === true;
  return device.then(
    (gpu) => isAskedFor || !describeAdapter(gpu).software,
    () => false,
  );
}

/** As in ONNX Runtime, only Node heeds the session's own count, and what is no count means the default. */
function threadsOf({ intraOpNumThreads }: Options): number {
  const counts = ["location" in globalThis ? 0 : intraOpNumThreads, env.wasm.numThreads];
  return Math.min(counts.find((count = 0) => Number.isInteger(count) && count > 0) ?? 0, MOST_THREADS);
}

/** A session keeps it. Made within `translate`, it would keep the options alive in Firefox, and with them the weights. */
function warner(severity: number): (message: string) => void {
  return (message) => severity > SEVERITIES.indexOf("warning") || console.warn(message);
}

/** Options that tune or observe ONNX Runtime are ignored. */
export async function translate(options: Options): Promise<SessionOptions> {
  const { webGpu, isOpen, hasCpu } = providersOf(options);
  for (const location of locationsOf(options)) {
    if (!["cpu", "cpu-pinned", "gpu-buffer", "ml-tensor"].includes(location)) {
      refuse("preferredOutputLocation", `outputs can be in "cpu" or "gpu-buffer", not in "${location}"`);
    }
  }
  const onWarning = warner(options.logSeverityLevel ?? SEVERITIES.indexOf(env.logLevel ?? "warning"));
  if (options.optimizedModelFilePath) onWarning("Kiln ignores optimizedModelFilePath, and writes no such file");
  const files = (options.externalData ?? []).map((file): [string, FileSource] =>
    typeof file === "string" ? [file, file] : [file.path, file.data],
  );
  const extra = options.extra?.session as Record<string, unknown> | undefined;
  const noFallback = extra?.disable_cpu_ep_fallback ?? options.extra?.["session.disable_cpu_ep_fallback"];
  const allowHost = !["1", 1, true].some((yes) => yes === noFallback);
  const needsGpu = webGpu !== undefined || (isOpen && !allowHost);
  const device = webGpu?.device ? Promise.resolve(webGpu.device) : openDevice(needsGpu);
  const onGpu = needsGpu || (isOpen && (await isWorthUsing(device, options)));
  const { seed, verify, deviceProfile, precision, tune = true } = options;
  return {
    ...(seed !== undefined && { seed }),
    ...(verify && { verify }),
    ...(deviceProfile && { deviceProfile }),
    ...(precision && { precision }),
    tune,
    backend: onGpu ? "gpu" : "cpu",
    fallbacks: onGpu && hasCpu && allowHost ? ["cpu"] : [],
    threads: threadsOf(options),
    externalData: Object.fromEntries(files),
    dimensions: options.freeDimensionOverrides ?? {},
    allowHost,
    device,
    onWarning,
  };
}

export function staysOnGpu({ preferredOutputLocation: preferred }: Options, output: string): boolean {
  return (typeof preferred === "object" ? preferred[output] : preferred) === "gpu-buffer";
}
