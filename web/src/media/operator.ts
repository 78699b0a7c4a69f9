import { LAYOUTS } from "../base/dtype.js";
import { keepSweeping } from "../base/sweeps.js";
import { defaultDevice, NO_GPU } from "../gpu/default_device.js";
import type { CoreSession } from "../runtime/core_session.js";
import { CoreStorage } from "../runtime/core_storage.js";
import { load } from "../runtime/load.js";
import type { Storage } from "../runtime/storage.js";

/** One operator, run as a model of its own. */
export interface Operator {
  /** Prefixed with "kiln." for one of Kiln's own. */
  readonly type: string;
  readonly attributes?: Readonly<Record<string, number>>;
  readonly inputs: Readonly<Record<string, Storage>>;
  readonly outputs?: readonly string[];
}

const OPSET = 21;

function varint(value: number): number[] {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return [...bytes, Number(rest)];
}

// Protobuf fields, with the numbers of onnx.proto.
const integer = (field: number, value: number) => [...varint(8 * field), ...varint(value)];
const text = (field: number, value: string) => message(field, [...new TextEncoder().encode(value)]);
function message(field: number, ...parts: number[][]): number[] {
  const body = parts.flat();
  return [...varint(8 * field + 2), ...varint(body.length), ...body];
}

function modelOf({ type: operator, attributes = {}, inputs, outputs = ["result"] }: Operator): Uint8Array {
  const dot = operator.indexOf(".");
  const node = message(
    1,
    ...Object.keys(inputs).map((name) => text(1, name)),
    ...outputs.map((name) => text(2, name)),
    text(4, operator.slice(dot + 1)),
    ...Object.entries(attributes).map(([name, value]) => message(5, text(1, name), integer(3, value))),
    text(7, operator.slice(0, Math.max(dot, 0))),
  );
  const typed = Object.entries(inputs).map(([name, { dtype }]) =>
    message(11, text(1, name), message(2, message(1, integer(1, LAYOUTS[dtype].code)))),
  );
  const graph = message(7, node, ...typed, ...outputs.map((name) => message(12, text(1, name))));
  return Uint8Array.from([...graph, ...message(8, integer(2, OPSET))]);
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
    return await known.run(key, () => load(modelOf(operator), { backend, device: gpu }), held);
  } finally {
    for (const input of held) input.release();
  }
}
