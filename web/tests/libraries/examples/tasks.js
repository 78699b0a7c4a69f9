// What several examples share.

/** "The house is small", at 16 kHz. */
export const speech = async () => new Float32Array(await (await fetch("/hub/speech.f32")).arrayBuffer());

export async function embedWith(pipeline, options) {
  const embed = await pipeline("feature-extraction", "Xenova/all-MiniLM-L6-v2", options);
  return async () => {
    const { dims, data } = await embed(["I love transformers!", "A kiln fires clay."], {
      pooling: "mean",
      normalize: true,
    });
    return { text: dims.join(), numbers: [...data] };
  };
}

export async function transcribeWith(pipeline) {
  const [transcribe, audio] = await Promise.all([
    pipeline("automatic-speech-recognition", "Xenova/whisper-tiny"),
    speech(),
  ]);
  return async () => ({ text: (await transcribe(audio, { language: "en", task: "transcribe" })).text });
}

/** A PNG file of what `paint` draws. */
export function picture(width, height, paint) {
  const canvas = new OffscreenCanvas(width, height);
  paint(canvas.getContext("2d"));
  return canvas.convertToBlob();
}
