// What the measuring pages share.
export const ARRAYS = {
  float32: Float32Array,
  float16: Uint16Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  bool: Uint8Array,
};
export const bytes = async (url) => (await fetch(url)).arrayBuffer();
export const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];

export function relativeError(actual, expected) {
  let error = 0;
  let norm = 0;
  expected.forEach((value, i) => {
    error += (actual[i] - value) ** 2;
    norm += value ** 2;
  });
  return Math.sqrt(error / norm);
}

/** The norms of the first frames of a sound. */
export const loudness = (samples, frame, frames) =>
  Float32Array.from({ length: frames }, (_, i) => Math.hypot(...samples.subarray(i * frame, (i + 1) * frame)));

/** A workload's case.json, and its inputs as tensors of the given class. */
export async function readCase(Tensor, root) {
  const spec = await (await fetch(`${root}/case.json`)).json();
  const feeds = {};
  for (const { name, type, dims, file } of spec.inputs) {
    feeds[name] = new Tensor(type, new ARRAYS[type](await bytes(`${root}/${file}`)), dims);
  }
  return { spec, feeds };
}

// Headless Chromium needs a flag that also exposes features no visitor's browser has.
export function hideExperimentalFeatures() {
  const { get } = Object.getOwnPropertyDescriptor(GPUAdapter.prototype, "features");
  Object.defineProperty(GPUAdapter.prototype, "features", {
    get() {
      return new Set([...get.call(this)].filter((name) => !name.includes("experimental")));
    },
  });
}

/** Counts a method's calls from now on, and keeps the latest one's arguments. */
export function watch(prototype, method, counts = () => true) {
  const seen = { calls: 0, args: [] };
  const real = prototype[method];
  prototype[method] = function (...args) {
    if (counts.apply(this, args)) Object.assign(seen, { calls: seen.calls + 1, args });
    return real.apply(this, args);
  };
  return seen;
}

/** As opposed to a buffer that only shows Kiln that a submit has run. */
export const holdsResult = ({ usage, size }) => usage & GPUBufferUsage.MAP_READ && size > 256;

export const watchReads = () =>
  watch(GPUBuffer.prototype, "mapAsync", function () {
    return holdsResult(this);
  });
