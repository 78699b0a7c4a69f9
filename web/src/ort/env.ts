import { env } from "onnxruntime-common";

import { requestAdapter, requestDevice } from "../gpu/adapter.js";
import { defaultDevice } from "../index.js";

export const flags: GPURequestAdapterOptions & { adapter?: GPUAdapter } = env.webgpu;
/** The device that the program has set, or has asked for through the other flags. */
let chosen: Promise<GPUDevice> | undefined;

async function openChosen(): Promise<GPUDevice> {
  const { adapter, powerPreference = "high-performance" } = flags;
  const forceFallbackAdapter = flags.forceFallbackAdapter ?? adapter?.info.isFallbackAdapter ?? false;
  const openAnother = async () => requestDevice(await requestAdapter({ powerPreference, forceFallbackAdapter }));
  if (!adapter) return openAnother();
  // An adapter gives one device, so after a loss another like it must.
  return requestDevice(adapter).catch((error: unknown) => {
    if ((error as Error).name !== "OperationError") throw error;
    return openAnother();
  });
}

async function currentDevice(mayReplace = true): Promise<GPUDevice> {
  const { adapter, powerPreference, forceFallbackAdapter } = flags;
  if (adapter || forceFallbackAdapter || powerPreference === "low-power") chosen ??= openChosen();
  const opening = chosen;
  if (!opening) return defaultDevice();
  const forget = () => chosen === opening && (chosen = undefined);
  const device = await opening.catch((error: unknown) => {
    forget();
    throw error;
  });
  // A promise that has settled already wins the race.
  if (!mayReplace || !(await Promise.race([device.lost, Promise.resolve()]))) return device;
  forget();
  return currentDevice(false);
}

Object.defineProperty(env.webgpu, "device", {
  enumerable: true,
  configurable: true,
  get: () => currentDevice(),
  set(device: GPUDevice | Promise<GPUDevice> | null | undefined) {
    chosen = device ? Promise.resolve(device) : undefined;
  },
});
// Programs set its members, which mean nothing here.
env.webgpu.profiling = {};

export { env };
