import { LAYOUTS } from "../base/dtype.js";
import type { Engine } from "../runtime/engine.js";
import { Batch } from "../gpu/commands.js";
import { CoreStorage, ReadHistory } from "../runtime/core_storage.js";
import { HostStorage } from "../runtime/host_storage.js";
import { Packer } from "./packer.js";
import { rasterOf, RasterSender } from "./raster.js";
import { srgbBytesOf } from "./redraw.js";
import { bytesAtHand, type ImageSource, isTexture, type Size, sizeOf } from "./source.js";

type Filling = (buffer: GPUBuffer) => void;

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

const fits = ({ gpu }: Engine, size: Size) => Math.max(...size) <= gpu.limits.maxTextureDimension2D;

function packing(engine: Engine, source: ImageSource, size: Size): Filling {
  const packer = packerOf(engine);
  const texture = packer.textureOf(source, size);
  return (buffer) => engine.device.commands.pass((pass) => packer.pack(pass, texture, buffer));
}

/** The browser takes several times as long over bytes that are at hand, so only others are left to it. */
function filling(engine: Engine, source: ImageSource, size: Size, raster: VideoFrame | undefined): Filling {
  const bytes =
    bytesAtHand(source) ?? (isTexture(source) || fits(engine, size) ? undefined : srgbBytesOf(source, size));
  if (bytes) return (buffer) => engine.device.uploads.write(buffer, bytes);
  if (!raster) return packing(engine, source, size);
  return (buffer) => {
    if (!senderOf(engine).send(raster, buffer)) packing(engine, source, size)(buffer);
  };
}

/** The source as it now is, as pixels on the GPU. */
export function uploadPixels(engine: Engine, source: ImageSource): CoreStorage {
  const [width, height] = sizeOf(source);
  const { maxStorageBufferBindingSize, maxBufferSize } = engine.gpu.limits;
  const most = Math.floor(Math.min(maxStorageBufferBindingSize, maxBufferSize) / 4);
  if (width * height > most) throw new RangeError(`the image is ${width}×${height}; this GPU takes ${most} pixels`);
  const shape = [1, height, width, 4];
  const { core, device } = engine;
  const batch = new Batch();
  const raster = fits(engine, [width, height]) ? rasterOf(source, [width, height]) : undefined;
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
  const bytes = bytesAtHand(source)?.slice() ?? srgbBytesOf(source, [width, height]);
  return new HostStorage("uint8", shape, bytes);
}
