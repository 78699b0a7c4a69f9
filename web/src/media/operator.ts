import { LAYOUTS } from "../base/dtype.js";
import { keepSweeping } from "../base/sweeps.js";
import type { Core } from "../bridge/core.js";
import { defaultDevice, NO_GPU } from "../gpu/default_device.js";
import type { CoreSession } from "../runtime/core_session.js";
import { CoreStorage } from "../runtime/core_storage.js";
import { load, type Model } from "../runtime/load.js";
import type { Storage } from "../runtime/storage.js";

/** One operator, run as a model of its own. */
export interface Operator {
  /** Prefixed with "kiln." for one of Kiln's own. */
  readonly type: string;
  readonly attributes?: Readonly<Record<string, number>>;
  readonly inputs: Readonly<Record<string, Storage>>;
  readonly outputs?: readonly string[];
}

function describe(core: Core, { type, attributes = {}, inputs, outputs = ["result"] }: Operator): void {
  core.call("describeOperator", core.putText(type));
  for (const [name, value] of Object.entries(attributes)) core.call("addOperatorAttribute", core.putText(name), value);
  for (const [name, { dtype }] of Object.entries(inputs))
    core.call("addOperatorInput", core.putText(name), LAYOUTS[dtype].code);
  for (const name of outputs) core.call("addOperatorOutput", core.putText(name));
}

/** The device of the first of `values` that Kiln has made. */
export function deviceOf(...values: unknown[]): GPUDevice | undefined {
  for (const value of values) {
    if (value instanceof CoreStorage) return value.engine.gpu;
  }
  return undefined;
}

/** The sessions of one device's operators. Each is released once it has gone unused for a few seconds. */
class Sessions {
  readonly #entries = new Map<string, { session: Promise<CoreSession>; runs: number; isStale: boolean }>();

  async run(key: string, load: () => Promise<CoreSession>, inputs: readonly Storage[]): Promise<Storage[]> {
    const entry = this.#entries.get(key) ?? { session: load(), runs: 0, isStale: false };
    this.#entries.set(key, entry);
    entry.runs++;
    try {
      return [...(await (await entry.session).run(inputs)).values()];
    } catch (error) {
      this.#entries.delete(key);
      throw error;
    } finally {
      entry.runs--;
      entry.isStale = false;
      keepSweeping(this.#sweep);
    }
  }

  readonly #sweep = () => {
    for (const [key, entry] of this.#entries) {
      if (entry.isStale && entry.runs === 0) {
        this.#entries.delete(key);
        void entry.session.then((session) => session.release());
      }
      entry.isStale = true;
    }
    return this.#entries.size > 0;
  };
}

const sessions = new WeakMap<GPUDevice, Sessions>();

/** Takes the inputs as they are at the call, and gives the outputs in order. */
export async function runOperator(operator: Operator, device?: GPUDevice): Promise<Storage[]> {
  const inputs = Object.values(operator.inputs);
  // Results of the CPU back end stay there, unless a device is named.
  const made = inputs.filter((input) => input instanceof CoreStorage);
  const staysOnCpu = !device && made.length > 0 && made.every(({ location }) => location === "cpu");
  const key = JSON.stringify([staysOnCpu, operator.type, operator.attributes, inputs.map(({ dtype }) => dtype)]);
  const held = inputs.map((input) => input.snapshot());
  try {
    const gpu = device ?? deviceOf(...made) ?? (await defaultDevice());
    const known = sessions.get(gpu) ?? new Sessions();
    sessions.set(gpu, known);
    const backend = staysOnCpu || gpu === NO_GPU ? "cpu" : "gpu";
    const model: Model = { describe: ({ engine }) => describe(engine.core, operator) };
    return await known.run(key, () => load(model, { backend, device: gpu }), held);
  } finally {
    for (const input of held) input.release();
  }
}
