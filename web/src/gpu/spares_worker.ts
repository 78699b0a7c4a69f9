// Answers each size with an array whose memory is in place: dist/kiln-array-worker.js.
import { touched } from "./pages.js";

onmessage = ({ data: size }: MessageEvent<number>) => {
  const array = touched(size);
  postMessage(array, { transfer: [array] });
};
