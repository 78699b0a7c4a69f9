import { defaultDevice } from "../gpu/default_device.js";
import { CoreStorage } from "../runtime/core_storage.js";
import { Engine } from "../runtime/engine.js";
import { Storage } from "../runtime/storage.js";
import { runOperator } from "./operator.js";
import type { ImageSource } from "./source.js";
import { uploadPixels } from "./upload.js";

const isPixels = ({ dtype, shape }: Storage) => dtype === "uint8" && shape.length === 4 && shape[3] === 4;

/** RGBA bytes in the core, uint8[batch,height,width,4], for the caller to release. */
export async function pixelsOf(image: Storage | ImageSource, device?: GPUDevice): Promise<CoreStorage> {
  if (!(image instanceof Storage)) return uploadPixels(await Engine.on(device ?? (await defaultDevice())), image);
  const isInPlace = image instanceof CoreStorage && (image.location === "gpu" || !device);
  if (isPixels(image) && isInPlace) return image.retain();
  const attributes = isPixels(image) ? { channels_last: 1 } : undefined;
  const [pixels] = await runOperator({ type: "kiln.ToPixels", attributes, inputs: { image } }, device);
  return pixels as CoreStorage;
}
