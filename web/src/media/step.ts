import { LAYOUTS } from "../dtype.js";
import { NO_GPU } from "../fallback.js";
import { defaultDevice } from "../gpu/default_device.js";
import { Session } from "../session.js";
import { CoreStorage } from "../storage.js";
import { keepSweeping } from "../sweeps.js";
import { Tensor } from "../tensor.js";

/** One operator, run as a model of its own. */
export interface Step {
  /** Prefixed with "kiln." for one of Kiln's own. */
  readonly operator: string;
  readonly attributes?: Readonly<Record<string, number>>;
  readonly inputs: Readonly<Record<string, Tensor>>;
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

function modelOf({ operator, attributes = {}, inputs, outputs = ["result"] }: Step): Uint8Array {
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
    if (value instanceof Tensor && value.storage instanceof CoreStorage) return value.storage.engine.gpu;
  }
  return undefined;
}

/** The sessions of one device's steps. Each is released once it has gone unused for a few seconds. */
class Sessions {
  readonly #entries = new Map<string, { session: Promise<Session>; runs: number; isStale: boolean }>();

  async run(key: string, load: () => Promise<Session>, inputs: Record<string, Tensor>): Promise<Tensor[]> {
    const entry = this.#entries.get(key) ?? { session: load(), runs: 0, isStale: false };
    this.#entries.set(key, entry);
    entry.runs++;
    try {
      return Object.values(await (await entry.session).run(inputs));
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
export async function runStep(step: Step, device?: GPUDevice): Promise<Tensor[]> {
  const { operator, attributes, inputs } = step;
  for (const [name, value] of Object.entries(inputs)) {
    if (!(value instanceof Tensor)) throw new TypeError(`${name}: expected a Tensor`);
  }
  // Results of the CPU back end stay there, unless a device is named.
  const made = Object.values(inputs).filter(({ storage }) => storage instanceof CoreStorage);
  const staysOnCpu = !device && made.length > 0 && made.every(({ location }) => location === "cpu");
  const key = JSON.stringify([staysOnCpu, operator, attributes, Object.values(inputs).map(({ dtype }) => dtype)]);
  const held = Object.entries(inputs).map(([name, tensor]) => [name, tensor.held()] as const);
  try {
    const gpu = device ?? deviceOf(...made) ?? (await defaultDevice());
    const known = sessions.get(gpu) ?? new Sessions();
    sessions.set(gpu, known);
    const backend = staysOnCpu || gpu === NO_GPU ? "cpu" : "gpu";
    return await known.run(key, () => Session.load(modelOf(step), { backend, device: gpu }), Object.fromEntries(held));
  } finally {
    for (const [, tensor] of held) tensor.dispose();
  }
}
