// A model may spell a word with other tokens than the tokenizer would. When its answer comes back as text in the next
// prompt, the cache would then be of no use from that word on. So the prompt takes the model's own spelling.
import type { Vocabulary } from "./vocabulary.js";

/** The tokens of a conversation, and which of them the model has chosen. */
export class History {
  #tokens: number[] = [];
  #isSampled: boolean[] = [];

  constructor(private readonly vocabulary: Vocabulary) {}

  /** Starts again from `prompt`. Returns it with the earlier answers' tokens, as far as it has the same text. */
  restart(prompt: readonly number[]): readonly number[] {
    let [kept, replaced] = [0, 0];
    for (let next; (next = this.#nextAgreement(kept, prompt, replaced));) [kept, replaced] = next;
    this.#tokens = this.#tokens.slice(0, kept).concat(prompt.slice(replaced));
    this.#isSampled.length = kept;
    return [...this.#tokens];
  }

  add(token: number): void {
    this.#isSampled[this.#tokens.push(token) - 1] = true;
  }

  /** The nearest positions, after `i` here and `j` in the prompt, up to which both have the same bytes. */
  #nextAgreement(i: number, prompt: readonly number[], j: number): [number, number] | undefined {
    if (j < prompt.length && this.#tokens[i] === prompt[j]) return [i + 1, j + 1];
    const start = i;
    const [ours, theirs]: [number[], number[]] = [[], []];
    for (let compared = 0; compared === 0 || ours.length !== theirs.length;) {
      const isOurs = ours.length <= theirs.length;
      const token = isOurs ? this.#tokens[i++] : prompt[j++];
      // A control token means more than its text.
      if (token === undefined || this.vocabulary.isSpecial(token)) return undefined;
      (isOurs ? ours : theirs).push(...this.vocabulary.bytesOf(token));
      for (; compared < Math.min(ours.length, theirs.length); compared++) {
        if (ours[compared] !== theirs[compared]) return undefined;
      }
    }
    return this.#isSampled.slice(start, i).includes(true) ? [i, j] : undefined;
  }
}
