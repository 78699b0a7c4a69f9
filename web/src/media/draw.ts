import { describe } from "../dtype.js";

import { Batch } from "../gpu/commands.js";
import { CoreStorage } from "../storage.js";
import type { Tensor } from "../tensor.js";
import code from "./draw.wgsl";
import { type DeviceOption, toPixels } from "./pixels.js";
import type { ImageSource, Size } from "./source.js";
import { deviceOf } from "./step.js";

type Canvas = HTMLCanvasElement | OffscreenCanvas;

export interface DrawOptions extends DeviceOption {
  /** A mask of any size, stretched over the image as its opacity. */
  readonly alpha?: Tensor;
}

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
      vertex: { module },
      fragment: { module, targets: [{ format }] },
    });
    this.#sizes = gpu.createBuffer({ size: 16, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
  }

  paint(image: CoreStorage, mask: CoreStorage | undefined): void {
    const { gpu } = this;
    const { canvas } = this.#context;
    const [width, height] = sizeOf(image);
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

function paint(canvas: Canvas, image: CoreStorage, mask: CoreStorage | undefined): Promise<void> {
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

/**
 * Shows a frame, or a tensor as `toPixels` sees it, on a canvas, which takes its size. Nothing is read back, and it
 * resolves once the GPU has made the picture, and rejects if that failed.
 */
export async function draw(canvas: Canvas, image: Tensor | ImageSource, options: DrawOptions = {}): Promise<void> {
  const { alpha, device = deviceOf(image, alpha) } = options;
  const layers = await Promise.allSettled((alpha ? [image, alpha] : [image]).map((one) => toPixels(one, { device })));
  let painted;
  try {
    const [pixels, mask] = layers.map((layer) => {
      if (layer.status === "rejected") throw layer.reason;
      const { storage } = layer.value;
      if (!(storage instanceof CoreStorage)) throw new Error("internal error in Kiln: pixels are not in the core");
      return storage;
    });
    painted = paint(canvas, pixels as CoreStorage, mask);
  } finally {
    for (const layer of layers) if (layer.status === "fulfilled") layer.value.dispose();
  }
  await painted;
}
