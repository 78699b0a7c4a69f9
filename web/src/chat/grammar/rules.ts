// Rules of EBNF that go in beside XGrammar's.

export class Rules {
  /** No text of a schema starts so. */
  readonly #prefix = `rule_${crypto.getRandomValues(new BigUint64Array(1)).join("")}_`;
  readonly #lines: string[] = [];

  /**
   * Matches nothing, and ends one choice. XGrammar 0.1.27 merges the choices of a rule that start alike and those that
   * end alike in one step, and then accepts mixtures of them. No two end alike if each has an end of its own.
   */
  end(): string {
    return this.#add('""');
  }

  /** A schema that holds the place of a rule with these choices. */
  anyOf(choices: readonly string[]): object {
    return { const: this.#add(choices.map((choice) => `${choice} ${this.end()}`).join(" | ")) };
  }

  /** XGrammar's EBNF for a schema, with the rules in their places. */
  fill(ebnf: string): string {
    const places = new RegExp(String.raw`"\\"(${this.#prefix}\d+)\\""`, "g");
    return [ebnf.replace(places, "$1"), ...this.#lines].join("\n");
  }

  #add(body: string): string {
    const name = `${this.#prefix}${this.#lines.length}`;
    this.#lines.push(`${name} ::= ${body}`);
    return name;
  }
}
