// An answer's text as its bytes arrive, in whole characters and up to the first stop string.

export class AnswerText {
  /** Whether a stop string has come. */
  hasStopped = false;
  readonly #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  /** What may be the start of a stop string, and so is never longer than one. */
  #held = "";

  constructor(private readonly stops: readonly string[]) {}

  /** Returns the text that has become certain. */
  add(bytes: Uint8Array): string {
    return this.#pass(this.#decoder.decode(bytes, { stream: true }));
  }

  /** Returns the rest. The bytes of a character that was cut short are dropped. */
  end(): string {
    return this.#held;
  }

  #pass(more: string): string {
    let certain = "";
    // By characters, so that which stop string wins does not depend on where the tokens end.
    for (const character of more) {
      const text = this.#held + character;
      const stopLength = Math.max(0, ...this.stops.map((stop) => (text.endsWith(stop) ? stop.length : 0)));
      if (stopLength > 0) {
        [this.hasStopped, this.#held] = [true, ""];
        return certain + text.slice(0, -stopLength);
      }
      let start = 0;
      while (start < text.length && !this.stops.some((stop) => stop.startsWith(text.slice(start)))) start++;
      certain += text.slice(0, start);
      this.#held = text.slice(start);
    }
    return certain;
  }
}
