import * as node from "onnxruntime-node";
import ort, { type InferenceSession } from "onnxruntime-web";
import { Tensor } from "onnxruntime-web/webgpu";

const options: InferenceSession.SessionOptions = { executionProviders: ["cuda", "cpu"] };
const session: InferenceSession = await node.InferenceSession.create("double.onnx", options);
await session.run({ x: new Tensor("float32", [node.listSupportedBackends().length]) });
ort.env.wasm.numThreads = 1;
// @ts-expect-error A number is no model.
await ort.InferenceSession.create(42);
