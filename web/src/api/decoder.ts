import { dispose } from "../base/browser.js";
import { ErrorSet } from "../base/errors.js";
import { own } from "../base/finalizers.js";
import type { Pointer } from "../bridge/core.js";
import type { FileSource } from "../files/model_files.js";
import { Batch } from "../gpu/commands.js";
import type { Engine } from "../runtime/engine.js";
import type { RunInputs } from "../runtime/storage.js";
import { describeTrial } from "./checks.js";
import { Conversation, whole } from "./conversation.js";
import { eitherSignal, Session, type SessionOptions } from "./session.js";
import type { Tensor } from "./tensor.js";

/** The options of a session apply to all the files. */
export interface DecoderOptions extends Omit<SessionOptions, "state" | "images" | "verify"> {
  /** The encoder whose outputs the decoder attends to, as in Whisper and T5. */
  readonly encoder?: FileSource;
  /** The model that turns tokens into embeddings, for a decoder that takes those. */
  readonly embeddings?: FileSource;
  /** The most tokens in a conversation. By default the rows of the model's table of positions, if it has one. */
  readonly contextLength?: number;
  /** With "int8", keys and values are cached as bytes, with a scale for each head and position. */
  readonly kvCache?: "model" | "int8";
}

const KV_CACHES = ["model", "int8"];

/** Gives each of several loads its `onProgress`, and tells this one their sum. */
function summed(count: number, onProgress: SessionOptions["onProgress"]): (load: number) => SessionOptions {
  const all = Array.from({ length: count }, () => ({ loaded: 0, total: NaN }));
  const sum = (key: "loaded" | "total") => all.reduce((bytes, progress) => bytes + progress[key], 0);
  return (load) => ({
    onProgress({ loaded, total = NaN }) {
      all[load] = { loaded, total };
      onProgress?.({ loaded: sum("loaded"), total: sum("total") || undefined });
    },
  });
}

/** A language model, whose inputs and caches Kiln fills itself. */
export class Decoder {
  /** The most tokens in a conversation, if there is a limit. */
  readonly contextLength: number | undefined;
  readonly #parts: readonly Session[];
  readonly #pointer: Pointer;
  readonly #release: () => void;

  /** `session` is for its report. */
  private constructor(
    readonly session: Session,
    parts: readonly (Session | undefined)[],
    contextLength: number,
  ) {
    const { engine, pointer } = session.core;
    this.#parts = parts.filter((part) => part !== undefined);
    if (this.#parts.some((part) => part.core.engine !== engine)) throw new Error("the GPU failed during the load");
    engine.core.putShape([contextLength]);
    this.#pointer = engine.core.call("newDecoder", pointer, parts[0]?.core.pointer ?? 0, parts[1]?.core.pointer ?? 0);
    this.contextLength = engine.core.call("contextLength", this.#pointer) || undefined;
    this.#release = own(this, releaser(engine, this.#pointer));
  }

  /** Loads a model that generates tokens, from any source that {@link Session.load} takes. */
  static async load(model: FileSource, options: DecoderOptions = {}): Promise<Decoder> {
    const { encoder, embeddings, kvCache = "model" } = options;
    const contextLength = whole("contextLength", options.contextLength);
    if (!KV_CACHES.includes(kvCache)) throw new TypeError(`kvCache: expected "model" or "int8", got "${kvCache}"`);
    const stop = new AbortController();
    const signal = eitherSignal(options.signal, stop.signal);
    const progress = summed(1 + Number(!!encoder) + Number(!!embeddings), options.onProgress);
    const settings = (load: number) => ({ ...options, ...progress(load), signal }) as SessionOptions;
    const loads = [
      Session.loadWith(model, settings(0), (core) => core.call("describeDecoder", KV_CACHES.indexOf(kvCache))),
      encoder ? Session.load(encoder, settings(1)) : Promise.resolve(undefined),
      embeddings ? Session.load(embeddings, settings(encoder ? 2 : 1)) : Promise.resolve(undefined),
    ] as const;
    try {
      const [session, ...parts] = await Promise.all(loads);
      return new Decoder(session, parts, contextLength);
    } catch (error) {
      stop.abort();
      for (const load of loads) load.then((session) => session?.release()).catch(() => undefined);
      throw error;
    }
  }

  /** `inputs` has those of the encoder, and any that Kiln does not make for the other models. */
  conversation(inputs: Readonly<Record<string, Tensor>> = {}): Conversation {
    const { core: session } = this.session;
    session.throwIfReleased();
    const { core, device } = session.engine;
    const errors = new ErrorSet();
    const run: RunInputs = { engine: session.engine, temporaries: [], errors, foreign: false, memory: "core" };
    const start = () => {
      describeTrial({ frames: [inputs] }, run);
      return core.call("newConversation", this.#pointer);
    };
    try {
      const batch = new Batch();
      const pointer = Object.values(inputs).some((input) => input.location === "gpu")
        ? device.commands.batch(batch, start)
        : start();
      errors.add(batch.check);
      return new Conversation(session, pointer, errors.check);
    } finally {
      for (const tensor of run.temporaries) core.drop("dropTensor", tensor);
    }
  }

  /** Its conversations end. The weights are freed once those are released too. */
  release(): void {
    for (const session of [this.session, ...this.#parts]) session.release();
    this.#release();
  }

  /** Lets `using` call {@link release}. */
  [dispose](): void {
    this.release();
  }
}

function releaser(engine: Engine, decoder: Pointer): () => void {
  return () => engine.core.drop("dropDecoder", decoder);
}
