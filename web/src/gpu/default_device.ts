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
