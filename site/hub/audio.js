// Sound in one channel: reading it from a file, writing it as WAV, and playing it as it comes.

export const lengthOf = (chunks) => chunks.reduce((sum, { length }) => sum + length, 0);

export const speedOf = (soundSeconds, workSeconds) =>
  `${(soundSeconds / workSeconds).toLocaleString("en", { maximumSignificantDigits: 2 })}× real time`;

/** The sound of any file that the browser can play, at `rate` samples a second. */
export async function decode(file, rate) {
  const sound = await new OfflineAudioContext(1, 1, rate).decodeAudioData(await file.arrayBuffer());
  const samples = new Float32Array(sound.length);
  for (let channel = 0; channel < sound.numberOfChannels; channel++) {
    sound.getChannelData(channel).forEach((sample, i) => (samples[i] += sample / sound.numberOfChannels));
  }
  return samples;
}

/** A file of 16-bit PCM. */
export function wavOf(chunks, rate) {
  const bytes = 2 * lengthOf(chunks);
  const [long, short] = [(...values) => Uint32Array.from(values), (...values) => Uint16Array.from(values)];
  const format = [short(1, 1), long(rate, 2 * rate), short(2, 16)];
  const header = ["RIFF", long(36 + bytes), "WAVEfmt ", long(16), ...format, "data", long(bytes)];
  const quantise = (sample) => Math.round(32767 * Math.max(-1, Math.min(1, sample)));
  return new Blob([...header, ...chunks.map((chunk) => Int16Array.from(chunk, quantise))], { type: "audio/wav" });
}

/** Plays chunks one after another. Browsers want it made during a click. */
export class Playback {
  #context = new AudioContext();
  #end = 0;
  #played;
  #closed = Promise.withResolvers();

  add(samples, sampleRate) {
    const buffer = new AudioBuffer({ length: samples.length, sampleRate });
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    const start = Math.max(this.#end, this.#context.currentTime);
    source.start(start);
    this.#end = start + buffer.duration;
    this.#played = new Promise((resolve) => (source.onended = resolve));
  }

  /** Resolves when all that was added has been played, at `close`, or at once where there is no loudspeaker. */
  async finished() {
    if (this.#context.state === "running") await Promise.race([this.#played, this.#closed.promise]);
  }

  close() {
    this.#closed.resolve();
    this.#context.close();
  }
}
