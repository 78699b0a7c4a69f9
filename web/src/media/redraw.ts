import { type ImageSource, isImageData, type Size, takingPixels } from "./source.js";

export type Picture = Exclude<ImageSource, GPUTexture>;

/** On the CPU, since it is drawn only to be read. */
export function newCanvas([width, height]: Size): OffscreenCanvasRenderingContext2D {
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  if (!context) throw new RangeError(`the image is ${width}×${height}, and the browser has no canvas of that size`);
  context.globalCompositeOperation = "copy";
  return context;
}

/** Fills a canvas with the picture as a page would show it: cropped, turned, and in sRGB. */
export function redraw(context: OffscreenCanvasRenderingContext2D, picture: Picture): void {
  if (isImageData(picture)) context.putImageData(picture, 0, 0);
  else context.drawImage(picture, 0, 0, context.canvas.width, context.canvas.height);
}

export function srgbBytesOf(picture: Picture, size: Size): Uint8Array {
  const context = newCanvas(size);
  redraw(context, picture);
  return new Uint8Array(takingPixels(() => context.getImageData(0, 0, ...size)).data.buffer);
}
