// Says a text with Kokoro, and sends the sound of each sentence.
import { download } from "../download.js";
import { serve } from "./worker.js";
import { KokoroTTS, TextSplitterStream } from "../kokoro.js";
import { AutoConfig, env, Tensor } from "../transformers.js";

const MODEL_TYPE = "style_text_to_speech_2";
const STYLE_LENGTH = 256;

class Speaker extends KokoroTTS {
  #voices = new Map();

  constructor({ model, tokenizer }, name) {
    super(model, tokenizer);
    this.name = name;
  }

  /**
   * The library's own takes voices from one fixed address, keeps an error page as if it were one, and says only the
   * start of a long sentence. This gives the samples, or nothing where the tokenizer has cut the sentence.
   */
  async generate_from_ids(input_ids, { voice }) {
    if (input_ids.size >= this.tokenizer.model_max_length) return undefined;
    if (!this.#voices.has(voice)) {
      const response = await download(`${env.remoteHost}/${this.name}/resolve/main/voices/${voice}.bin`);
      this.#voices.set(voice, new Float32Array(await response.arrayBuffer()));
    }
    // A voice has a style for each count of phonemes, which lie between two marks.
    const start = STYLE_LENGTH * (input_ids.size - 2);
    const style = new Tensor("float32", this.#voices.get(voice).slice(start, start + STYLE_LENGTH), [1, STYLE_LENGTH]);
    return (await this.model({ input_ids, style, speed: new Tensor("float32", [1], [1]) })).waveform.data;
  }

  /** A text that is too long is said in halves. */
  async say(text, voice, onSound) {
    const samples = await this.generate(text, { voice });
    if (samples) return onSound({ text, samples });
    const middle = text.length >> 1;
    const space = text.lastIndexOf(" ", middle);
    const cut = space > 0 ? space : middle;
    await this.say(text.slice(0, cut), voice, onSound);
    await this.say(text.slice(cut).trim(), voice, onSound);
  }
}

serve(async (name, options) => {
  const { model_type } = await AutoConfig.from_pretrained(name);
  if (model_type !== MODEL_TYPE) throw new Error(`expected Kokoro's model type "${MODEL_TYPE}", got "${model_type}"`);
  const speaker = new Speaker(await KokoroTTS.from_pretrained(name, options), name);
  return async ({ text, voice }, onSound) => {
    const sentences = new TextSplitterStream();
    sentences.push(text);
    for (const sentence of sentences) await speaker.say(sentence, voice, onSound);
  };
});
