// node order_functions.js MODULE.wasm NAMED.wasm
// Names a module's functions so that wasm-opt's --reorder-functions-by-name puts like code side by side. Gzip sees only
// 32 kB back, and this makes the download about 7% smaller.
import { readFileSync, writeFileSync } from "node:fs";

const CODE_SECTION = 10;
/** Code is compared in runs of so many bytes. One that more functions have says nothing about them. */
const RUN = 6;
const MOST_SHARERS = 600;
/** How far back a run counts as seen. */
const WINDOW_BYTES = 24_000;
/** A call takes one byte to name these, so they stay as they come: the most called first. */
const SHORT_INDICES = 128;

function bodiesOf(bytes) {
  let at = 8;
  const number = () => {
    const byte = bytes[at++];
    return byte < 128 ? byte : byte - 128 + 128 * number();
  };
  const sized = (size = number()) => bytes.subarray(at, (at += size));
  while (bytes[at++] !== CODE_SECTION) sized();
  number();
  return Array.from({ length: number() }, () => sized());
}

/** For each function, the runs that it shares with others. */
function sharedRuns(bodies) {
  const runs = new Map();
  const all = bodies.map((body, index) => {
    const keys = new Set(Array.from(body.subarray(RUN - 1), (_, start) => body.readUIntLE(start, RUN)));
    return Array.from(keys, (key) => {
      if (!runs.has(key)) runs.set(key, { sharers: [], seen: 0 });
      runs.get(key).sharers.push(index);
      return runs.get(key);
    });
  });
  return all.map((own) => own.filter(({ sharers }) => sharers.length > 1 && sharers.length <= MOST_SHARERS));
}

/** After the first `kept`, each next function is the one with most of its code in the window. Rare runs count more. */
function ordered(bodies, kept) {
  const runs = sharedRuns(bodies);
  const scores = new Float64Array(bodies.length);
  const count = (index, change) => {
    for (const run of runs[index]) {
      const hasChanged = run.seen === 0 || run.seen + change === 0;
      run.seen += change;
      if (hasChanged) for (const sharer of run.sharers) scores[sharer] += change / Math.sqrt(run.sharers.length);
    }
    return change * bodies[index].length;
  };
  const density = (index) => scores[index] / (bodies[index].length + 20);
  const left = new Set(bodies.keys());
  const order = [];
  for (let oldest = 0, bytes = 0; left.size > 0;) {
    const best = left.values().reduce((a, b) => (order.length >= kept && density(b) > density(a) ? b : a));
    left.delete(best);
    order.push(best);
    bytes += count(best, 1);
    while (bytes > WINDOW_BYTES && order[oldest] !== best) bytes += count(order[oldest++], -1);
  }
  return order;
}

const leb = (number) => (number < 128 ? [number] : [128 + (number % 128), ...leb(number >> 7)]);
const withSize = (bytes) => [...leb(bytes.length), ...bytes];
const text = (string) => withSize(Buffer.from(string));

const [input, output] = process.argv.slice(2);
const bytes = readFileSync(input);
const imports = WebAssembly.Module.imports(new WebAssembly.Module(bytes)).filter(
  ({ kind }) => kind === "function",
).length;
const bodies = bodiesOf(bytes);
const order = [...Array(imports).keys(), ...ordered(bodies, SHORT_INDICES - imports).map((index) => index + imports)];
const names = [];
for (const [rank, index] of order.entries()) names[index] = [...leb(index), ...text(String(rank).padStart(6, "0"))];
const section = [0, ...withSize([...text("name"), 1, ...withSize([...leb(names.length), ...names.flat()])])];
writeFileSync(output, Buffer.concat([bytes, Buffer.from(section)]));
