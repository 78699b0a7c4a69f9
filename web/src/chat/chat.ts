import { dispose } from "../base/browser.js";
import { Semaphore, unlessAborted } from "../base/scheduling.js";
import { type Backend, Decoder, type DecoderOptions, type GenerateOptions } from "../index.js";
import { answer, type Question, type Speaker } from "./answer.js";
import { defaultBackend } from "./backend.js";
import { CONFIG_FILES, readConfig, TOKENIZER } from "./config.js";
import { Folder, type FolderOptions } from "./folder.js";
import type { Grammars, Matcher } from "./grammar/grammars.js";
import { History } from "./history.js";
import { checkLayout, findLayout, type LayoutOptions } from "./layout.js";
import type { ChatCompletion, ChatCompletionChunk, ChatRequest } from "./openai.js";
import { checkRequest, schemaOf, stopsOf } from "./request.js";
import { complete, type Start, stream } from "./responses.js";
import { samplingOf } from "./sampling.js";
import { compileTemplate, type Render } from "./template.js";
import { Vocabulary } from "./vocabulary.js";

/** The options of {@link Chat.load}. */
export interface ChatOptions extends Omit<DecoderOptions, "encoder">, FolderOptions, LayoutOptions {
  /** By default "gpu", but "cpu" where WebGPU is missing or is software. */
  readonly backend?: Backend;
  /** Keeps the model, its tokenizer and its configs for the next visit. By default true, where there is a Cache API. */
  readonly cache?: boolean;
  /** A Jinja template in place of the model's own. */
  readonly chatTemplate?: string;
  /** The most tokens to draft at a time by looking up the prompt. */
  readonly speculate?: number;
}

/** The options of {@link Completions.create}. */
export interface RequestOptions {
  /** Ends the request, while it waits for its turn or within a token. */
  readonly signal?: AbortSignal;
  /** Counts those tokens of the prompt that are not in the cache. */
  readonly onProgress?: (read: number, total: number) => void;
}

/** @inline */
type Chunks = AsyncGenerator<ChatCompletionChunk, void>;

/** What answers a chat's requests. */
export interface Completions {
  /** Gives the answer in chunks. */
  create(request: ChatRequest & { readonly stream: true }, options?: RequestOptions): Promise<Chunks>;
  /** Gives the whole answer. */
  create(request: ChatRequest & { readonly stream?: false | null }, options?: RequestOptions): Promise<ChatCompletion>;
  /** Gives either, as `stream` says. */
  create(request: ChatRequest, options?: RequestOptions): Promise<ChatCompletion | Chunks>;
}

const LONGEST_CONTEXT = 2 ** 31 - 1;

interface Parts {
  readonly vocabulary: Vocabulary;
  readonly render: Render;
  readonly defaults: GenerateOptions;
}

/** A language model with its tokenizer and chat template. Requests take turns, and share one cache of tokens. */
export class Chat {
  readonly completions = { create: this.#create.bind(this) } as Completions;
  readonly #parts: Parts;
  readonly #speaker: Speaker;
  readonly #turns = new Semaphore(1);
  /** One for each request that is under way or waiting. */
  readonly #requests = new Set<AbortController>();
  #grammars: Promise<Grammars> | undefined;
  #released: Error | undefined;

  private constructor(
    /** As `load` was given it. */
    readonly model: string,
    /** The decoder's ONNX file, within the model's folder. */
    readonly file: string,
    readonly decoder: Decoder,
    parts: Parts,
  ) {
    this.#parts = parts;
    const [{ vocabulary }, { contextLength = LONGEST_CONTEXT }] = [parts, decoder];
    this.#speaker = {
      vocabulary,
      contextLength,
      conversation: decoder.conversation(),
      history: new History(vocabulary),
    };
  }

