import * as common from "onnxruntime-common";

const priorities = new Map<string, number>();
/** The highest that onnxruntime-web gives a back end of its own. */
const OWN_PRIORITY = 10;

/** A program's own back end runs the sessions that ask for it, through onnxruntime-common. */
export const registerBackend: typeof common.registerBackend = (name, backend, priority) => {
  common.registerBackend(name, backend, priority);
  priorities.set(name, priority);
};

export function asksForRegistered({ executionProviders = [] }: common.InferenceSession.SessionOptions): boolean {
  const [first] = executionProviders;
  if (first) return priorities.has(typeof first === "string" ? first : first.name);
  return Math.max(...priorities.values()) > OWN_PRIORITY;
}

/** As in onnxruntime-node: the providers of this build, whether or not the machine has a GPU. */
export function listSupportedBackends(): { name: string; bundled: boolean }[] {
  return ["cpu", "webgpu"].map((name) => ({ name, bundled: true }));
}
