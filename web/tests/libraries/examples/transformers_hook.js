// The build for CDNs has onnxruntime-web inside it, and takes another runtime only through this symbol.
import * as ort from "onnxruntime-web/webgpu";

import { embedWith } from "./tasks.js";

export default async function () {
  globalThis[Symbol.for("onnxruntime")] = ort;
  const address = "/node_modules/@huggingface/transformers/dist/transformers.min.js";
  const { pipeline } = await import(address);
  return embedWith(pipeline, { device: "auto", dtype: "q8" });
}
