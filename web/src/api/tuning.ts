import type { CoreSession } from "../runtime/core_session.js";
import { check } from "./checks.js";

/** The options of {@link Session.tune}. */
export interface TuneOptions {
  /** No measurement starts after this long; 10,000 by default. Compiling the plans anew comes on top. */
  readonly budgetMs?: number;
  /** Ends the tuning. What it has found by then stays in the store. */
  readonly signal?: AbortSignal;
}

/** @inline */
type Times = Readonly<Record<"before_ms" | "after_ms", number>>;

/** What {@link Session.tune} finds: kiln::Tuning, whose header documents each member. */
export interface Tuning extends Times {
  readonly classes: readonly (Times & {
    readonly name: string;
    readonly kernels: number;
    readonly node: string;
    readonly candidates: readonly {
      readonly schedule: string;
      readonly ms: number;
      readonly workgroups: number;
      readonly outcome: "kept" | "no-faster" | "unclear" | "disagrees" | "did-not-compile";
    }[];
  })[];
  readonly classes_left: number;
  readonly ms: number;
  readonly compile_ms: number;
  readonly gpu_ms: number;
}

/** @internal */
export async function tune(session: CoreSession, { budgetMs, signal }: TuneOptions): Promise<Tuning> {
  if (budgetMs !== undefined && !(budgetMs >= 0)) {
    throw new RangeError(`budgetMs: expected a number from 0 up, got ${budgetMs}`);
  }
  signal?.throwIfAborted();
  const { core, winners } = session.engine;
  const tuning = await check(session, { signal }, () => core.call("startTune", session.pointer, budgetMs ?? -1));
  await winners.saved;
  return tuning as Tuning;
}
