import { defaultDevice, Session, Tensor } from "kiln-onnx";
import * as ort from "kiln-onnx/ort";

const device = await defaultDevice();
const session = await Session.load("double.onnx", { device, onProgress: ({ loaded }) => loaded.toFixed() });
await session.run({ x: new Tensor("float32", new Float32Array(device.limits.maxBindGroups)) });
const options: ort.InferenceSession.SessionOptions = { executionProviders: ["webgpu"] };
await ort.InferenceSession.create("double.onnx", options);
// @ts-expect-error A number is no model.
await Session.load(42);
