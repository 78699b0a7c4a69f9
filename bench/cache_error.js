// `node bench/cache_error.js MODEL [TOKENS]` samples a text, then has a decoder with an 8-bit cache repeat it, and prints
// how far the two disagree.
import { Decoder } from "../web/dist/node/index.js";

const [model, count = 512] = process.argv.slice(2);
const MOST_WORDS = 2 ** 13;

async function generated(kvCache, options) {
  const decoder = await Decoder.load(model, { backend: "cpu", kvCache });
  const tokens = decoder.conversation().generate([1], { logprobs: 1, maxTokens: Number(count), ...options });
  return Array.fromAsync(tokens).finally(() => decoder.release());
}

const exact = await generated("model", { temperature: 1, topP: 0.95, seed: 1 });
const script = exact.values();
const rounded = await generated("int8", {
  allowed() {
    const { id } = script.next().value;
    return new Uint32Array(MOST_WORDS).with(id >> 5, 1 << (id % 32));
  },
});

const mean = (measure) => exact.reduce((sum, token, i) => sum + measure(token, rounded[i]), 0) / exact.length;
console.log({
  meanLogprobChange: mean((a, b) => Math.abs(a.logprob - b.logprob)),
  mostLogprobChange: Math.max(...exact.map(({ logprob }, i) => Math.abs(logprob - rounded[i].logprob))),
  perplexity: Math.exp(-mean((a) => a.logprob)),
  roundedPerplexity: Math.exp(-mean((_, b) => b.logprob)),
  sameLikeliest: mean((a, b) => Number(a.top[0].id === b.top[0].id)),
});
