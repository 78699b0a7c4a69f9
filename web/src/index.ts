/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Kiln's own API. Start at {@link Session.load}.
 * @module kiln-onnx
 */
import { Engine } from "./runtime/engine.js";
import { readWinnersEarly } from "./runtime/winner_store.js";
import { defaultDevice } from "./gpu/default_device.js";
import { warmUp } from "./bridge/warm_up.js";

export { type Benchmark, benchmark, type BenchmarkOptions } from "./api/benchmark.js";
export type { Profile, Trial, Verification } from "./api/checks.js";
export { Conversation, type GenerateOptions, type Token } from "./api/conversation.js";
export { Decoder, type DecoderOptions } from "./api/decoder.js";
export type { DataOf, DType } from "./base/dtype.js";
export type { Backend } from "./bridge/backend.js";
export { type CachedModel, cachedModels, deleteCachedModel } from "./files/cache/manage.js";
export { draw, type DrawOptions, toPixels } from "./api/images.js";
export { forgetShaders } from "./gpu/shader_history.js";
export type { ImageOptions } from "./media/options.js";
export { argMax, crop, suppress, type SuppressOptions, topK } from "./api/results.js";
export type { ImageSource } from "./media/source.js";
export type { Dimension, Note, Report, ValueInfo } from "./bridge/report.js";
export { type Outputs, type RunOptions, Session, type SessionOptions } from "./api/session.js";
export type { FileSource } from "./files/model_files.js";
export { Tensor } from "./api/tensor.js";
export type { TuneOptions, Tuning } from "./api/tuning.js";
export { defaultDevice };
/** @internal For chat.js, where a copy would bring a second core. */
export { CachedLoad } from "./files/cache/load.js";

// These take long and need no model, so they start with the import. A failure shows again when a session loads.
if ((globalThis.navigator as Partial<Navigator> | undefined)?.gpu) {
  readWinnersEarly();
  const opening = defaultDevice().then((gpu) => Engine.on(gpu));
  Promise.all([warmUp(), opening.then(({ device }) => device.compiler.anticipate())]).catch(() => undefined);
}
