import code from "./copy.wgsl";

const BYTES_PER_WORKGROUP = 256;
/** Within the default limits on a binding's size and on the count of workgroups. */
const PART = 8 << 20;

const pipelines = new WeakMap<GPUDevice, GPUComputePipeline>();

/** A place in a buffer with the usage STORAGE. The offset is a multiple of 256. */
export interface Place {
  readonly buffer: GPUBuffer;
  readonly offset: number;
}

/** Copies to or from a buffer of the application's that lacks the usage for `copyBufferToBuffer`. */
export function copyByShader(
  device: GPUDevice,
  encoder: GPUCommandEncoder,
  from: Place,
  to: Place,
  size: number,
): void {
  const pipeline =
    pipelines.get(device) ??
    device.createComputePipeline({ layout: "auto", compute: { module: device.createShaderModule({ code }) } });
  pipelines.set(device, pipeline);
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  for (let start = 0; start < size; start += PART) {
    const part = Math.min(PART, size - start);
    const entries = [from, to].map(({ buffer, offset }, binding) => ({
      binding,
      resource: { buffer, offset: offset + start, size: part },
    }));
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(Math.ceil(part / BYTES_PER_WORKGROUP));
  }
  pass.end();
}
