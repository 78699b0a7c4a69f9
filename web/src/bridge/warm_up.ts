import { Core } from "./core.js";
import { backgroundTimeout, pause } from "../base/scheduling.js";

/** A browser optimises a function only after many calls. Further rounds gain little. */
const ROUNDS = 12;
/** The page has the thread for this long between two rounds. */
const REST_MS = 8;

let isNeedless = false;

/** Has the browser compile the core's most used functions, in an instance that needs no device and is then dropped. */
export async function warmUp(): Promise<void> {
  const core = new Core();
  await core.instantiate({}, {}, { hasNoDevice: true });
  for (let round = 0; round < ROUNDS && !isNeedless; round++) {
    while (!core.call("warmUp")) await pause();
    await new Promise<void>((resolve) => backgroundTimeout(resolve, REST_MS));
  }
}

/** Once a model is loading, it warms the core up itself. */
export function endWarmUp(): void {
  isNeedless = true;
}
