import type { Commands } from "./commands.js";
import type { Downloads } from "./downloads.js";
import type { WaitHistory } from "../base/wait_history.js";

/** A query set holds at most 4,096 timestamps. */
const PASSES_PER_SET = 2048;

/** Submits `count` passes, each encoded by `encode`, and resolves to their nanoseconds on the GPU. */
export function timePasses(
  commands: Commands,
  downloads: Downloads,
  waits: WaitHistory,
  count: number,
  encode: (pass: GPUComputePassEncoder, index: number) => void,
): Promise<Float64Array> {
  const { device } = commands;
  const size = 16 * count;
  const results = commands.createBuffer({ size, usage: GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC });
  commands.submit();
  for (let first = 0; first < count; first += PASSES_PER_SET) {
    const passes = Math.min(PASSES_PER_SET, count - first);
    const querySet = device.createQuerySet({ type: "timestamp", count: 2 * passes });
    const encoder = device.createCommandEncoder();
    for (let i = 0; i < passes; i++) {
      const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * i, endOfPassWriteIndex: 2 * i + 1 };
      const pass = encoder.beginComputePass({ timestampWrites });
      encode(pass, first + i);
      pass.end();
    }
    encoder.resolveQuerySet(querySet, 0, 2 * passes, results, 16 * first);
    device.queue.submit([encoder.finish()]);
    querySet.destroy();
  }
  const staged = downloads.stage([{ buffer: results, offset: 0, size }]);
  commands.submit();
  results.destroy();
  return downloads.read(staged, Promise.resolve(undefined), waits).then((bytes) => {
    const ticks = new DataView(bytes);
    const at = (index: number) => ticks.getBigUint64(8 * index, true);
    return Float64Array.from({ length: count }, (_, i) => Math.max(0, Number(at(2 * i + 1) - at(2 * i))));
  });
}
