// The garbage collector frees the outputs that a program drops, but an output is a few words to it. So it is urged
// where outputs pile up.
import { showBallast } from "../base/collector.js";
import type { Free } from "../base/finalizers.js";

const LEAST_ALLOWANCE = 32 << 20;

/** In outputs that are neither disposed nor collected. */
let held = 0;
let allowance = LEAST_ALLOWANCE;
/** What a collection leaves is in use, and may grow to this before the next. */
const allowanceAfterCollection = () => 1.5 * held + LEAST_ALLOWANCE;
const ballast = new FinalizationRegistry<undefined>(() => (allowance = allowanceAfterCollection()));

/** Counts an output's bytes until the returned function is called. */
export function hold(bytes: number): Free {
  held += bytes;
  return (wasCollected) => {
    held -= bytes;
    // The ballast may have been finalized first, when this output still seemed in use.
    if (wasCollected) allowance = Math.min(allowance, allowanceAfterCollection());
  };
}

/** Called before a run, when a program that disposes its outputs has done so. */
export function urgeCollector(): void {
  if (held <= allowance) return;
  allowance = held + LEAST_ALLOWANCE / 4;
  const shown = showBallast();
  if (shown) ballast.register(shown, undefined);
}
