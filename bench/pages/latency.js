// How long a run and the read of its result take, which for a small model is how soon the browser reports finished work.
//   KILN_BROWSER=firefox python3 bench/browse.py /bench/pages/latency.js [size=32] [runs=200] [settle_s=5] [runtime=URL]
// The model multiplies a matrix of that size by itself. `empty_submits` is what Kiln sent in a run to end its wait.
import { hideExperimentalFeatures, median, watch } from "./common.js";

const FLOAT = 1;
const WARM_UPS = 10;

/** A protobuf field of under 128 bytes: a small number, a text, or a message of these parts. */
function field(number, ...parts) {
  if (typeof parts[0] === "number") return [number << 3, parts[0]];
  const bytes = parts.flatMap((part) => (typeof part === "string" ? [...new TextEncoder().encode(part)] : part));
  return [(number << 3) | 2, bytes.length, ...bytes];
}

function squaringModel() {
  const side = field(1, field(2, "n"));
  const matrix = (name) => [...field(1, name), ...field(2, field(1, field(1, FLOAT), field(2, side, side)))];
  const node = field(1, field(1, "x"), field(1, "x"), field(2, "y"), field(4, "MatMul"));
  const graph = field(7, node, field(11, matrix("x")), field(12, matrix("y")));
  return Uint8Array.from([...field(1, 10), ...field(8, field(2, 21)), ...graph]);
}

export default async function latency({ runtime = "/kiln/index.js", size = 32, runs = 200, settle_s = 5 }) {
  hideExperimentalFeatures();
  const { Session, Tensor } = await import(runtime);
  const n = Number(size);
  const session = await Session.load(squaringModel(), { backend: "gpu", dimensions: { n } });
  const data = new Float32Array(n * n);
  const x = new Tensor("float32", data, [n, n]);
  const empty = watch(GPUQueue.prototype, "submit", (commands) => commands.length === 0);
  // A browser that has just started is still busy with itself.
  await new Promise((resolve) => setTimeout(resolve, 1000 * settle_s));
  const times = [];
  for (let run = -WARM_UPS; run < runs; run++) {
    if (run === 0) empty.calls = times.length = 0;
    const value = run & 3;
    data.fill(value);
    const start = performance.now();
    const { y } = await session.run({ x });
    const last = (await y.read()).at(-1);
    times.push(performance.now() - start);
    y.dispose();
    if (last !== n * value * value) throw new Error(`expected ${n * value * value}, got ${last}`);
  }
  times.sort((a, b) => a - b);
  return {
    adapter: session.report().adapter.name,
    median_ms: median(times),
    p95_ms: times[Math.floor(0.95 * times.length)],
    empty_submits: empty.calls / times.length,
  };
}
