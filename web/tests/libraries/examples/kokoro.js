import { KokoroTTS } from "kokoro-js";

const WINDOW = 2400;

export default async function () {
  const speaker = await KokoroTTS.from_pretrained("onnx-community/Kokoro-82M-v1.0-ONNX", {
    dtype: "q8",
    device: "wasm",
  });
  return async () => {
    // Each phoneme lasts a whole number of frames. Here none is near a tie, on which ONNX Runtime's builds differ.
    const { audio, sampling_rate } = await speaker.generate("Life is good.", { voice: "af_heart" });
    // The vocoder's phases follow rounding errors, so its samples differ where the loudness of each tenth of a second does not.
    const loudness = (_, i) => Math.hypot(...audio.subarray(i * WINDOW, (i + 1) * WINDOW));
    return {
      text: `${audio.length} samples at ${sampling_rate} Hz`,
      numbers: Array.from({ length: audio.length / WINDOW }, loudness),
    };
  };
}