  /** `model` is a name on the Hugging Face Hub, or a folder: its URL, or in Node its path. */
  static async load(model: string | URL, options: ChatOptions = {}): Promise<Chat> {
    const { cache = typeof caches !== "undefined", signal = new AbortController().signal, onProgress } = options;
    const { onWarning = console.warn, speculate } = options;
    checkLayout(options);
    let textBytes = 0;
    let decoder: Decoder | undefined;
    const onLoaded = (loaded: number) => onProgress?.({ loaded: (textBytes = loaded), total: undefined });
    try {
      signal.throwIfAborted();
      const folder = await Folder.find(model, TOKENIZER, options, { cache, signal, onLoaded, onWarning });
      const { config, vocabulary, render } = await folder.withTexts(CONFIG_FILES, (texts) => {
        const config = readConfig(texts);
        const render = compileTemplate(options.chatTemplate ?? config.chatTemplate, config.specialTokens);
        return { config, render, vocabulary: new Vocabulary(config) };
      });
      const backend = options.backend ?? (options.device ? "gpu" : await defaultBackend(onWarning));
      const layout = await findLayout(folder, config, { ...options, backend });
      decoder = await Decoder.load(folder.at(layout.decoder), {
        ...options,
        backend,
        cache,
        contextLength: options.contextLength ?? config.contextLength,
        embeddings: options.embeddings ?? (layout.embeddings && folder.at(layout.embeddings)),
        onProgress: ({ loaded, total }) =>
          onProgress?.({ loaded: textBytes + loaded, total: total && textBytes + total }),
      });
      const defaults = { ...config.defaults, speculate };
      return new Chat(String(model), layout.decoder, decoder, { vocabulary, render, defaults });
    } catch (error) {
      decoder?.release();
      signal.throwIfAborted();
      throw error;
    }
  }

  /** Ends the requests that are under way, and frees the model. */
  release(): void {
    if (this.#released) return;
    this.#released = new Error("the chat has been released");
    for (const request of this.#requests) request.abort(this.#released);
    void this.#turns.pass(async () => {
      this.#speaker.conversation.release();
      this.decoder.release();
      (await this.#grammars?.catch(() => undefined))?.release();
    });
  }

  /** Lets `using` call {@link release}. */
  [dispose](): void {
    this.release();
  }

  async #create(request: ChatRequest, options: RequestOptions = {}): Promise<ChatCompletion | Chunks> {
    if (this.#released) throw this.#released;
    const { vocabulary, render, defaults } = this.#parts;
    checkRequest(request, vocabulary.size);
    const own = new AbortController();
    const signal = options.signal ? AbortSignal.any([own.signal, options.signal]) : own.signal;
    signal.throwIfAborted();
    const question: Question = {
      prompt: vocabulary.encode(render(request)),
      options: {
        ...samplingOf(request, defaults),
        speculate: defaults.speculate,
        onProgress: options.onProgress,
        signal,
      },
      stops: stopsOf(request),
      skipsSpecial: request.skip_special_tokens ?? true,
    };
    const schema = schemaOf(request);
    const matching = schema && this.#matcherFor(JSON.stringify(schema));
    const start: Start = (onPiece) => {
      this.#requests.add(own);
      const turn = this.#turns.pass(async () => {
        const matcher = await matching;
        try {
          signal.throwIfAborted();
          return await answer(this.#speaker, question, matcher, onPiece);
        } finally {
          matcher?.release();
        }
      });
      return unlessAborted(turn, signal).finally(() => this.#requests.delete(own));
    };
    const response = request.stream
      ? stream(this.model, request, start, { signal, stop: () => own.abort() })
      : complete(this.model, request, start);
    // A bad schema fails the call at once, as a bad field does.
    return (await Promise.all([response, matching && unlessAborted(matching, signal)]))[0];
  }

  async #matcherFor(schema: string): Promise<Matcher> {
    const loading = (this.#grammars ??= import("./grammar/grammars.js").then(({ Grammars }) =>
      Grammars.create(this.#parts.vocabulary),
    ));
    // The network may be back for the next request.
    loading.catch(() => (this.#grammars = undefined));
    return (await loading).matcherFor(schema);
  }
}
