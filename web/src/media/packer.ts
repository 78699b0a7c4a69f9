import { IS_WEBKIT } from "../base/browser.js";
import { keepSweeping } from "../base/sweeps.js";
import code from "./pack.wgsl";
import { newCanvas, type Picture, redraw } from "./redraw.js";
import { classOf, type ImageSource, isTexture, type Size, takingPixels } from "./source.js";

/** As in pack.wgsl. */
const TILE = { width: 16, height: 8 };
const KEPT_FRAMES = 4;

/**
 * The classes that reach a texture by way of a 2D canvas. Those that the browser refuses join them, as video does in
 * Firefox. WebKit takes these, but copies their raw bytes, and bounds an image by the size at which it is laid out.
 */
const redrawn = new Set(IS_WEBKIT ? ["HTMLImageElement", "HTMLVideoElement", "VideoFrame", "ImageData"] : []);

/** What pictures of one size pass through. */
interface Frame {
  readonly texture: GPUTexture;
  canvas?: OffscreenCanvasRenderingContext2D | undefined;
  isStale: boolean;
}

/** Brings one device's frames into buffers. */
export class Packer {
  readonly #gpu: GPUDevice;
  readonly #pipeline: GPUComputePipeline;
  /** The latest made last. */
  readonly #frames: Frame[] = [];

  constructor(gpu: GPUDevice) {
    this.#gpu = gpu;
    this.#pipeline = gpu.createComputePipeline({
      layout: "auto",
      compute: { module: gpu.createShaderModule({ code }), entryPoint: "main" },
    });
  }

  /** The texture holds the frame until the next call. */
  textureOf(source: ImageSource, size: Size): GPUTexture {
    if (isTexture(source)) return source;
    const frame = this.#frameOf(size);
    takingPixels(() => this.#fill(frame, source, size));
    return frame.texture;
  }

  #frameOf([width, height]: Size): Frame {
    let frame = this.#frames.find(({ texture }) => texture.width === width && texture.height === height);
    if (!frame) {
      const usage = GPUTextureUsage.COPY_DST | GPUTextureUsage.RENDER_ATTACHMENT | GPUTextureUsage.TEXTURE_BINDING;
      const texture = this.#gpu.createTexture({ size: [width, height], format: "rgba8unorm", usage });
      frame = { texture, isStale: false };
      if (this.#frames.push(frame) > KEPT_FRAMES) this.#frames.shift()?.texture.destroy();
    }
    frame.isStale = false;
    keepSweeping(this.#sweep);
    return frame;
  }

  #fill(frame: Frame, picture: Picture, size: Size): void {
    const { texture } = frame;
    const copy = (source: Picture) => this.#gpu.queue.copyExternalImageToTexture({ source }, { texture }, [...size]);
    if (!redrawn.has(classOf(picture))) {
      try {
        return copy(picture);
      } catch (error) {
        if (!(error instanceof TypeError)) throw error;
        redrawn.add(classOf(picture));
      }
    }
    const context = frame.canvas ?? newCanvas(size);
    // A picture from another origin spoils a canvas for good, so it is kept only if the copy succeeds.
    frame.canvas = undefined;
    redraw(context, picture);
    copy(context.canvas);
    frame.canvas = context;
  }

  readonly #sweep = () => {
    for (const frame of this.#frames.splice(0)) {
      if (frame.isStale) frame.texture.destroy();
      else this.#frames.push(frame);
      frame.isStale = true;
    }
    return this.#frames.length > 0;
  };

  pack(pass: GPUComputePassEncoder, texture: GPUTexture, buffer: GPUBuffer): void {
    const { width, height } = texture;
    const entries = [
      { binding: 0, resource: texture.createView({ dimension: "2d", arrayLayerCount: 1 }) },
      { binding: 1, resource: { buffer, size: 4 * width * height } },
    ];
    pass.setPipeline(this.#pipeline);
    pass.setBindGroup(0, this.#gpu.createBindGroup({ layout: this.#pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(Math.ceil(width / TILE.width), Math.ceil(height / TILE.height));
  }
}
