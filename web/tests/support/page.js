// What the tests use inside the page.
import * as kiln from "/kiln/index.js";
import * as ort from "/kiln/ort.js";

export { kiln, ort };

export const load = (name, options) => kiln.Session.load(`/models/${name}.onnx`, options);
// With no provider named, the CPU back end would take the software adapter's place.
export const create = (name, options) =>
  ort.InferenceSession.create(`/models/${name}.onnx`, { executionProviders: ["webgpu", "wasm"], ...options });
export const loadDecoder = (options) =>
  kiln.Decoder.load("/models/summing_decoder.onnx", { encoder: "/models/negating_encoder.onnx", ...options });
export const ids = (tokens) => Array.fromAsync(tokens, ({ id }) => id);
export const bytes = async (file) => new Uint8Array(await (await fetch(`/models/${file}`)).arrayBuffer());
export const floats = (values, shape) => new kiln.Tensor("float32", Float32Array.from(values), shape);
export const ramp = (length, start = 0) => new Float32Array(length).map((_, i) => start + i);
export const list = async (tensor) => Array.from(await tensor.read(), Number);

/** The message of the error that `action` throws or rejects with. */
export async function failure(action) {
  try {
    await action();
    return "no error";
  } catch (error) {
    return error.message;
  }
}

export function gpuBuffer(device, values, usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC) {
  const buffer = device.createBuffer({ size: 4 * values.length, usage: usage | GPUBufferUsage.COPY_DST });
  device.queue.writeBuffer(buffer, 0, Float32Array.from(values));
  return buffer;
}

export async function readFloats(device, buffer, count) {
  const staging = device.createBuffer({ size: 4 * count, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, 4 * count);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  return [...new Float32Array(staging.getMappedRange())];
}

/** Runs `action` with a method replaced by `standIn`, which gets the real one first. */
export async function replacing(object, name, standIn, action) {
  const real = object[name];
  object[name] = function (...args) {
    return standIn.call(this, real.bind(this), ...args);
  };
  try {
    return await action();
  } finally {
    object[name] = real;
  }
}

/** How many of each WebGPU object `action` makes, and how often it submits work. */
export async function counting(action) {
  const counts = {};
  const watched = [
    ["buffers", GPUDevice, "createBuffer"],
    ["groups", GPUDevice, "createBindGroup"],
    ["pipelines", GPUDevice, "createComputePipelineAsync"],
    ["passes", GPUCommandEncoder, "beginComputePass"],
    ["submits", GPUQueue, "submit"],
  ];
  for (const [key, { prototype }, name] of watched) {
    counts[key] = 0;
    const count = (real, argument) => ((counts[key] += argument?.length === 0 ? 0 : 1), real(argument));
    action = replacing.bind(null, prototype, name, count, action);
  }
  await action();
  return counts;
}

/** What `action` gives, and how often it reads back more than the receipt of a submit. */
export async function countingReads(action) {
  let reads = 0;
  const count = function (map, mode, ...range) {
    reads += mode === GPUMapMode.READ && this.size > 256;
    return map(mode, ...range);
  };
  return { result: await replacing(GPUBuffer.prototype, "mapAsync", count, action), reads };
}

/** Runs `action` with its submit number `which` replaced by an empty one, as a GPU might. */
export function dropping(which, action) {
  let submits = 0;
  const submit = (real, commands) => real(commands.length > 0 && submits++ === which ? [] : commands);
  return replacing(GPUQueue.prototype, "submit", submit, action);
}

/** From now on, the returned function gives the bytes in buffers and textures that are made and not destroyed. */
export function watchMemory() {
  const live = new Map();
  for (const [make, { prototype }] of [
    ["createBuffer", GPUBuffer],
    ["createTexture", GPUTexture],
  ]) {
    const [create, destroy] = [GPUDevice.prototype[make], prototype.destroy];
    GPUDevice.prototype[make] = function (descriptor) {
      const made = create.call(this, descriptor);
      live.set(made, made.size ?? 4 * made.width * made.height);
      return made;
    };
    prototype.destroy = function () {
      live.delete(this);
      destroy.call(this);
    };
  }
  return () => [...live.values()].reduce((sum, size) => sum + size, 0);
}

export const collectGarbage = () => globalThis.TestUtils?.gc() ?? globalThis.gc({ type: "major", execution: "async" });

/** Waits until the condition holds. The test's own time limit ends a wait in vain. */
export async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 50));
}

/** An image from rows of RGBA pixels. */
export const picture = (...rows) => new ImageData(Uint8ClampedArray.from(rows.flat(2)), rows[0].length);

/** The RGBA bytes that a canvas shows. */
export function shown(canvas) {
  const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  context.drawImage(canvas, 0, 0);
  return [...context.getImageData(0, 0, canvas.width, canvas.height).data];
}

/** A track of one image over and over. Chromium would round and stretch the first frame of a captured canvas. */
function trackOf(image) {
  const { data, width, height } = image;
  if (!globalThis.MediaStreamTrackGenerator) {
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    const context = canvas.getContext("2d");
    setInterval(() => context.putImageData(image, 0, 0), 100);
    return canvas.captureStream().getTracks()[0];
  }
  const track = new MediaStreamTrackGenerator({ kind: "video" });
  const frames = track.writable.getWriter();
  const layout = { format: "RGBA", codedWidth: width, codedHeight: height };
  setInterval(() => frames.write(new VideoFrame(data, { ...layout, timestamp: 1000 * performance.now() })), 100);
  return track;
}

/** A video element that plays one image. */
export async function videoOf(image) {
  const srcObject = new MediaStream([trackOf(image)]);
  const video = Object.assign(document.createElement("video"), { muted: true, srcObject });
  await document.body.appendChild(video).play();
  return video;
}
