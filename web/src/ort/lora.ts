import type { LoraAdapter as Ort } from "onnxruntime-common";

import { addressOf, openOnDisk } from "../base/disk.js";
import { dtypeOf, LAYOUTS } from "../base/dtype.js";
import { about } from "../base/errors.js";
import { fetchOk } from "../base/fetch.js";
import { Tensor } from "../index.js";

type Weights = readonly [name: string, tensor: Tensor][];

/** The positions of fields in the tables of ONNX Runtime's adapter_schema.fbs. */
const ADAPTER = { parameters: 3 };
const PARAMETER = { name: 0, dims: 1, dataType: 2, rawData: 3 };

async function readFile(path: string): Promise<Uint8Array> {
  const url = addressOf(path);
  const file = await openOnDisk(url);
  return file ? file.read(0, file.size) : new Uint8Array(await (await fetchOk(url)).arrayBuffer());
}

/** A .onnx_adapter file is a FlatBuffer. The views throw where an offset leads out of it. */
function parse(bytes: Uint8Array): Weights {
  const text = (part: Uint8Array) => new TextDecoder().decode(part);
  if (text(bytes.subarray(4, 8)) !== "TORT") throw new Error("expected a .onnx_adapter file");
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const follow = (at: number) => at + view.getUint32(at, true);
  const field = (table: number, position: number) => {
    const offset = view.getUint16(table - view.getInt32(table, true) + 4 + 2 * position, true);
    if (offset === 0) throw new Error("the file lacks a field");
    return table + offset;
  };
  const vector = (table: number, position: number, itemSize: number) => {
    const start = follow(field(table, position)) + 4;
    const end = start + itemSize * view.getUint32(start - 4, true);
    if (end > bytes.length) throw new Error("the file is truncated");
    return [start, end] as const;
  };
  const items = <T>(table: number, position: number, itemSize: number, read: (at: number) => T) => {
    const [start, end] = vector(table, position, itemSize);
    return Array.from({ length: (end - start) / itemSize }, (_, i) => read(start + i * itemSize));
  };
  let total = 0;
  return items(follow(0), ADAPTER.parameters, 4, follow).map((table) => {
    const [name, data] = [PARAMETER.name, PARAMETER.rawData].map((position) =>
      bytes.subarray(...vector(table, position, 1)),
    ) as [Uint8Array, Uint8Array];
    const shape = items(table, PARAMETER.dims, 8, (at) => Number(view.getBigInt64(at, true)));
    total += name.length + data.length + shape.length;
    if (total > bytes.length) throw new Error("the file's parameters overlap");
    const dtype = dtypeOf(view.getInt32(field(table, PARAMETER.dataType), true));
    return [text(name), new Tensor(dtype, new LAYOUTS[dtype].array(new Uint8Array(data).buffer), shape)];
  });
}

/** Weights that a run gives in place of initializers which the model lists among its inputs. */
export class LoraAdapter implements Ort {
  #weights: Weights | undefined;

  private constructor(weights: Weights) {
    this.#weights = weights;
  }

  static async create(file: string | Uint8Array): Promise<LoraAdapter> {
    try {
      return new LoraAdapter(parse(typeof file === "string" ? await readFile(file) : file));
    } catch (error) {
      throw about("cannot load the LoRA adapter", error);
    }
  }

  /** @internal */
  static weightsOf(adapter: Ort): Weights {
    const weights = adapter instanceof LoraAdapter && adapter.#weights;
    if (!weights) throw new TypeError("activeLoraAdapters: expected LoraAdapters that are not released");
    return weights;
  }

  release(): Promise<void> {
    this.#weights = undefined;
    return Promise.resolve();
  }
}
