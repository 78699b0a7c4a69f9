import { backgroundTimeout } from "./scheduling.js";

/** What has been idle from one sweep to the next is freed. */
const INTERVAL_MS = 1500;

/** Frees what has not been used since the call before, and says whether anything idle is left. */
type Sweep = () => boolean;

const sweeps = new Set<Sweep>();

function schedule(): void {
  backgroundTimeout(() => {
    for (const sweep of sweeps) if (!sweep()) sweeps.delete(sweep);
    if (sweeps.size > 0) schedule();
  }, INTERVAL_MS);
}

/** Calls `sweep` on a timer until it has nothing left. */
export function keepSweeping(sweep: Sweep): void {
  if (sweeps.size === 0) schedule();
  sweeps.add(sweep);
}
