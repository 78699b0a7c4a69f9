/** A run that took longer is not repeated. */
const MOST_REPEATED_MS = 10_000;

// The module of Kiln's CPU back end is made only for a session.
let isOnKiln = false;
const { instantiate } = WebAssembly;
WebAssembly.instantiate = async (...parameters) => {
  const made = await instantiate(...parameters);
  isOnKiln ||= "runUntilPause" in (made.instance ?? made).exports;
  return made;
};

async function timed(action) {
  const start = performance.now();
  return [await action(), performance.now() - start];
}

/** `load` is an example: it gives a function that runs the model, and that gives a `text` and perhaps `numbers`. */
export async function measure(load) {
  const [run, loadMs] = await timed(load);
  const [result, firstMs] = await timed(run);
  const later = firstMs < MOST_REPEATED_MS ? [await timed(run), await timed(run), await timed(run)] : [];
  return {
    ...result,
    isOnKiln,
    loadMs,
    firstMs,
    laterMs: later.length > 0 ? Math.min(...later.map(([, ms]) => ms)) : undefined,
  };
}
