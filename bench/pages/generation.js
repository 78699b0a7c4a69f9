// Times Decoder on the 1B language model: for prompts of lengths not seen before, the first token and each further one.
import { hideExperimentalFeatures, median } from "./common.js";

const SAMPLINGS = {
  greedy: {},
  top_p: { temperature: 0.8, topP: 0.9 },
  all: { temperature: 0.8, topK: 40, topP: 0.9, minP: 0.05, repetitionPenalty: 1.1, logprobs: 5 },
};
const TOKENS = 100;

export default async function generation(args) {
  const { runtime = "/kiln/index.js", prompts = "24,300,1500,3800", samplings = "top_p" } = args;
  const { kvCache, speculate, deviceProfile } = args;
  hideExperimentalFeatures();
  const { Decoder } = await import(runtime);
  using decoder = await Decoder.load("/workloads/llm-1b-q4f16/model.onnx", { kvCache, deviceProfile, tune: false });
  const rows = [];
  for (const sampling of samplings.split(",")) {
    for (const length of prompts.split(",").map(Number)) {
      using conversation = decoder.conversation();
      const prompt = Array.from({ length }, (_, i) => i);
      const options = { ...SAMPLINGS[sampling], seed: 1, maxTokens: TOKENS + 1, speculate: Number(speculate ?? 0) };
      const times = [performance.now()];
      const tokens = conversation.generate(prompt, options);
      while (!(await tokens.next()).done) times.push(performance.now());
      const [first_ms, ...gaps] = times.slice(1).map((time, i) => time - times[i]);
      // Tokens may arrive in bursts, so each figure is the mean of ten.
      const tens = Array.from({ length: TOKENS / 10 }, (_, i) => (times[10 * i + 11] - times[10 * i + 1]) / 10);
      rows.push({ sampling, prompt: length, first_ms, token_ms: median(tens), slowest_token_ms: Math.max(...gaps) });
    }
  }
  return { rows };
}
