// Times a sentence of one length after a first one of another: on the plan at hand, on that of its own size class, and
// in a session that began with it.
//   python3 bench/browse.py /bench/pages/size_classes.js first=8 later=384
import { median, relativeError } from "./common.js";

export default async function sizeClasses({ runtime = "/kiln/index.js", first = 8, later = 384, runs = 30 }) {
  const { Session, Tensor } = await import(runtime);
  const load = () => Session.load("/workloads/distilbert-384/model.onnx", { tune: false });
  async function run(session, length) {
    const row = (value) => new Tensor("int64", BigInt64Array.from({ length }, value), [1, length]);
    const inputs = { input_ids: row((_, i) => BigInt(1000 + i)), attention_mask: row(() => 1n) };
    const start = performance.now();
    using outputs = await session.run(inputs);
    const data = await Object.values(outputs)[0].read();
    return { ms: performance.now() - start, data };
  }
  async function steady(session) {
    const times = [];
    while (times.length < runs) times.push((await run(session, Number(later))).ms);
    return median(times);
  }

  using session = await load();
  await run(session, Number(first));
  const atOnce = await run(session, Number(later));
  const start = performance.now();
  await session.idle();
  const compile_ms = performance.now() - start;
  const own_ms = await steady(session);
  const { compilations, background_compilations } = session.report();
  const difference = relativeError((await run(session, Number(later))).data, atOnce.data);
  using fresh = await load();
  const fresh_ms = await steady(fresh);
  return { at_once_ms: atOnce.ms, compile_ms, own_ms, fresh_ms, difference, compilations, background_compilations };
}
