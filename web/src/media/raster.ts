import type { Engine } from "../runtime/engine.js";
import { PIECE } from "../gpu/uploads.js";
import code from "./from_bgr.wgsl";
import type { ImageSource, Size } from "./source.js";

const LEAST_PIXELS = 1 << 20;
const THREADS = 128;

interface Oriented {
  readonly rotation?: number;
  readonly flip?: boolean;
}

function isOpaque(pixels: Int32Array): boolean {
  let common = -1;
  for (let i = 0; i < pixels.length; i++) common &= pixels[i] as number;
  return common >>> 24 === 255;
}

function copyRect(frame: VideoFrame, into: Int32Array, y: number, width: number): void {
  frame.copyTo(into, { rect: { x: 0, y, width, height: into.length / width } }).catch(() => undefined);
}

/** Fills `band` with the rows from `y` on, and says whether they are there and opaque. */
function copyOpaqueRows(frame: VideoFrame, band: Int32Array, y: number): boolean {
  // A copy that did not happen leaves this pixel translucent.
  band.fill(0, -1);
  copyRect(frame, band, y, frame.codedWidth);
  return isOpaque(frame.format === "BGRX" ? band.subarray(-1) : band);
}

function holdsPlainBgr(frame: VideoFrame & Oriented, [width, height]: Size): boolean {
  const { format, colorSpace, rotation, flip } = frame;
  if (format !== "BGRX" && format !== "BGRA") return false;
  if (colorSpace.primaries !== "bt709" || colorSpace.transfer !== "iec61966-2-1") return false;
  if (rotation !== 0 || flip !== false || frame.codedWidth !== width || frame.codedHeight !== height) return false;
  // A browser may copy after the call has returned, which is too late.
  const corner = new Int32Array(1);
  copyRect(frame, corner, 0, 1);
  return isOpaque(corner);
}

/** A frame, for the caller to close, if the source is a large bitmap whose sRGB bytes are at hand. */
export function rasterOf(source: ImageSource, size: Size): VideoFrame | undefined {
  if (size[0] * size[1] < LEAST_PIXELS) return undefined;
  let frame;
  try {
    // Where the GPU's own pictures are BGR too, nothing tells them from the CPU's, and a copy would read them back.
    const isBgrOnCpu = navigator.gpu.getPreferredCanvasFormat() === "rgba8unorm";
    if (isBgrOnCpu && source instanceof ImageBitmap) frame = new VideoFrame(source, { timestamp: 0 });
  } catch {
    // The browser's own copy works without these classes, and names the cause where the picture is at fault.
  }
  if (frame && holdsPlainBgr(frame, size)) return frame;
  frame?.close();
  return undefined;
}

/** Sends such frames through the staging buffers of inputs, where the browser would make new ones for each copy. */
export class RasterSender {
  readonly #engine: Engine;
  readonly #pipeline: GPUComputePipeline;

  constructor(engine: Engine) {
    const { gpu } = (this.#engine = engine);
    this.#pipeline = gpu.createComputePipeline({
      layout: "auto",
      compute: { module: gpu.createShaderModule({ code }), entryPoint: "main" },
    });
  }

  /** Gives up at a translucent pixel, since a frame does not say whether its colours are multiplied by alpha. */
  send(frame: VideoFrame, buffer: GPUBuffer): boolean {
    const { codedWidth: width, codedHeight: height } = frame;
    const { gpu, device } = this.#engine;
    const rows = Math.floor(PIECE / 4 / width);
    for (let y = 0; y < height; y += rows) {
      const size = 4 * Math.min(rows, height - y) * width;
      const copy = (piece: Uint8Array) => copyOpaqueRows(frame, new Int32Array(piece.buffer), y);
      if (!device.uploads.writeMade(buffer, 4 * y * width, size, copy)) return false;
    }
    const entries = [{ binding: 0, resource: { buffer, size: 4 * width * height } }];
    device.commands.pass((pass) => {
      pass.setPipeline(this.#pipeline);
      pass.setBindGroup(0, gpu.createBindGroup({ layout: this.#pipeline.getBindGroupLayout(0), entries }));
      pass.dispatchWorkgroups(Math.ceil(width / THREADS), height);
    });
    return true;
  }
}
