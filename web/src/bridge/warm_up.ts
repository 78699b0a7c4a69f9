import { Core } from "./core.js";
import { pause } from "../base/scheduling.js";

/** Has the browser compile the core's most used functions, in an instance that needs no device and is then dropped. */
export async function warmUp(): Promise<void> {
  const core = new Core();
  await core.instantiate({}, {}, { hasNoDevice: true });
  while (!core.call("warmUp")) await pause();
}
