import { env } from "onnxruntime-common";

import { requestAdapter, requestDevice } from "../gpu/adapter.js";
import { defaultDevice } from "../index.js";

const flags: GPURequestAdapterOptions & { adapter?: GPUAdapter } = env.webgpu;
/** The device that the program has set, or has asked for through the other flags. */
let chosen: Promise<GPUDevice> | undefined;

async function openChosen(): Promise<GPUDevice> {
  const { adapter, powerPreference = "high-performance", forceFallbackAdapter = false } = flags;
  try {
    const device = await requestDevice(adapter ?? (await requestAdapter({ powerPreference, forceFallbackAdapter })));
    void device.lost.then(() => (chosen = undefined));
    return device;
  } catch (error) {
    chosen = undefined;
    throw error;
  }
}

Object.defineProperty(env.webgpu, "device", {
  enumerable: true,
  get() {
    const { adapter, powerPreference, forceFallbackAdapter } = flags;
    if (adapter || forceFallbackAdapter || powerPreference === "low-power") chosen ??= openChosen();
    return chosen ?? defaultDevice();
  },
  set(device: GPUDevice) {
    chosen = Promise.resolve(device);
  },
});
// Programs set its members, which mean nothing here.
env.webgpu.profiling = {};

export { env };
