// Written for onnxruntime-web, in the ways that published libraries are.
import ort from "onnxruntime-web";
import { env, InferenceSession } from "onnxruntime-web/webgpu";

import legacy from "./legacy.cjs";

/** Doubles 1 and 2 on the GPU, and then twice on the CPU. */
export async function double(model) {
  if (legacy.env !== env || ort.env !== env) throw new Error("the entry points do not share one runtime");
  env.wasm.wasmPaths = "/no-such-folder/";
  env.wasm.numThreads = 2;
  const sessions = [
    await InferenceSession.create(model, { executionProviders: ["webgpu"] }),
    await ort.InferenceSession.create(model),
    await legacy.InferenceSession.create(model),
  ];
  let x = new ort.Tensor("float32", [1, 2]);
  for (const session of sessions) x = (await session.run({ x })).y;
  const [gpu, cpu] = sessions.map((session) => session.report());
  return `${x.data} on ${gpu.backend}, and ${cpu.backend} with ${cpu.threads} threads${cpu.threads_reason}`;
}
