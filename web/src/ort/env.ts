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

/** Whether the flags ask for a device that is yet to be opened. */
function isChoiceNew(): boolean {
  const { adapter, powerPreference, forceFallbackAdapter } = flags;
  return !chosen && (Boolean(adapter) || Boolean(forceFallbackAdapter) || powerPreference === "low-power");
}

async function currentDevice(mayReplace = true): Promise<GPUDevice> {
  if (isChoiceNew()) chosen = openChosen();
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

/** What `env.webgpu.device` gives without a promise, until it is lost. */
let known: GPUDevice | undefined;
/** Why the default device could not be opened, the last time. */
let absence: Promise<GPUDevice> | undefined;

// The import of index.js has asked already.
if ((globalThis.navigator as Partial<Navigator> | undefined)?.gpu) {
  const opening = defaultDevice();
  opening.catch(() => void (absence = opening));
}

function remember(device: GPUDevice): void {
  if (known === device) return;
  known = device;
  void device.lost.then(() => known === device && (known = undefined));
}

/** For a session. One that does not ask for WebGPU spares a browser without it the request, which that would log. */
export function openDevice(isAskedFor = true): Promise<GPUDevice> {
  if (absence && !isAskedFor && !isChoiceNew()) return absence;
  const opening = currentDevice();
  const source = chosen;
  opening.then(
    (device) => {
      absence = undefined;
      if (chosen === source) remember(device);
    },
    () => void (absence = opening),
  );
  return opening;
}

Object.defineProperty(env.webgpu, "device", {
  enumerable: true,
  configurable: true,
  get: () => (known && !isChoiceNew() ? known : openDevice()),
  set(device: GPUDevice | Promise<GPUDevice> | null | undefined) {
    chosen = device ? Promise.resolve(device) : undefined;
    known = absence = undefined;
    if (device && "lost" in device) remember(device);
  },
});
// Programs set its members, which mean nothing here.
env.webgpu.profiling = {};
// The version of the API. Where they find no paths, libraries download that version's binaries from a CDN.
Object.defineProperty(env.versions, "web", { value: env.versions.common, enumerable: true, configurable: true });
env.wasm.wasmPaths ??= {};

export { env };
