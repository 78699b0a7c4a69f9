import { findGpu } from "../host/served.js";
import { MATRIX_FEATURES } from "./matrices.js";

const FEATURES: readonly GPUFeatureName[] = [...MATRIX_FEATURES, "timestamp-query", "core-features-and-limits"];
const LANGUAGE_FEATURES = ["packed_4x8_integer_dot_product", "subgroup_id"];
const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxUniformBufferBindingSize",
  "maxTextureDimension2D",
] as const;

/** A GPU that has only OpenGL ES or Direct3D 11 is offered in compatibility mode alone. */
export async function requestAdapter(options: GPURequestAdapterOptions): Promise<GPUAdapter> {
  const gpu = findGpu();
  const adapter =
    (await gpu.requestAdapter(options)) ?? (await gpu.requestAdapter({ ...options, featureLevel: "compatibility" }));
  if (!adapter) throw new Error("Kiln needs WebGPU, but the browser offers no adapter: the GPU is blocked or absent");
  return adapter;
}

/** A device with the adapter's best limits. */
export function requestDevice(adapter: GPUAdapter): Promise<GPUDevice> {
  return adapter.requestDevice({
    requiredFeatures: FEATURES.filter((feature) => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(LIMITS.map((limit) => [limit, adapter.limits[limit]])),
  });
}

/** Those of the device, and those of WGSL that the core's shaders can use. */
export function featuresOf(device: GPUDevice): string[] {
  const language = findGpu().wgslLanguageFeatures;
  return [...device.features, ...LANGUAGE_FEATURES.filter((feature) => language.has(feature))];
}

export function describeAdapter(device: GPUDevice): { name: string; software: boolean } {
  const info = (device as Partial<GPUDevice>).adapterInfo;
  const name =
    [info?.vendor, info?.architecture, info?.device, info?.description].filter(Boolean).join(" ") || "unnamed adapter";
  return { name, software: info?.isFallbackAdapter === true || /swiftshader|llvmpipe|basic render/i.test(name) };
}
