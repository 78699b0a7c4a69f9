import { Engine } from "../engine.js";
import { defaultDevice } from "../gpu/default_device.js";
import { CoreStorage } from "../storage.js";
import { Tensor } from "../tensor.js";
import type { ImageSource } from "./source.js";
import { runStep } from "./step.js";
import { uploadPixels } from "./upload.js";

export interface DeviceOption {
  /** By default that of the tensors given, or else `defaultDevice()`. */
  readonly device?: GPUDevice | undefined;
}

export const isPixels = ({ dtype, shape }: Tensor) => dtype === "uint8" && shape.length === 4 && shape[3] === 4;

/**
 * RGBA bytes on the GPU, uint8[batch,height,width,4], from a frame or from a tensor with 1, 3 or 4 channels. A tensor's
 * floats run from 0 to 1, and its integers from 0 to 255.
 */
export async function toPixels(image: Tensor | ImageSource, { device }: DeviceOption = {}): Promise<Tensor<"uint8">> {
  if (!(image instanceof Tensor)) return uploadPixels(await Engine.on(device ?? (await defaultDevice())), image);
  const isInPlace = image.storage instanceof CoreStorage && (image.location === "gpu" || !device);
  if (isPixels(image) && isInPlace) return image.held() as Tensor<"uint8">;
  const attributes = isPixels(image) ? { channels_last: 1 } : undefined;
  const [pixels] = await runStep({ operator: "kiln.ToPixels", attributes, inputs: { image } }, device);
  return pixels as Tensor<"uint8">;
}
