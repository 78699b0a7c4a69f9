// Where a chat runs, if its caller does not say.
import { messageOf } from "../base/errors.js";
import { describeAdapter } from "../gpu/adapter.js";
import { type Backend, defaultDevice } from "../index.js";

async function whyNoGpu(): Promise<string | undefined> {
  try {
    const { name, software } = describeAdapter(await defaultDevice());
    return software ? `the adapter "${name}" is software, which is slower` : undefined;
  } catch (error) {
    return messageOf(error);
  }
}

export async function defaultBackend(onWarning: (message: string) => void): Promise<Backend> {
  const reason = await whyNoGpu();
  if (reason) onWarning(`Kiln runs the chat on the CPU: ${reason}`);
  return reason ? "cpu" : "gpu";
}
