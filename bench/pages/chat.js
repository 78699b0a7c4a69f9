// A conversation with the 1B language model through `run`: prompts of lengths not seen before, a reply to each, and a
// second turn. `runtime` is Kiln's ort.js or onnxruntime-web.
import { bytes, hideExperimentalFeatures, median } from "./common.js";

const ROOT = "/workloads/llm-1b-q4f16";

export default async function chat({ runtime = "/kiln/ort.js", prompts = "24,300,1500,3800" }) {
  hideExperimentalFeatures();
  const { InferenceSession, Tensor } = await import(runtime);
  const file = async (name) => new Uint8Array(await bytes(`${ROOT}/${name}`));
  const { inputs, feedback } = await (await fetch(`${ROOT}/case.json`)).json();
  const session = await InferenceSession.create(await file("model.onnx"), {
    executionProviders: ["webgpu"],
    preferredOutputLocation: "gpu-buffer",
    externalData: [{ path: "model.data", data: await file("model.data") }],
  });
  const caches = inputs.filter(({ name }) => Object.values(feedback).includes(name));
  const rows = [];
  for (const prompt of prompts.split(",").map(Number)) {
    const past = Object.fromEntries(
      caches.map(({ name, type, dims }) => [name, new Tensor(type, new Uint16Array(0), dims)]),
    );
    let length = 0;
    async function step(count) {
      const ids = BigInt64Array.from({ length: count }, (_, i) => BigInt(length + i));
      length += count;
      const input_ids = new Tensor("int64", ids, [1, count]);
      const attention_mask = new Tensor("int64", new BigInt64Array(length).fill(1n), [1, length]);
      const start = performance.now();
      const outputs = await session.run({ input_ids, attention_mask, ...past });
      await outputs.logits.getData(true);
      const ms = performance.now() - start;
      for (const [output, input] of Object.entries(feedback)) {
        past[input].dispose();
        past[input] = outputs[output];
      }
      return ms;
    }
    const prompt_ms = await step(prompt);
    const times = [];
    while (times.length < 100) times.push(await step(1));
    const second_turn_ms = await step(17);
    rows.push({ prompt, prompt_ms, token_ms: median(times), slowest_token_ms: Math.max(...times), second_turn_ms });
    for (const tensor of Object.values(past)) tensor.dispose();
  }
  return { rows };
}
