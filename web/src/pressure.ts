// The garbage collector frees the outputs that a program drops, but it runs by the memory that it sees, and an output
// is a few words to it. So where outputs pile up, it is shown an array that is never touched, and so takes no memory.

const LEAST_ALLOWANCE = 32 << 20;
/** More than any browser lets arrays grow by before it collects. */
const BALLAST_BYTES = 128 << 20;

/** In outputs that are neither disposed nor collected. */
let held = 0;
let allowance = LEAST_ALLOWANCE;
/** What was left after a collection is in use. */
const ballast = new FinalizationRegistry<undefined>(() => {
  setTimeout(() => (allowance = 1.5 * held + LEAST_ALLOWANCE));
});

/** Counts an output's bytes until the returned function is called. */
export function hold(bytes: number): () => void {
  held += bytes;
  return () => void (held -= bytes);
}

/** Called before a run, when a program that disposes its outputs has done so. */
export function urgeCollector(): void {
  if (held <= allowance) return;
  allowance = held + LEAST_ALLOWANCE / 4;
  try {
    ballast.register(new ArrayBuffer(BALLAST_BYTES), undefined);
  } catch {
    // A browser collects before it refuses an array.
  }
}
