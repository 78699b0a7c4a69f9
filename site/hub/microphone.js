import { decode, lengthOf, wavOf } from "./audio.js";

/** Gives up at an abort, also while the browser asks the visitor. Then the microphone is released whenever it comes. */
function open(signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason));
    navigator.mediaDevices.getUserMedia({ audio: true }).then((stream) => {
      const [track] = stream.getTracks();
      if (signal.aborted) track.stop();
      signal.addEventListener("abort", () => track.stop());
      resolve(stream);
    }, reject);
  }).catch((error) => {
    throw new Error(`Cannot open the microphone: ${error.message}`, { cause: error });
  });
}

/** Records until `signal` aborts or the microphone goes away. `read` and `drop` are as `transcribe` wants them. */
export async function record(rate, signal) {
  const stream = await open(signal);
  // At the microphone's own rate, since not every browser connects it to another.
  const context = new AudioContext();
  signal.addEventListener("abort", () => context.close());
  await context.audioWorklet.addModule("hub/recorder.js");
  const recorder = new AudioWorkletNode(context, "recorder", {
    channelCount: 1,
    channelCountMode: "explicit",
    numberOfOutputs: 0,
  });
  context.createMediaStreamSource(stream).connect(recorder);
  const chunks = [];
  recorder.port.onmessage = ({ data }) => chunks.push(data);
  const chunksIn = (seconds) => Math.round((seconds * context.sampleRate) / chunks[0].length);
  let lengthRead = 0;
  return {
    async read(seconds) {
      const hasNews = () => lengthOf(chunks) >= lengthRead + context.sampleRate;
      while (stream.active && !hasNews()) await new Promise((resolve) => setTimeout(resolve, 100));
      const hasEnded = !stream.active;
      if (chunks.length === 0) throw new Error("No sound has come from the microphone.");
      const first = chunks.slice(0, chunksIn(seconds));
      lengthRead = lengthOf(first);
      return { samples: await decode(wavOf(first, context.sampleRate), rate), hasEnded };
    },
    drop(seconds) {
      chunks.splice(0, chunksIn(seconds));
      lengthRead = 0;
    },
  };
}
