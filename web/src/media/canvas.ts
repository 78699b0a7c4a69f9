import { describe } from "../base/dtype.js";
import { Batch } from "../gpu/commands.js";
import type { CoreStorage } from "../runtime/core_storage.js";
import code from "./draw.wgsl";
import type { Size } from "./source.js";

/** @inline */
export type Canvas = HTMLCanvasElement | OffscreenCanvas;

/** A canvas that is set up for one device. */
class Surface {
  readonly #context: GPUCanvasContext;
  readonly #pipeline: GPURenderPipeline;
  readonly #sizes: GPUBuffer;

  constructor(
    canvas: Canvas,
    readonly gpu: GPUDevice,
  ) {
    const context = (canvas as OffscreenCanvas).getContext("webgpu");
    if (!context) throw new Error("the canvas already has a 2D or WebGL context; Kiln draws with WebGPU");
    const format = navigator.gpu.getPreferredCanvasFormat();
    context.configure({ device: gpu, format, alphaMode: "premultiplied" });
    const module = gpu.createShaderModule({ code });
    this.#context = context;
    this.#pipeline = gpu.createRenderPipeline({
      layout: "auto",
      vertex: { module, entryPoint: "cover" },
      fragment: { module, entryPoint: "paint", targets: [{ format }] },
    });
    this.#sizes = gpu.createBuffer({ size: 16, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
  }

  paint(image: CoreStorage, mask: CoreStorage | undefined): void {
    const { gpu } = this;
    const { canvas } = this.#context;
    const [width, height] = sizeOf(image);
    const side = gpu.limits.maxTextureDimension2D;
    if (Math.max(width, height) > side) {
      throw new RangeError(`the image is ${width}×${height}; this GPU draws at most ${side} pixels a side`);
    }
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gpu.queue.writeBuffer(this.#sizes, 0, Int32Array.of(width, height, ...(mask ? sizeOf(mask) : [0, 0])));
    const buffers = [image, mask ?? image].map((pixels) => ({ buffer: pixels.dense(), size: pixels.size }));
    const entries = [{ buffer: this.#sizes }, ...buffers].map((resource, binding) => ({ binding, resource }));
    const view = this.#context.getCurrentTexture().createView();
    const encoder = gpu.createCommandEncoder();
    const pass = encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }] });
    pass.setPipeline(this.#pipeline);
    pass.setBindGroup(0, gpu.createBindGroup({ layout: this.#pipeline.getBindGroupLayout(0), entries }));
    pass.draw(3);
    pass.end();
    gpu.queue.submit([encoder.finish()]);
  }
}

function sizeOf({ dtype, shape }: CoreStorage): Size {
  const [batch, height, width] = shape;
  if (batch !== 1 || !height || !width)
    throw new RangeError(`expected one image to draw, got ${describe(dtype, shape)}`);
  return [width, height];
}

const surfaces = new WeakMap<Canvas, Surface>();

/** Resolves once the GPU has made the picture. */
export function paint(canvas: Canvas, image: CoreStorage, mask: CoreStorage | undefined): Promise<void> {
  const { gpu, device } = image.engine;
  const batch = new Batch();
  for (const { check } of mask ? [image, mask] : [image]) batch.add(check);
  device.commands.batch(batch, () => {
    let surface = surfaces.get(canvas);
    if (surface?.gpu !== gpu) surfaces.set(canvas, (surface = new Surface(canvas, gpu)));
    surface.paint(image, mask);
  });
  return device.finished(batch.check);
}
