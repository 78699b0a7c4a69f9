// The part of OpenAI's chat completions that Kiln speaks, with the fields that vLLM and llama.cpp have added to it.

/** One turn of a conversation. */
export interface ChatMessage {
  readonly role: "system" | "developer" | "user" | "assistant";
  readonly content: string | readonly { readonly type: "text"; readonly text: string }[];
  readonly name?: string;
}

/** Whether the answer is any text, a JSON object, or JSON that follows a schema. */
export type ResponseFormat =
  | { readonly type: "text" | "json_object" }
  | {
      readonly type: "json_schema";
      /** Only `schema` is used, and always strictly. */
      readonly json_schema: {
        readonly schema: object;
        readonly name?: string;
        readonly description?: string;
        readonly strict?: boolean | null;
      };
    };

/** A field that is null counts as absent. */
export interface ChatRequest {
  readonly messages: readonly ChatMessage[];
  readonly stream?: boolean | null;
  readonly stream_options?: { readonly include_usage?: boolean | null } | null;
  readonly max_completion_tokens?: number | null;
  /** The older name of `max_completion_tokens`. */
  readonly max_tokens?: number | null;
  readonly temperature?: number | null;
  readonly top_p?: number | null;
  readonly top_k?: number | null;
  readonly min_p?: number | null;
  readonly repetition_penalty?: number | null;
  readonly presence_penalty?: number | null;
  readonly frequency_penalty?: number | null;
  readonly logit_bias?: Readonly<Record<string, number>> | null;
  readonly seed?: number | null;
  readonly logprobs?: boolean | null;
  readonly top_logprobs?: number | null;
  readonly stop?: string | readonly string[] | null;
  readonly response_format?: ResponseFormat | null;
  /** Further variables for the chat template, such as `enable_thinking`. */
  readonly chat_template_kwargs?: Readonly<Record<string, unknown>> | null;
  /** With false, the text has the special tokens too, but for the one that ends it. */
  readonly skip_special_tokens?: boolean | null;
  /** Only 1. */
  readonly n?: number | null;
  /** Ignored, as `user` is: a chat has one model. */
  readonly model?: string | null;
  readonly user?: string | null;
}

/** "length" where the request's limit or the model's context has cut the answer. */
export type FinishReason = "stop" | "length";

/** The tokens that a request has read and written. */
export interface Usage {
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  prompt_tokens_details: { cached_tokens: number };
}

/** A token and the natural logarithm of its probability. */
export interface TopLogprob {
  token: string;
  logprob: number;
  /** In UTF-8. A token may hold part of a character. */
  bytes: number[];
}

/** A token of the answer, with the likeliest for its place. */
export interface TokenLogprob extends TopLogprob {
  top_logprobs: TopLogprob[];
}

/** What a request with `logprobs` gets, for each token. */
export interface Logprobs {
  content: TokenLogprob[];
}

/** A whole answer. */
export interface ChatCompletion {
  id: string;
  object: "chat.completion";
  created: number;
  model: string;
  choices: [
    {
      index: 0;
      message: { role: "assistant"; content: string };
      logprobs: Logprobs | null;
      finish_reason: FinishReason;
    },
  ];
  usage: Usage;
}

/** A piece of a streamed answer. */
export interface ChatCompletionChunk {
  id: string;
  object: "chat.completion.chunk";
  created: number;
  model: string;
  /** Empty in the chunk that has `usage`. */
  choices: {
    index: 0;
    delta: { role?: "assistant"; content?: string };
    logprobs: Logprobs | null;
    finish_reason: FinishReason | null;
  }[];
  usage?: Usage;
}
