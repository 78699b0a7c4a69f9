// Loads the model of workloads/large.py from its URL, and checks its result and the size of the WebAssembly heap.
//   python3 bench/browse.py /bench/pages/large.js
import { relativeError } from "./common.js";

const ERROR_BOUND = 1e-4;
const HEAP_BOUND = 256e6;
const SAY_EVERY = 500e6;

export default async function large({ folder = "/workloads/large" }, say) {
  let memory;
  const { instantiate } = WebAssembly;
  WebAssembly.instantiate = async (module, imports) => {
    const instance = await instantiate(module, imports);
    if ("createBuffer" in imports.kiln) memory = instance.exports.memory;
    return instance;
  };
  const { Session, Tensor } = await import("/kiln/index.js");
  const expected = await (await fetch(`${folder}/expected.json`)).json();

  let [bytes, said] = [0, 0];
  const start = performance.now();
  const onProgress = ({ loaded, total }) => {
    bytes = loaded;
    if (loaded >= said + SAY_EVERY) say(`${(said = loaded)} of ${total} bytes`);
  };
  const session = await Session.load(`${folder}/model.onnx`, { onProgress });
  const load_ms = performance.now() - start;
  const y = await (
    await session.run({ x: new Tensor("float32", Float32Array.from(expected.x), [1, expected.x.length]) })
  ).y.read();

  const error = relativeError(y, expected.y);
  const heap_bytes = memory.buffer.byteLength;
  const { adapter, memory: gpu_memory } = session.report();
  const result = { adapter, bytes, load_ms, heap_bytes, gpu_memory, error: error.toExponential(1) };
  if (!(error <= ERROR_BOUND)) return { ...result, failed: `the error is above ${ERROR_BOUND}` };
  return heap_bytes < HEAP_BOUND ? result : { ...result, failed: `the heap is above ${HEAP_BOUND} bytes` };
}
