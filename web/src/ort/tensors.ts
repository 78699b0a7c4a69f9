import { Tensor as OrtTensor } from "onnxruntime-common";

import { type DType, Tensor } from "../index.js";

/** Kiln's tensor behind each of ONNX Runtime's that is, or has been, on the GPU. */
const behind = new WeakMap<OrtTensor, Tensor>();

const sameShape = (a: readonly number[], b: readonly number[]) =>
  a.length === b.length && a.every((size, axis) => size === b[axis]);

// Up to version 1.15 `data` was a tensor's own, and programs of that time copy tensors with Object.assign or postMessage.
// onnxruntime-common now keeps it in `cpuData`, so the first assignment to that makes both.
const ownData: PropertyDescriptor = {
  ...Object.getOwnPropertyDescriptor(OrtTensor.prototype, "data"),
  set(this: { cpuData: unknown }, data: unknown) {
    this.cpuData = data;
  },
  enumerable: true,
};
Object.defineProperty(OrtTensor.prototype, "cpuData", {
  configurable: true,
  set(this: OrtTensor, value: unknown) {
    Object.defineProperty(this, "cpuData", { value, writable: true, enumerable: true, configurable: true });
    if (value) Object.defineProperty(this, "data", ownData);
  },
});

/** Whether it is in WebGL's or WebNN's memory, and so must be downloaded first. */
export const isElsewhere = (value: OrtTensor | undefined): boolean =>
  value?.location === "texture" || value?.location === "ml-tensor";

/** `value` may come from another copy of onnxruntime-common, of any version. */
export function fromOrt(value: OrtTensor): Tensor {
  const { location, type, dims } = (value as OrtTensor | undefined) ?? {};
  if (!type || !dims) throw new TypeError("expected a Tensor");
  if (location === "none") throw new Error("the tensor is disposed");

  if (location !== "gpu-buffer") return new Tensor<DType>(type, value.data, dims);
  const known = behind.get(value);
  // Programs reshape a tensor by assigning to its dims.
  if (known) return sameShape(known.shape, dims) ? known : known.reshaped(dims);
  const wrapped = Tensor.fromGpuBuffer(type, value.gpuBuffer, dims);
  behind.set(value, wrapped);
  return wrapped;
}

/** As ONNX Runtime holds them: float16 as Float16Array where that exists, and int4 as Int8Array. */
async function readAsOrt(tensor: Tensor): Promise<OrtTensor> {
  const data = await tensor.read();
  const held = tensor.dtype === "int4" ? new Int8Array(data.buffer) : data;
  return new OrtTensor(tensor.dtype as OrtTensor.Type, held, [...tensor.shape]);
}

/** Takes ownership of `tensor`. */
export function toOrtOnCpu(tensor: Tensor): Promise<OrtTensor> {
  const reading = readAsOrt(tensor);
  tensor.dispose();
  return reading;
}

/** Takes ownership of `tensor`. */
export function toOrtOnGpu(tensor: Tensor): OrtTensor {
  // onnxruntime-common wants the buffer at once and knows few types on the GPU. Asking Kiln for a buffer can cost a
  // copy, so both are put right afterwards.
  const value = OrtTensor.fromGpuBuffer(undefined as unknown as GPUBuffer, {
    dataType: "uint8",
    dims: [...tensor.shape],
    download: async () => (await readAsOrt(tensor)).data as Uint8Array,
    dispose: () => tensor.dispose(),
  });
  Object.defineProperties(value, { type: { value: tensor.dtype }, gpuBuffer: { get: () => tensor.gpuBuffer } });
  behind.set(value, tensor);
  return value;
}

/** Fills a tensor that the program has allocated for an output. Takes ownership of `tensor`. */
export async function fill(target: OrtTensor, tensor: Tensor): Promise<OrtTensor> {
  try {
    if (target.type !== tensor.dtype || !sameShape(target.dims, tensor.shape)) {
      const [made, given] = [`${tensor.dtype}[${tensor.shape.join()}]`, `${target.type}[${target.dims.join()}]`];
      throw new Error(`the run made ${made}, but the tensor given for it is ${given}`);
    }
    if (target.location === "gpu-buffer") {
      if (!(target.gpuBuffer.usage & (GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST))) {
        throw new TypeError("the GPUBuffer given for it has neither the usage STORAGE nor COPY_DST");
      }
      await tensor.copyTo(target.gpuBuffer);
    } else if (target.type === "string") {
      Object.assign(target.data, await tensor.read("string"));
    } else {
      const [from, to] = [await tensor.read(), target.data as ArrayBufferView];
      new Uint8Array(to.buffer, to.byteOffset, to.byteLength).set(new Uint8Array(from.buffer));
    }
    return target;
  } finally {
    tensor.dispose();
  }
}
