import { defaultDevice, Session, Tensor } from "kiln-onnx";
import { Chat } from "kiln-onnx/chat";
import * as ort from "kiln-onnx/ort";

const device = await defaultDevice();
const session = await Session.load("double.onnx", { device, onProgress: ({ loaded }) => loaded.toFixed() });
await session.run({ x: new Tensor("float32", new Float32Array(device.limits.maxBindGroups)) });
const options: ort.InferenceSession.SessionOptions = { executionProviders: ["webgpu"] };
await ort.InferenceSession.create("double.onnx", options);
// @ts-expect-error A number is no model.
await Session.load(42);

const chat = await Chat.load("talker", { device, dtype: "q4" });
const { choices } = await chat.completions.create({ messages: [{ role: "user", content: "Hi" }] });
const messages = [choices[0].message];
for await (const chunk of await chat.completions.create({ messages, stream: true }))
  chunk.choices[0]?.delta.content?.trim();
// @ts-expect-error A request has messages.
await chat.completions.create({ prompt: "Hi" });
