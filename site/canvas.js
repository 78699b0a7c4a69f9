// Pictures into tensors and onto a canvas. Kiln's `toPixels` and `draw` need WebGPU, so without it a 2D canvas does this.
import { draw, Tensor, toPixels } from "./kiln/index.js";
import { backend } from "./shell.js";

/** The longer side that a frame is shrunk to for the CPU. */
const CPU_SIDE = 640;

function shrunk(picture) {
  const scale = Math.min(CPU_SIDE / Math.max(picture.width, picture.height), 1);
  const [width, height] = [picture.width, picture.height].map((side) => Math.ceil(side * scale));
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.drawImage(picture, 0, 0, width, height);
  return new Tensor("uint8", context.getImageData(0, 0, width, height).data, [1, height, width, 4]);
}

async function imageDataOf(tensor) {
  // `toPixels` takes any tensor that no session has made to the GPU.
  const isPixels = tensor.dtype === "uint8" && tensor.shape.length === 4 && tensor.shape[3] === 4;
  const pixels = isPixels ? tensor : await toPixels(tensor);
  try {
    return new ImageData(new Uint8ClampedArray((await pixels.read()).buffer), pixels.shape[2]);
  } finally {
    if (!isPixels) pixels.dispose();
  }
}

/** A grey mask as a canvas of that opacity. */
function stencilOf(mask) {
  for (let i = 0; i < mask.data.length; i += 4) mask.data[i + 3] = mask.data[i];
  const stencil = new OffscreenCanvas(mask.width, mask.height);
  stencil.getContext("2d").putImageData(mask, 0, 0);
  return stencil;
}

async function drawIn2d(canvas, image, { alpha } = {}) {
  const [picture, mask] = [await imageDataOf(image), alpha && (await imageDataOf(alpha))];
  const { width, height } = picture;
  const context = Object.assign(canvas, { width, height }).getContext("2d");
  context.putImageData(picture, 0, 0);
  context.globalCompositeOperation = "destination-in";
  if (mask) context.drawImage(stencilOf(mask), 0, 0, width, height);
}

/** As `toPixels`, for an ImageBitmap. */
export const capture = async (picture) => ((await backend) === "gpu" ? toPixels : shrunk)(picture);

/** As `draw`, for a tensor. */
export const paint = async (...what) => ((await backend) === "gpu" ? draw : drawIn2d)(...what);
