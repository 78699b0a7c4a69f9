// Times llama.cpp's WebGPU back end, through wllama, on the model of llm_gguf.py. A token includes its greedy sampling.
// It runs in a worker, where experimental features stay visible.
import { Wllama } from "/wllama/index.js";

import { bytes } from "./common.js";

/** The start token, and three bytes for the space that the tokenizer puts in front. */
const ADDED_TOKENS = 4;

export default async function llamaCpp({ prompts = "24,300,1500,3800" }) {
  const llama = new Wllama({ default: `${location.origin}/wllama/wasm/wllama.wasm` });
  // Its build for other browsers would come from a CDN.
  llama.setCompat(null);
  await llama.loadModel([new Blob([await bytes("/workloads/llm.gguf")])], { n_ctx: 4096, flash_attn: true });
  const rows = [];
  for (const [i, length] of prompts.split(",").map(Number).entries()) {
    // Another letter each time, so that no prefix is reused.
    const prompt = String.fromCharCode(97 + i).repeat(length - ADDED_TOKENS);
    const { timings } = await llama.createCompletion({ prompt, max_tokens: 100, temperature: 0 });
    rows.push({ prompt: timings.prompt_n, prompt_ms: timings.prompt_ms, token_ms: timings.predicted_per_token_ms });
  }
  return { rows };
}
