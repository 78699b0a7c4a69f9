import { MicVAD, NonRealTimeVAD } from "@ricky0123/vad-web";

import { speech } from "./tasks.js";

const RATE = 16000;

/** Resolves once the detector has heard someone speak into the microphone, and stop. */
async function listen(samples) {
  const context = new AudioContext({ sampleRate: RATE });
  const microphone = context.createMediaStreamDestination();
  navigator.mediaDevices.getUserMedia = async () => microphone.stream;
  const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
  buffer.copyToChannel(samples, 0);
  const speaker = new AudioBufferSourceNode(context, { buffer, loop: true });
  speaker.connect(microphone);
  const { promise: heard, resolve: onSpeechEnd } = Promise.withResolvers();
  const detector = await MicVAD.new({ onSpeechEnd });
  await detector.start();
  speaker.start();
  await heard;
  await detector.destroy();
}

export default async function () {
  const words = await speech();
  const samples = new Float32Array(words.length + 2.5 * RATE);
  samples.set(words, RATE / 2);
  await listen(samples);
  // A microphone's frames start anywhere, so a recording gives what is compared.
  const detector = await NonRealTimeVAD.new();
  const { frameProcessor } = detector;
  const judge = frameProcessor.modelProcessFunc;
  return async () => {
    const [spans, numbers] = [[], []];
    frameProcessor.modelProcessFunc = async (frame) => {
      const verdict = await judge(frame);
      numbers.push(verdict.isSpeech);
      return verdict;
    };
    for await (const { start, end } of detector.run(samples, RATE)) spans.push(`${start} to ${end} ms`);
    return { text: spans.join(), numbers };
  };
}
