import { dispose } from "../base/browser.js";
import { type Check, ErrorSet, passed } from "../base/errors.js";
import { own } from "../base/finalizers.js";
import { unlessAborted } from "../base/scheduling.js";
import type { Core, Pointer } from "../bridge/core.js";
import { Batch } from "../gpu/commands.js";
import type { CoreSession } from "../runtime/core_session.js";

/** The steps of sampling apply in this order, and each is off by default. */
export interface GenerateOptions {
  /** Divides the positive logits of the conversation's tokens, and multiplies the negative ones. */
  readonly repetitionPenalty?: number | undefined;
  /** Taken from the logit of a token that this call has generated: once, and for each time. */
  readonly presencePenalty?: number | undefined;
  readonly frequencyPenalty?: number | undefined;
  readonly logitBias?: Readonly<Record<number, number>> | undefined;
  /** Asked before each token, once the one before has been taken. Bit `id % 32` of word `id >> 5` allows a token. */
  readonly allowed?: (() => Int32Array | Uint32Array) | undefined;
  /** With 0 the likeliest token is taken, and the next four do not matter. */
  readonly temperature?: number | undefined;
  readonly topK?: number | undefined;
  readonly topP?: number | undefined;
  readonly minP?: number | undefined;
  /** The same seed, prompt and settings give the same tokens. By default it comes from the system. */
  readonly seed?: number | undefined;
  /** With a number, each token has its `logprob`, and that many of the likeliest in `top`. */
  readonly logprobs?: number | undefined;
  readonly maxTokens?: number | undefined;
  /** One of these is yielded, and is the last. */
  readonly stopTokens?: readonly number[] | undefined;
  /** The most tokens to draft from an earlier occurrence of the latest ones, and check in one step. */
  readonly speculate?: number | undefined;
  /** Counts the prompt's tokens that were not in the cache. */
  readonly onProgress?: ((read: number, total: number) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** A generated token. */
export interface Token {
  readonly id: number;
  /** Under the model's own distribution, before any step of sampling. */
  readonly logprob?: number;
  /** The likeliest first. */
  readonly top?: readonly { readonly id: number; readonly logprob: number }[];
}

/** Of kiln::host::Stage. */
const [DONE, READ, , SAMPLE, TAKE] = [0, 1, 2, 3, 4];

function given(name: string, value: number): number {
  if (value === value >>> 0) return value;
  throw new RangeError(`${name}: expected a whole number from 0 to ${2 ** 32 - 1}, got ${value}`);
}

/** @internal NaN for one that is left out. */
export function whole(name: string, value: number | undefined): number {
  return value === undefined ? NaN : given(name, value);
}

function real(name: string, value: number | undefined): number {
  if (value === undefined || (typeof value === "number" && !Number.isNaN(value))) return value ?? NaN;
  throw new RangeError(`${name}: expected a number, got ${value}`);
}

/** In the order that newGeneration reads. */
function numbersOf(prompt: ArrayLike<number>, options: GenerateOptions): number[] {
  const list = (name: string, ids: ArrayLike<number>) => [ids.length, ...Array.from(ids, (id) => given(name, id))];
  const { stopTokens = [], logitBias = {} } = options;
  const reals = ["repetitionPenalty", "presencePenalty", "frequencyPenalty", "temperature", "topP", "minP"] as const;
  return [
    ...reals.map((name) => real(name, options[name])),
    ...(["topK", "seed", "logprobs", "maxTokens", "speculate"] as const).map((name) => whole(name, options[name])),
    ...list("stopTokens", stopTokens),
    ...list("logitBias", Object.keys(logitBias).map(Number)),
    ...Object.values(logitBias).map((bias) => real("logitBias", bias)),
    ...list("prompt", prompt),
  ];
}

function tokenOf(pairs: readonly number[], hasLogprobs: boolean): Token {
  const entry = (i: number) => ({ id: pairs[2 * i] ?? 0, logprob: pairs[2 * i + 1] ?? 0 });
  if (!hasLogprobs) return { id: entry(0).id };
  return { ...entry(0), top: Array.from({ length: pairs.length / 2 - 1 }, (_, i) => entry(i + 1)) };
}

/** A sequence of tokens, and the model's cache of it. */
export class Conversation {
  readonly #session: CoreSession;
  readonly #core: Core;
  /** Covers the work that made its inputs. */
  readonly #inputs: Check;
  /** Covers the work that went into its cache. */
  #earlier: Check = Promise.resolve(undefined);
  readonly #release: () => void;
  #pointer: Pointer;

  /** @internal */
  constructor(session: CoreSession, pointer: Pointer, inputs: Check) {
    this.#session = session;
    this.#core = session.engine.core;
    this.#pointer = pointer;
    this.#inputs = inputs;
    this.#release = own(this, dropper(this.#core, "dropConversation", pointer));
  }

  /** The latest prompt, and the tokens that have been yielded after it. */
  get tokens(): readonly number[] {
    return this.#core.listAt(this.#core.call("tokensOf", this.#live));
  }

  /** How many of the latest prompt's tokens were in the cache. */
  get reused(): number {
    return this.#core.call("reusedBy", this.#live);
  }

  /**
   * `prompt` is the whole sequence. What it has in common with `tokens` is not read again. Leaving the loop stops it. A
   * later call, or a rewind, ends this one in an error.
   */
  async *generate(prompt: ArrayLike<number>, options: GenerateOptions = {}): AsyncGenerator<Token, void> {
    const { allowed, signal, onProgress } = options;
    const core = this.#core;
    const numbers = numbersOf(prompt, options);
    if (await unlessAborted(this.#earlier, signal)) core.call("forgetCache", this.#live);
    core.putShape(numbers);
    const generation = core.call("newGeneration", this.#live, allowed !== undefined);
    // A caller may drop the iterator without ending it.
    const work = new ErrorSet();
    const release = own(work, dropper(core, "dropGeneration", generation));
    work.add(this.#inputs);
    /** For each choice that is on its way, what covers the work up to it, and no later step. */
    const choices: Check[] = [];
    try {
      for (let stage; (stage = core.call("stageOf", generation)) !== DONE;) {
        signal?.throwIfAborted();
        const mask = stage === SAMPLE ? allowed?.() : undefined;
        const [read = 0, total = 0, endsChoice, ...token] = await this.#advance(generation, stage, work, mask, signal);
        if (stage === READ) onProgress?.(read, total);
        if (stage === SAMPLE) choices.push(work.check);
        if (stage !== TAKE) continue;
        await unlessAborted(passed((endsChoice ? choices.shift() : choices[0]) ?? work.check), signal);
        this.#session.background.start();
        yield tokenOf(token, options.logprobs !== undefined);
      }
    } finally {
      release();
    }
  }

  /** Keeps the first `length` tokens. */
  rewind(length: number): void {
    this.#core.call("rewind", this.#live, given("rewind", length));
  }

  /** A conversation that goes its own way from here. They share the cache until both have added to it. */
  fork(): Conversation {
    const fork = new Conversation(this.#session, this.#core.call("forkConversation", this.#live), this.#inputs);
    fork.#earlier = this.#earlier;
    return fork;
  }

  /** Frees the cache, and ends any generation. */
  release(): void {
    this.#pointer = 0;
    this.#release();
  }

  /** Lets `using` call {@link release}. */
  [dispose](): void {
    this.release();
  }

  get #live(): Pointer {
    if (!this.#pointer) throw new Error("the conversation is released");
    return this.#pointer;
  }

  /** Gives the numbers of takeStage. */
  async #advance(
    generation: Pointer,
    stage: number,
    work: ErrorSet,
    mask?: Int32Array | Uint32Array,
    signal?: AbortSignal,
  ): Promise<number[]> {
    const [session, core] = [this.#session, this.#core];
    const batch = stage !== TAKE && session.backend === "gpu" ? new Batch() : undefined;
    if (batch) session.health.admit(batch);
    const start = () => {
      core.putPointers(mask ?? []);
      return core.call("startStage", generation, this.#live && session.pointer, mask?.length ?? 0);
    };
    const finish = (job: Pointer) => {
      session.followBackend(job);
      return core.listAt(core.call("takeStage", job));
    };
    const stepped = (job: Pointer) => {
      if (!batch || core.crash) return;
      session.health.watch(batch, {
        compiled: job !== 0 && core.call("hasCompiled", job) !== 0,
        wasForeignPass: false,
      });
    };
    try {
      return await session.engine.drive({ batch, signal, start, finish, stepped });
    } finally {
      if (batch) {
        work.add(batch.check);
        session.engine.noteRun(batch.check);
      }
      this.#earlier = work.check;
    }
  }
}

function dropper(core: Core, name: "dropConversation" | "dropGeneration", pointer: Pointer): () => void {
  return () => core.drop(name, pointer);
}
