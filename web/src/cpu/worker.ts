// One thread of the CPU back end: dist/kiln-cpu-worker.js.
import { instantiate, timeCall, type WorkerSetup } from "./module.js";

async function start({ module, memory, stack, thread }: WorkerSetup): Promise<void> {
  const interpreter = await instantiate(module, memory);
  interpreter._emscripten_stack_restore(stack);
  onmessage = ({ data: count }: MessageEvent<number>) => {
    postMessage(Array.from({ length: count }, (_, call) => timeCall(interpreter, call)));
  };
  postMessage([]);
  if (thread > 0) interpreter.serve(thread);
}

onmessage = ({ data }: MessageEvent<WorkerSetup>) => void start(data).catch(reportError);
