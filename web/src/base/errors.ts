export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Writes the control characters of a model's names as \xNN. Line breaks stay where the text quotes the browser's `own`. */
export function printable(text: string, own: string): string {
  const keepsLines = own.includes("\n") && text.includes(own);
  return text.replace(/\p{Cc}/gu, (letter) =>
    keepsLines && letter === "\n" ? letter : `\\x${letter.charCodeAt(0).toString(16).padStart(2, "0")}`,
  );
}

/** The error again, with what it concerns in front. */
export function about(subject: string, error: unknown): Error {
  return new Error(`${subject}: ${messageOf(error)}`, { cause: error });
}

/** Resolves, some time after the work was issued, to why it failed, if it did. It never rejects. */
export type Check = Promise<Error | undefined>;

/** Gathers the checks of GPU work, so that only those who need the results wait for them. */
export class ErrorSet {
  /** The first failure known so far. */
  failure: Error | undefined;
  #check: Check = Promise.resolve(undefined);

  /** Covers all that has been added up to now. */
  get check(): Check {
    return this.#check;
  }

  add(check: Check): void {
    this.#check = this.#check.then(async (earlier) => (this.failure = earlier ?? (await check)));
  }
}

export async function passed(check: Check): Promise<void> {
  const failure = await check;
  if (failure) throw failure;
}
