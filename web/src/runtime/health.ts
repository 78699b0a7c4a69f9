import { about, type Check, ErrorSet } from "../base/errors.js";
import type { Batch } from "../gpu/commands.js";
import { DroppedWork } from "../gpu/receipts.js";

/** What a run had done by the end of one of its steps. */
export interface Progress {
  /** Whether it has made a plan, and so may have prepared weights. */
  readonly compiled: boolean;
  /** Whether it is over, and was one pass over buffers of the application's, which that may have destroyed. */
  readonly wasForeignPass: boolean;
}

/** Decides which failures on the GPU spoil a session's later runs. */
export class Health {
  readonly #lasting = new ErrorSet();
  /** Dropped work spoils the runs that start before it is known, since their sizes may have been lost with it. */
  #passing = new ErrorSet();

  constructor(
    private readonly onLasting: () => void,
    private readonly onPassing: () => void,
  ) {}

  /** Makes a new run depend on the work before it. */
  admit(batch: Batch): void {
    const { failure, check } = this.#lasting;
    if (failure) throw about("the session must be created again after a GPU error", failure);
    batch.add(check);
    batch.add(this.#passing.check);
  }

  /** Any failure of this work is for good. */
  dependOn(check: Check): void {
    this.#lasting.add(check);
    void check.then((failure) => failure && this.onLasting());
  }

  watch(batch: Batch, { compiled, wasForeignPass }: Progress): void {
    const passes = (failure: Error) => failure instanceof DroppedWork && !compiled;
    const isContained = (failure: Error) => passes(failure) || (wasForeignPass && !batch.outOfMemory);
    this.dependOn(batch.check.then((failure) => (failure && isContained(failure) ? undefined : failure)));
    const passing: Check = batch.check.then((failure) => {
      if (!failure || !passes(failure)) return undefined;
      this.#passing = new ErrorSet();
      this.onPassing();
      return failure;
    });
    this.#passing.add(passing);
  }
}
