import { bytesOf, LAYOUTS } from "../base/dtype.js";
import type { Engine } from "../runtime/engine.js";
import { Batch } from "../gpu/commands.js";
import { CoreStorage, ReadHistory } from "../runtime/core_storage.js";
import { HostStorage } from "../runtime/host_storage.js";
import { keepSweeping } from "../base/sweeps.js";
import code from "./pack.wgsl";
import { rasterOf, RasterSender } from "./raster.js";
import { holdsSrgbBytes, type ImageSource, isTexture, type Size, sizeOf, takingPixels } from "./source.js";

type Filling = (buffer: GPUBuffer) => void;

const TILE = 16;
const KEPT_TEXTURES = 4;

/** Brings one device's frames into buffers. */
class Packer {
  readonly #gpu: GPUDevice;
  readonly #pipeline: GPUComputePipeline;
  /** The latest made last. */
  readonly #textures: GPUTexture[] = [];
  /** Those that have been used since the last sweep. */
  readonly #used = new Set<GPUTexture>();

  constructor(gpu: GPUDevice) {
    this.#gpu = gpu;
    this.#pipeline = gpu.createComputePipeline({
      layout: "auto",
      compute: { module: gpu.createShaderModule({ code }) },
    });
  }

  /** The texture holds the frame until the next call. */
  textureOf(source: ImageSource, [width, height]: Size): GPUTexture {
    if (isTexture(source)) return source;
    let texture = this.#textures.find((kept) => kept.width === width && kept.height === height);
    if (!texture) {
      const usage = GPUTextureUsage.COPY_DST | GPUTextureUsage.RENDER_ATTACHMENT | GPUTextureUsage.TEXTURE_BINDING;
      texture = this.#gpu.createTexture({ size: [width, height], format: "rgba8unorm", usage });
      if (this.#textures.push(texture) > KEPT_TEXTURES) this.#textures.shift()?.destroy();
    }
    this.#used.add(texture);
    keepSweeping(this.#sweep);
    takingPixels(() => this.#gpu.queue.copyExternalImageToTexture({ source }, { texture }, [width, height]));
    return texture;
  }

  readonly #sweep = () => {
    for (const texture of this.#textures.splice(0)) {
      if (this.#used.has(texture)) this.#textures.push(texture);
      else texture.destroy();
    }
    this.#used.clear();
    return this.#textures.length > 0;
  };

  pack(pass: GPUComputePassEncoder, texture: GPUTexture, buffer: GPUBuffer): void {
    const { width, height } = texture;
    const entries = [
      { binding: 0, resource: texture.createView({ dimension: "2d", arrayLayerCount: 1 }) },
      { binding: 1, resource: { buffer, size: 4 * width * height } },
    ];
    pass.setPipeline(this.#pipeline);
    pass.setBindGroup(0, this.#gpu.createBindGroup({ layout: this.#pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(Math.ceil(width / TILE), Math.ceil(height / TILE));
  }
}

/** Makes something once for each engine, when it is first needed. */
function perEngine<T>(make: (engine: Engine) => T): (engine: Engine) => T {
  const made = new WeakMap<Engine, T>();
  return (engine) => {
    const value = made.get(engine) ?? make(engine);
    made.set(engine, value);
    return value;
  };
}

const packerOf = perEngine(({ gpu }) => new Packer(gpu));
const senderOf = perEngine((engine) => new RasterSender(engine));

function packing(engine: Engine, source: ImageSource, size: Size): Filling {
  const packer = packerOf(engine);
  const texture = packer.textureOf(source, size);
  return (buffer) => engine.device.commands.pass((pass) => packer.pack(pass, texture, buffer));
}

/** The browser takes several times as long over bytes that are at hand, so only others are left to it. */
function filling(engine: Engine, source: ImageSource, size: Size, raster: VideoFrame | undefined): Filling {
  if (holdsSrgbBytes(source)) {
    const { data } = source;
    return (buffer) => engine.device.uploads.write(buffer, new Uint8Array(data.buffer, data.byteOffset, data.length));
  }
  if (!raster) return packing(engine, source, size);
  return (buffer) => {
    if (!senderOf(engine).send(raster, buffer)) packing(engine, source, size)(buffer);
  };
}

/** The source as it now is, as pixels on the GPU. */
export function uploadPixels(engine: Engine, source: ImageSource): CoreStorage {
  const [width, height] = sizeOf(source);
  const { maxTextureDimension2D: side, maxStorageBufferBindingSize: bytes } = engine.gpu.limits;
  if (Math.max(width, height) > side || 4 * width * height > bytes) {
    throw new RangeError(`the image is ${width}×${height}; this GPU takes ${side} pixels a side, ${bytes / 4} in all`);
  }
  const shape = [1, height, width, 4];
  const { core, device } = engine;
  const batch = new Batch();
  const raster = rasterOf(source, [width, height]);
  let tensor;
  try {
    tensor = device.commands.batch(batch, () => {
      const fill = filling(engine, source, [width, height], raster);
      core.putShape(shape);
      const made = core.call("allocateTensor", LAYOUTS.uint8.code, shape.length, false);
      fill(engine.bufferOf(made));
      return made;
    });
  } finally {
    raster?.close();
  }
  const output = { engine, tensor, memory: "gpu" as const, history: new ReadHistory(), staged: undefined };
  return new CoreStorage("uint8", shape, output, batch.check);
}

/** The same on the CPU, for a session that has no GPU. */
export function copyPixels(source: ImageSource): HostStorage {
  const [width, height] = sizeOf(source);
  if (isTexture(source)) throw new TypeError("a session on the CPU cannot take a GPUTexture");
  const shape = [1, height, width, 4];
  if (source instanceof ImageData)
    return new HostStorage("uint8", shape, bytesOf("uint8", new Uint8Array(source.data), shape));
  const context = new OffscreenCanvas(width, height).getContext("2d") as OffscreenCanvasRenderingContext2D;
  context.drawImage(source, 0, 0);
  return copyPixels(takingPixels(() => context.getImageData(0, 0, width, height)));
}
