// Makes the inputs that Kiln cannot seed by itself: those of an open shape, and those that were given a value.
import { Tensor } from "../kiln/index.js";
import { randomUnit } from "../recipes.js";
import { typeOf } from "../types.js";

const FRAMES = 3;
const MOST_ELEMENTS = 2 ** 28;
const ARRAYS = {
  bool: Uint8Array,
  float16: globalThis.Float16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  string: Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

/** In the ranges of Kiln's own seeded inputs. Wide integers may be indices or masks. */
function randomElement(dtype, unit) {
  if (dtype.startsWith("float")) return Math.floor(128 * unit + 1) / 128;
  return Math.floor(unit * (dtype.endsWith("int8") ? 256 : 2));
}

function tensorFor(input, seed) {
  const { name, dtype, shape, value } = input;
  const count = shape.reduce((product, size) => product * size, 1);
  if (!ARRAYS[dtype] || count > MOST_ELEMENTS)
    throw new Error(`input "${name}": this page cannot make ${typeOf(input)}`);
  const convert = dtype === "string" ? String : dtype.endsWith("int64") ? BigInt : Number;
  const data = new ARRAYS[dtype](count);
  for (let i = 0; i < count; i++) data[i] = convert(value ?? randomElement(dtype, randomUnit(i, seed)));
  const isOutOfRange = dtype === "bool" ? data[0] > 1 : dtype.includes("int") && data[0] !== convert(value ?? 0);
  if (value && count > 0 && isOutOfRange) throw new Error(`input "${name}": ${dtype} cannot hold ${value}`);
  return new Tensor(dtype, data, shape);
}

/** The `frames` of a trial, from the inputs of the form. */
export function framesFor(inputs) {
  const needed = inputs.filter(({ isOpen, value }) => isOpen || value !== undefined);
  return Array.from({ length: FRAMES }, (_, frame) =>
    Object.fromEntries(needed.map((input, i) => [input.name, tensorFor(input, 1 + frame + FRAMES * i)])),
  );
}
