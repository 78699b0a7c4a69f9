/// <reference types="@webgpu/types" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />
import { Engine } from "./engine.js";
import { defaultDevice } from "./gpu/default_device.js";
import { warmUp } from "./warm_up.js";

export { type Benchmark, benchmark, type BenchmarkOptions } from "./benchmark.js";
export type { Profile, Trial, Verification } from "./checks.js";
export type { DataOf, DType } from "./dtype.js";
export type { Backend } from "./fallback.js";
export { type CachedModel, cachedModels, deleteCachedModel } from "./files/cache/manage.js";
export { draw, type DrawOptions } from "./media/draw.js";
export type { ImageOptions } from "./media/options.js";
export { toPixels } from "./media/pixels.js";
export { argMax, crop, suppress, type SuppressOptions, topK } from "./media/results.js";
export type { ImageSource } from "./media/source.js";
export type { Dimension, Note, Report, ValueInfo } from "./report.js";
export { type Outputs, type RunOptions, Session, type SessionOptions } from "./session.js";
export type { FileSource } from "./files/model_files.js";
export { Tensor } from "./tensor.js";
export { defaultDevice };

// Both take long and need no model, so they start with the import. A failure shows again when a session loads.
if ((globalThis.navigator as Partial<Navigator> | undefined)?.gpu) {
  Promise.all([warmUp(), defaultDevice().then((gpu) => Engine.on(gpu))]).catch(() => undefined);
}
