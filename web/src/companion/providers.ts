import type { InferenceSession as Ort } from "onnxruntime-common";

import type { InferenceSession } from "../ort/api.js";

export type Providers = readonly Ort.ExecutionProviderConfig[];
type Factory = typeof InferenceSession;

/** As `base`, but a session gets the providers that `choose` makes of those that the program has named. */
export function withProviders(base: Factory, choose: (named: Providers) => Providers | Promise<Providers>): Factory {
  async function create(model: unknown, ...rest: unknown[]): Promise<unknown> {
    const options = rest.find((argument) => typeof argument === "object") as Ort.SessionOptions | null | undefined;
    const executionProviders = await choose(options?.executionProviders ?? []);
    const range = rest.filter((argument) => typeof argument === "number");
    return (base.create as typeof create)(model, ...range, { ...options, executionProviders });
  }
  // With the same prototype, instanceof holds for the sessions of every entry point.
  return Object.assign(function InferenceSession() {}, { prototype: base.prototype, create }) as unknown as Factory;
}
