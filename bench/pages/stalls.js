// How long loading a workload from its URL, and its first run, hold the page's thread at a time.
// `stalls` are the longest gaps between timer calls, which can span several tasks. `long_tasks` are those over 50 ms.
//   python3 bench/browse.py /bench/pages/stalls.js workload=NAME
import { readCase } from "./common.js";

export default async function stalls({ workload }) {
  const root = `/workloads/${workload}`;
  const { Session, Tensor, defaultDevice } = await import("/kiln/index.js");
  const { feeds } = await readCase(Tensor, root);
  await defaultDevice();

  const start = performance.now();
  const gaps = [];
  let last = start;
  const beat = () => {
    gaps.push({ at: last - start, ms: performance.now() - last });
    last = performance.now();
  };
  const long_tasks = [];
  new PerformanceObserver((list) => long_tasks.push(...list.getEntries().map(({ duration }) => duration))).observe({
    type: "longtask",
  });
  const heart = setInterval(beat, 1);
  const session = await Session.load(`${root}/model.onnx`);
  const load_ms = performance.now() - start;
  await Object.values(await session.run(feeds))[0].read();
  beat();
  clearInterval(heart);

  const longest = gaps.toSorted((a, b) => b.ms - a.ms).slice(0, 4);
  return {
    load_ms,
    cold_ms: last - start,
    long_tasks,
    stalls: longest.map(({ at, ms }) => `${ms.toFixed(0)} ms at ${at.toFixed(0)}`),
  };
}
