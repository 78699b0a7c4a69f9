import { requestAdapter, requestDevice } from "./adapter.js";

let shared: Promise<GPUDevice> | undefined;

async function open(): Promise<GPUDevice> {
  const device = await requestDevice(await requestAdapter({ powerPreference: "high-performance" }));
  void device.lost.then(() => (shared = undefined));
  return device;
}

/** The device of all sessions that are given none. Once it is lost, a new one takes its place. */
export function defaultDevice(): Promise<GPUDevice> {
  return (shared ??= open().catch((error: unknown) => {
    shared = undefined;
    throw error;
  }));
}

/** Takes a GPUDevice's place for the other back ends in a browser without WebGPU. No work ever reaches it. */
export const NO_GPU = {
  features: new Set(),
  limits: {},
  lost: new Promise(() => undefined),
  pushErrorScope: () => undefined,
  popErrorScope: () => Promise.resolve(null),
} as unknown as GPUDevice;
