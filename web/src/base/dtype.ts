/** How the elements of each type are held. Types that JavaScript lacks are their bits, packed low bits first. */
export interface DataOf {
  float32: Float32Array;
  uint8: Uint8Array;
  int8: Int8Array;
  uint16: Uint16Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  string: string[];
  bool: Uint8Array;
  float16: Uint16Array;
  float64: Float64Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bfloat16: Uint16Array;
  float8e4m3fn: Uint8Array;
  float8e4m3fnuz: Uint8Array;
  float8e5m2: Uint8Array;
  float8e5m2fnuz: Uint8Array;
  uint4: Uint8Array;
  int4: Uint8Array;
  float4e2m1: Uint8Array;
  float8e8m0: Uint8Array;
  uint2: Uint8Array;
  int2: Uint8Array;
  float6e2m3: Uint8Array;
  float6e3m2: Uint8Array;
}

/** The name of a tensor's element type. */
export type DType = keyof DataOf;

interface Layout<T extends DType> {
  /** The type's number in ONNX, and in kiln::DType. */
  readonly code: number;
  readonly bits: number;
  readonly array: new (buffer: ArrayBuffer) => T extends "string" ? Uint32Array : DataOf[T];
}

export const LAYOUTS: { readonly [T in DType]: Layout<T> } = {
  float32: { code: 1, bits: 32, array: Float32Array },
  uint8: { code: 2, bits: 8, array: Uint8Array },
  int8: { code: 3, bits: 8, array: Int8Array },
  uint16: { code: 4, bits: 16, array: Uint16Array },
  int16: { code: 5, bits: 16, array: Int16Array },
  int32: { code: 6, bits: 32, array: Int32Array },
  int64: { code: 7, bits: 64, array: BigInt64Array },
  // Only within a run, as codes.
  string: { code: 8, bits: 32, array: Uint32Array },
  bool: { code: 9, bits: 8, array: Uint8Array },
  float16: { code: 10, bits: 16, array: Uint16Array },
  float64: { code: 11, bits: 64, array: Float64Array },
  uint32: { code: 12, bits: 32, array: Uint32Array },
  uint64: { code: 13, bits: 64, array: BigUint64Array },
  bfloat16: { code: 16, bits: 16, array: Uint16Array },
  float8e4m3fn: { code: 17, bits: 8, array: Uint8Array },
  float8e4m3fnuz: { code: 18, bits: 8, array: Uint8Array },
  float8e5m2: { code: 19, bits: 8, array: Uint8Array },
  float8e5m2fnuz: { code: 20, bits: 8, array: Uint8Array },
  uint4: { code: 21, bits: 4, array: Uint8Array },
  int4: { code: 22, bits: 4, array: Uint8Array },
  float4e2m1: { code: 23, bits: 4, array: Uint8Array },
  float8e8m0: { code: 24, bits: 8, array: Uint8Array },
  uint2: { code: 25, bits: 2, array: Uint8Array },
  int2: { code: 26, bits: 2, array: Uint8Array },
  float6e2m3: { code: 27, bits: 8, array: Uint8Array },
  float6e3m2: { code: 28, bits: 8, array: Uint8Array },
};

const BY_CODE = new Map(Object.entries(LAYOUTS).map(([dtype, { code }]) => [code, dtype as DType]));

/** Other arrays that hold a type's bits. */
const ALSO_HELD_BY: Partial<Record<DType, string>> = {
  float16: "Float16Array",
  uint8: "Uint8ClampedArray",
  int4: "Int8Array",
};

export function dtypeOf(code: number): DType {
  const dtype = BY_CODE.get(code);
  if (!dtype) throw new Error(`internal error in Kiln: no element type has the number ${code}`);
  return dtype;
}

export function describe(dtype: DType, shape: readonly number[]): string {
  return `${dtype}[${shape.join()}]`;
}

/** Also checks the type and the shape, which may come from untyped code. */
export function byteSize(dtype: DType, shape: readonly number[]): number {
  if (!Object.hasOwn(LAYOUTS, dtype)) throw new TypeError(`Kiln has no element type "${dtype}"`);
  if (!shape.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw new RangeError(`a shape holds whole numbers from 0 up, got [${shape.join()}]`);
  }
  return Math.ceil((shape.reduce((count, size) => count * size, 1) * LAYOUTS[dtype].bits) / 8);
}

/** A view of `data`, which must be the right kind of array and of the right length. */
export function bytesOf(dtype: DType, data: ArrayBufferView, shape: readonly number[]): Uint8Array {
  const size = byteSize(dtype, shape);
  // By name, since an array from another frame is no instance of this one's classes.
  const kind = Object.prototype.toString.call(data).slice("[object ".length, -1);
  const expected = LAYOUTS[dtype].array.name;
  if (kind !== expected && kind !== ALSO_HELD_BY[dtype]) {
    throw new TypeError(`${describe(dtype, shape)}: expected its data as ${expected}, got ${kind}`);
  }
  if (data.byteLength !== size) {
    throw new RangeError(`${describe(dtype, shape)}: expected ${size} bytes of data, got ${data.byteLength}`);
  }
  return new Uint8Array(data.buffer, data.byteOffset, size);
}
