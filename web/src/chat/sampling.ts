// A request's options for the sampler, over the model's own.
import type { GenerateOptions } from "../index.js";
import type { ChatRequest } from "./openai.js";

export function samplingOf(request: ChatRequest, defaults: GenerateOptions): GenerateOptions {
  const { top_p: topP, top_k: topK, min_p: minP, seed } = request;
  // These would do nothing to a model that is greedy by default.
  const asksToSample = typeof (topP ?? topK ?? minP) === "number";
  const sampling = {
    maxTokens: request.max_completion_tokens ?? request.max_tokens ?? defaults.maxTokens,
    temperature: request.temperature ?? defaults.temperature ?? (asksToSample ? 1 : 0),
    topK: Math.min(topK ?? defaults.topK ?? 0, 2 ** 31 - 1) || undefined,
    topP: topP ?? defaults.topP,
    minP: minP ?? defaults.minP,
    repetitionPenalty: request.repetition_penalty ?? defaults.repetitionPenalty,
    presencePenalty: request.presence_penalty ?? undefined,
    frequencyPenalty: request.frequency_penalty ?? undefined,
    logitBias: request.logit_bias ? { ...request.logit_bias } : undefined,
    seed: typeof seed === "number" ? seed >>> 0 : undefined,
    logprobs: request.logprobs ? (request.top_logprobs ?? 0) : undefined,
  };
  // The smallest set of tokens is the likeliest alone.
  return topP === 0 ? { ...sampling, temperature: 0, topP: undefined } : sampling;
}
