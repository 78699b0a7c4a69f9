// One answer: from the prompt's tokens to pieces of text.
import type { Conversation, GenerateOptions, Token } from "../index.js";
import { AnswerText } from "./answer_text.js";
import type { Matcher } from "./grammar/grammars.js";
import type { History } from "./history.js";
import type { FinishReason, TokenLogprob, TopLogprob, Usage } from "./openai.js";
import type { Vocabulary } from "./vocabulary.js";

export interface Speaker {
  readonly conversation: Conversation;
  readonly history: History;
  readonly vocabulary: Vocabulary;
  readonly contextLength: number;
}

export interface Question {
  readonly prompt: readonly number[];
  readonly options: GenerateOptions;
  readonly stops: readonly string[];
  readonly skipsSpecial: boolean;
}

export interface Piece {
  readonly text: string;
  /** Of the tokens since the piece before. */
  readonly logprobs: TokenLogprob[];
}

export interface Ending {
  readonly reason: FinishReason;
  readonly usage: Usage;
}

function logprobOf({ id, logprob = 0, top = [] }: Token, vocabulary: Vocabulary, isFirst: boolean): TokenLogprob {
  const describe = (id: number, logprob: number): TopLogprob => {
    const bytes = vocabulary.bytesOf(id, isFirst);
    return { token: new TextDecoder().decode(bytes), logprob, bytes: [...bytes] };
  };
  return { ...describe(id, logprob), top_logprobs: top.map((other) => describe(other.id, other.logprob)) };
}

export async function answer(
  { conversation, history, vocabulary, contextLength }: Speaker,
  { prompt: tokenized, options, stops, skipsSpecial }: Question,
  matcher: Matcher | undefined,
  onPiece: (piece: Piece) => void,
): Promise<Ending> {
  const prompt = history.restart(tokenized);
  // The decoder refuses a prompt that leaves no room.
  const room = Math.max(contextLength - prompt.length, 1);
  const tokens = conversation.generate(prompt, {
    ...options,
    maxTokens: Math.min(options.maxTokens ?? room, room),
    stopTokens: vocabulary.endTokens,
    allowed: matcher && (() => matcher.allowed),
  });

  const text = new AnswerText(stops);
  let logprobs: TokenLogprob[] = [];
  let [count, isFirst, hasEnded] = [0, true, false];
  for await (const token of tokens) {
    count++;
    history.add(token.id);
    hasEnded = vocabulary.endTokens.includes(token.id);
    if (hasEnded) break;
    if (token.logprob !== undefined) logprobs.push(logprobOf(token, vocabulary, isFirst));
    if (!skipsSpecial || !vocabulary.isSpecial(token.id)) {
      const certain = text.add(vocabulary.bytesOf(token.id, isFirst));
      isFirst = false;
      if (certain) onPiece({ text: certain, logprobs });
      if (certain) logprobs = [];
    }
    if (text.hasStopped) break;
    await matcher?.accept(token.id);
  }
  const rest = text.end();
  if (rest || logprobs.length > 0) onPiece({ text: rest, logprobs });
  const usage = {
    prompt_tokens: prompt.length,
    completion_tokens: count,
    total_tokens: prompt.length + count,
    prompt_tokens_details: { cached_tokens: conversation.reused },
  };
  return { reason: hasEnded || text.hasStopped ? "stop" : "length", usage };
}
