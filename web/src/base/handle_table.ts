/** Objects under the numbers by which the core knows them. Numbers start at 1 and are not used again. */
export class HandleTable<T> {
  readonly #entries = new Map<number, T>();
  #last = 0;

  add(entry: T): number {
    this.#entries.set(++this.#last, entry);
    return this.#last;
  }

  get(id: number): T {
    const entry = this.#entries.get(id);
    if (entry === undefined) throw new Error(`internal error in Kiln: object ${id} is used after its end`);
    return entry;
  }

  remove(id: number): T | undefined {
    const entry = this.#entries.get(id);
    this.#entries.delete(id);
    return entry;
  }
}
