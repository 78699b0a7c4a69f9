// An ordinary program for onnxruntime-web. It is only type-checked, against Kiln's declarations.
import type * as common from "onnxruntime-common";
import runtime, * as ort from "onnxruntime-web/webgpu";

export const factory: common.InferenceSessionFactory = runtime.InferenceSession;
export const everything: typeof common = ort;

export async function classify(model: string | Uint8Array, pixels: Float32Array, device: GPUDevice) {
  ort.env.wasm.numThreads = 1;
  ort.env.webgpu.device = device;
  const provider: ort.InferenceSession.WebGpuExecutionProviderOption = { name: "webgpu", preferredLayout: "NHWC" };
  const weights: ort.ExternalDataFileDescription = { path: "model.data", data: new Blob() };
  const options: ort.InferenceSession.SessionOptions = {
    executionProviders: [provider, "wasm"],
    externalData: [weights],
    freeDimensionOverrides: { batch: 1 },
    preferredOutputLocation: { state: "gpu-buffer" },
  };
  const session: ort.InferenceSession = await (typeof model === "string"
    ? ort.InferenceSession.create(model, options)
    : ort.InferenceSession.create(model.buffer, model.byteOffset, model.byteLength, options));
  const shapes = session.inputMetadata.map((input) => (input.isTensor ? input.shape : []));
  const image: ort.TypedTensor<"float32"> = new ort.Tensor("float32", pixels, [1, 3, 224, 224]);
  const feeds: ort.InferenceSession.FeedsType = { image };
  const { logits }: ort.InferenceSession.ReturnType = await session.run(feeds, ["logits"], { tag: "frame" });
  const type: ort.Tensor.Type | undefined = logits?.type;
  // @ts-expect-error: feeds are tensors.
  await session.run({ image: pixels });
  await (session satisfies common.InferenceSession).release();
  return { shapes, type, scores: await logits?.getData() };
}
