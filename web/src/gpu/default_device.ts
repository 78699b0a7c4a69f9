import { requestAdapter, requestDevice } from "./adapter.js";

let shared: Promise<GPUDevice> | undefined;

async function open(): Promise<GPUDevice> {
  const device = await requestDevice(await requestAdapter({ powerPreference: "high-performance" }));
  void device.lost.then(() => (shared = undefined));
  // The driver loads its shader compiler for the first pipeline. Let that happen while the model is still on its way.
  const module = device.createShaderModule({ code: "@compute @workgroup_size(1) fn main() {}" });
  device.createComputePipelineAsync({ layout: "auto", compute: { module } }).catch(() => undefined);
  return device;
}

/** The device of all sessions that are given none. Once it is lost, a new one takes its place. */
export function defaultDevice(): Promise<GPUDevice> {
  return (shared ??= open().catch((error: unknown) => {
    shared = undefined;
    throw error;
  }));
}
