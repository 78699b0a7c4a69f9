// A tokenizer, with the bytes that each of its tokens stands for.
import { type AddedToken, ByteLevelDecoder, Tokenizer } from "@huggingface/tokenizers";

import { about } from "../base/errors.js";
import { type ModelConfig, TOKENIZER } from "./config.js";

/** How SentencePiece spells a byte of a character that has no token. */
const BYTE_TOKEN = /^<0x([\dA-F]{2})>$/;

export class Vocabulary {
  /** Any of them ends an answer. */
  readonly endTokens: readonly number[];
  readonly #tokenizer: Tokenizer;
  readonly #added: ReadonlyMap<number, AddedToken>;

  constructor({ tokenizer, tokenizerConfig, specialTokens, endTokens }: ModelConfig) {
    try {
      this.#tokenizer = new Tokenizer(tokenizer, tokenizerConfig);
    } catch (error) {
      throw about(`cannot read ${TOKENIZER}`, error);
    }
    this.#added = this.#tokenizer.get_added_tokens_decoder();
    // The configs of many chat models still name only their base model's end token.
    const ofTokenizer = this.#tokenizer.token_to_id(specialTokens.eos_token ?? "") ?? [];
    this.endTokens = [...new Set(endTokens.concat(ofTokenizer))];
    if (this.endTokens.length === 0) {
      throw new Error("the model has no end token: its configs have neither eos_token_id nor eos_token");
    }
  }

  /** A model may have more logits than this. */
  get size(): number {
    return this.#tokenizer.model?.vocab.length ?? 0;
  }

  get isByteLevel(): boolean {
    return this.#tokenizer.decoder instanceof ByteLevelDecoder;
  }

  /** The template has written the special tokens. */
  encode(text: string): number[] {
    return this.#tokenizer.encode(text, { add_special_tokens: false }).ids;
  }

  isAdded(id: number): boolean {
    return this.#added.has(id);
  }

  isSpecial(id: number): boolean {
    return this.#added.get(id)?.special ?? false;
  }

  /** As tokenizer.json spells it. */
  spellingOf(id: number): string {
    return this.#tokenizer.id_to_token(id) ?? "";
  }

  /** Some tokenizers drop a space from the first token of a text. */
  bytesOf(id: number, isFirst = false): Uint8Array {
    const [spelling, { decoder }] = [this.spellingOf(id), this.#tokenizer];
    if (decoder instanceof ByteLevelDecoder && !this.isAdded(id)) {
      return Uint8Array.from(spelling, (letter) => decoder.byte_decoder[letter] ?? 0);
    }
    const byte = BYTE_TOKEN.exec(spelling)?.[1];
    if (byte) return Uint8Array.of(parseInt(byte, 16));
    if (!spelling) return new Uint8Array();
    const decode = (...ids: number[]) => this.#tokenizer.decode(ids, { clean_up_tokenization_spaces: false });
    return new TextEncoder().encode(isFirst ? decode(id) : decode(id, id).slice(decode(id).length));
  }
}
