/** A picture or a frame of video. */
export type ImageSource =
  | HTMLVideoElement
  | HTMLImageElement
  | HTMLCanvasElement
  | OffscreenCanvas
  | VideoFrame
  | ImageBitmap
  | ImageData
  | GPUTexture;

export type Size = readonly [width: number, height: number];

const HAVE_CURRENT_DATA = 2;
const COLOUR_FORMAT = /^(rgba|bgra|rgb10a2)\d*(unorm|float)$/;

function videoSize(video: HTMLVideoElement): Size {
  if (video.error) throw new Error(`the video cannot be played: ${video.error.message || `error ${video.error.code}`}`);
  if (video.readyState < HAVE_CURRENT_DATA) {
    throw new Error("the video has no frame yet; wait for its loadeddata event, or use requestVideoFrameCallback");
  }
  return [video.videoWidth, video.videoHeight];
}

function textureSize(texture: GPUTexture): Size {
  if (texture.dimension !== "2d" || texture.sampleCount > 1 || !COLOUR_FORMAT.test(texture.format)) {
    throw new TypeError(`expected a 2D GPUTexture with one sample, in a format like rgba8unorm, got ${texture.format}`);
  }
  if (!(texture.usage & GPUTextureUsage.TEXTURE_BINDING)) {
    throw new TypeError("expected a GPUTexture with the usage TEXTURE_BINDING");
  }
  return [texture.width, texture.height];
}

const plainSize = ({ width, height }: ImageData): Size => [width, height];

/** By class name, since not every class exists in every scope. Each has its reason for being empty. */
const KINDS: Partial<Record<string, readonly [size: (source: never) => Size, empty: string]>> = {
  HTMLVideoElement: [videoSize, "the video has no picture"],
  HTMLImageElement: [
    (image: HTMLImageElement) => (image.complete ? [image.naturalWidth, image.naturalHeight] : [0, 0]),
    "the image has not loaded; await its decode()",
  ],
  VideoFrame: [(frame: VideoFrame) => [frame.displayWidth, frame.displayHeight], "the VideoFrame is closed"],
  ImageBitmap: [plainSize, "the ImageBitmap is closed"],
  HTMLCanvasElement: [plainSize, "the canvas has no pixels"],
  OffscreenCanvas: [plainSize, "the canvas has no pixels"],
  ImageData: [plainSize, "the ImageData has no pixels"],
  GPUTexture: [textureSize, "the GPUTexture has no pixels"],
};

export const classOf = (value: unknown) => Object.prototype.toString.call(value).slice("[object ".length, -1);

export const isImageSource = (value: unknown): value is ImageSource => classOf(value) in KINDS;
export const isTexture = (source: ImageSource): source is GPUTexture => classOf(source) === "GPUTexture";
export const isImageData = (source: ImageSource): source is ImageData => classOf(source) === "ImageData";

/** The source's own bytes, if it has them as RGBA in sRGB. */
export function bytesAtHand(source: ImageSource): Uint8Array | undefined {
  if (!isImageData(source)) return undefined;
  const { data, width, height } = source;
  // Firefox has only sRGB, and does not say so.
  const { colorSpace = "srgb" } = source as Partial<ImageData>;
  if (colorSpace !== "srgb" || data.byteLength !== 4 * width * height) return undefined;
  return new Uint8Array(data.buffer, data.byteOffset, data.length);
}

/** Throws, with the cause, where the source has no picture to give. */
export function sizeOf(source: ImageSource): Size {
  const kind = KINDS[classOf(source)];
  if (!kind) throw new TypeError(`expected a Tensor, a video, an image, a canvas or a texture, got ${classOf(source)}`);
  const size = kind[0](source as never);
  if (size.includes(0)) throw new Error(kind[1]);
  return size;
}

/** Runs an action that takes a source's pixels, which browsers allow only for those of the page's own origin. */
export function takingPixels<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    if (!(error instanceof DOMException && error.name === "SecurityError")) throw error;
    const cure = 'serve it with Access-Control-Allow-Origin, and set crossOrigin = "anonymous"';
    throw new Error(`the image is cross-origin, so the browser keeps its pixels from the page; ${cure}`, {
      cause: error,
    });
  }
}
