// An answer as one completion, or as a stream of chunks.
import type { Ending, Piece } from "./answer.js";
import type { ChatCompletion, ChatCompletionChunk, ChatRequest } from "./openai.js";

/** Starts an answer, which takes its turn. */
export type Start = (onPiece: (piece: Piece) => void) => Promise<Ending>;

type Choice = ChatCompletionChunk["choices"][number];

function headOf(model: string): Pick<ChatCompletion, "id" | "created" | "model"> {
  const id = crypto.getRandomValues(new BigUint64Array(2)).join("");
  return { id: `chatcmpl-${id}`, created: Math.floor(Date.now() / 1000), model };
}

export async function complete(model: string, { logprobs }: ChatRequest, start: Start): Promise<ChatCompletion> {
  const [head, pieces] = [headOf(model), [] as Piece[]];
  const { reason, usage } = await start((piece) => pieces.push(piece));
  const choice = {
    index: 0,
    message: { role: "assistant", content: pieces.map(({ text }) => text).join("") },
    logprobs: logprobs ? { content: pieces.flatMap((piece) => piece.logprobs) } : null,
    finish_reason: reason,
  } as const;
  return { ...head, object: "chat.completion", choices: [choice], usage };
}

/**
 * The answer runs ahead of its reader, as a server's does. So a slow reader does not hold up the GPU, and one that is
 * abandoned does not hold up the next request for ever. `stop` aborts `signal`.
 */
export function stream(
  model: string,
  { logprobs: wantsLogprobs, stream_options: options }: ChatRequest,
  start: Start,
  { signal, stop }: { readonly signal: AbortSignal; readonly stop: () => void },
): AsyncGenerator<ChatCompletionChunk, void> {
  const head = { ...headOf(model), object: "chat.completion.chunk" } as const;
  const chunkOf = (choice: Partial<Choice>): ChatCompletionChunk => ({
    ...head,
    choices: [{ index: 0, delta: {}, logprobs: null, finish_reason: null, ...choice }],
  });
  const reader = new ReadableStream<ChatCompletionChunk>({
    start(queue) {
      queue.enqueue(chunkOf({ delta: { role: "assistant", content: "" } }));
      const onPiece = ({ text, logprobs }: Piece) =>
        queue.enqueue(chunkOf({ delta: { content: text }, logprobs: wantsLogprobs ? { content: logprobs } : null }));
      start(onPiece).then(
        ({ reason, usage }) => {
          queue.enqueue(chunkOf({ finish_reason: reason }));
          if (options?.include_usage) queue.enqueue({ ...head, choices: [], usage });
          queue.close();
        },
        (error: unknown) => queue.error(error),
      );
    },
  }).getReader();
  // Safari cannot iterate over a ReadableStream.
  return (async function* () {
    try {
      for (let next; !(next = await reader.read()).done;) {
        signal.throwIfAborted();
        yield next.value;
      }
    } finally {
      stop();
    }
  })();
}
