// Answers each size with an array whose memory is in place: dist/kiln-array-worker.js.
import { prefaulted } from "./prefault.js";

onmessage = ({ data: size }: MessageEvent<number>) => {
  const array = prefaulted(size);
  postMessage(array, { transfer: [array] });
};
