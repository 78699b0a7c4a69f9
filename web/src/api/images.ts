import { type Canvas, paint } from "../media/canvas.js";
import { deviceOf } from "../media/operator.js";
import { pixelsOf } from "../media/pixels.js";
import type { ImageSource } from "../media/source.js";
import type { CoreStorage } from "../runtime/core_storage.js";
import type { Storage } from "../runtime/storage.js";
import { Tensor } from "./tensor.js";

/** @inline */
export interface DeviceOption {
  /** By default that of the tensors given, or else `defaultDevice()`. */
  readonly device?: GPUDevice | undefined;
}

/** The options of {@link draw}. */
export interface DrawOptions extends DeviceOption {
  /** A mask of any size, stretched over the image as its opacity. */
  readonly alpha?: Tensor;
}

/** @internal */
export const unwrapped = (image: Tensor | ImageSource): Storage | ImageSource =>
  image instanceof Tensor ? image.storage : image;

/**
 * RGBA bytes on the GPU, uint8[batch,height,width,4], from a frame or from a tensor with 1, 3 or 4 channels. A tensor's
 * floats run from 0 to 1, and its integers from 0 to 255.
 */
export async function toPixels(image: Tensor | ImageSource, { device }: DeviceOption = {}): Promise<Tensor<"uint8">> {
  return new Tensor("uint8", await pixelsOf(unwrapped(image), device));
}

/**
 * Shows a frame, or a tensor as `toPixels` sees it, on a canvas, which takes its size. Nothing is read back, and it
 * resolves once the GPU has made the picture, and rejects if that failed.
 */
export async function draw(canvas: Canvas, image: Tensor | ImageSource, options: DrawOptions = {}): Promise<void> {
  const images = (options.alpha ? [image, options.alpha] : [image]).map(unwrapped);
  const { device = deviceOf(...images) } = options;
  const layers = await Promise.allSettled(images.map((one) => pixelsOf(one, device)));
  let painted;
  try {
    const [pixels, mask] = layers.map((layer) => {
      if (layer.status === "rejected") throw layer.reason;
      return layer.value;
    });
    painted = paint(canvas, pixels as CoreStorage, mask);
  } finally {
    for (const layer of layers) if (layer.status === "fulfilled") layer.value.release();
  }
  await painted;
}
