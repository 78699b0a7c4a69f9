// Holds answers to JSON schemas with XGrammar. This folder is a script of its own, which the first schema fetches.
import { type CompiledGrammar, Grammar, GrammarCompiler, GrammarMatcher, TokenizerInfo } from "@mlc-ai/web-xgrammar";

import { Semaphore } from "../../base/scheduling.js";
import type { Vocabulary } from "../vocabulary.js";
import { grammarOf } from "./schema.js";

const KEPT_GRAMMARS = 8;
/** First calls that overlap would each start a module of XGrammar, and mix their objects. */
const turns = new Semaphore(1);

/** Follows one answer. */
export interface Matcher {
  /** A bit for each token that may come next. */
  readonly allowed: Int32Array;
  accept(token: number): Promise<void>;
  release(): void;
}

/** After these bytes, UTF-8 allows only some of the bytes that XGrammar does. */
const SECOND_BYTES: Readonly<Record<number, readonly [number, number]>> = {
  0xe0: [0xa0, 0xbf],
  0xed: [0x80, 0x9f],
  0xf0: [0x90, 0xbf],
  0xf4: [0x80, 0x8f],
};

/** A malformed character would be read as several, and so could make a string too long. */
function forbidMalformed(mask: Int32Array, previous: number, vocabulary: Vocabulary): void {
  const range = SECOND_BYTES[vocabulary.bytesOf(previous).at(-1) ?? 0];
  if (!range) return;
  for (const [word, bits] of mask.entries()) {
    for (let bit = 0; bits !== 0 && bit < 32; bit++) {
      const byte = (bits >> bit) & 1 ? (vocabulary.bytesOf(32 * word + bit)[0] ?? 0) : 0;
      if (byte < range[0] || byte > range[1]) mask[word] = (mask[word] ?? 0) & ~(1 << bit);
    }
  }
}

async function follow(grammar: CompiledGrammar, vocabulary: Vocabulary): Promise<Matcher> {
  const matcher = await GrammarMatcher.createGrammarMatcher(grammar);
  const follower = {
    allowed: await matcher.getNextTokenBitmask(),
    async accept(token: number) {
      if (!matcher.acceptToken(token)) throw new Error(`the schema forbids the token ${token}, which the model chose`);
      follower.allowed = await matcher.getNextTokenBitmask();
      forbidMalformed(follower.allowed, token, vocabulary);
      if (!follower.allowed.some(Boolean))
        throw new Error("no token of the model can continue the answer in its schema");
    },
    release: () => matcher.dispose(),
  };
  return follower;
}

/** Compiles schemas for one vocabulary. */
export class Grammars {
  /** By schema, the least recently used first. XGrammar's own cache has no limit. */
  readonly #compiled = new Map<string, CompiledGrammar>();

  private constructor(
    private readonly compiler: GrammarCompiler,
    private readonly vocabulary: Vocabulary,
  ) {}

  static async create(vocabulary: Vocabulary): Promise<Grammars> {
    const ends = [...vocabulary.endTokens];
    const length = Math.max(vocabulary.size, ...ends.map((id) => id + 1));
    const malformed = vocabulary.isByteLevel ? /[\xC0\xC1\xF5-\xFF]/ : /^<0x(C[01]|F[5-9A-F])>$/;
    // XGrammar never allows an empty token. It would take "<|im_start|>" as text, and bytes that UTF-8 does not have.
    const spellings = Array.from({ length }, (_, id) => vocabulary.spellingOf(id)).map((spelling, id) =>
      vocabulary.isAdded(id) || malformed.test(spelling) ? "" : spelling,
    );
    const type = vocabulary.isByteLevel ? "byte_level" : "byte_fallback";
    const tokens = await turns.pass(() => TokenizerInfo.createTokenizerInfo(spellings, type, false, length, ends));
    const compiler = await GrammarCompiler.createGrammarCompiler(tokens, false);
    tokens.dispose();
    return new Grammars(compiler, vocabulary);
  }

  /** `schema` is JSON. */
  matcherFor(schema: string): Promise<Matcher> {
    return turns.pass(async () => {
      const grammar = this.#compiled.get(schema) ?? (await this.#compile(JSON.parse(schema)));
      this.#compiled.delete(schema);
      this.#compiled.set(schema, grammar);
      for (const [key, old] of [...this.#compiled].slice(0, -KEPT_GRAMMARS)) {
        this.#compiled.delete(key);
        old.dispose();
      }
      return follow(grammar, this.vocabulary);
    });
  }

  release(): void {
    for (const grammar of this.#compiled.values()) grammar.dispose();
    this.compiler.dispose();
  }

  async #compile(schema: unknown): Promise<CompiledGrammar> {
    try {
      const grammar = await Grammar.fromEBNF(await grammarOf(schema));
      return await this.compiler.compileGrammar(grammar).finally(() => grammar.dispose());
    } catch (error) {
      if (!(error instanceof WebAssembly.RuntimeError)) throw error;
      throw new Error("response_format: XGrammar cannot compile the schema, and says why on the console", {
        cause: error,
      });
    }
  }
}
