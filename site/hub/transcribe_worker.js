// Writes down up to 30 seconds of speech, and sends the text so far with each word.
import { serve } from "./worker.js";
import { pipeline, TextStreamer } from "../transformers.js";

serve(async (name, options) => {
  const whisper = await pipeline("automatic-speech-recognition", name, options);
  return async ({ samples, language }, onText) => {
    let sofar = "";
    const callback_function = (words) => onText((sofar += words));
    const streamer = new TextStreamer(whisper.tokenizer, { skip_prompt: true, callback_function });
    // A model of English alone refuses to be told so.
    const told = whisper.model.generation_config?.is_multilingual || language !== "en" ? { language } : {};
    return (await whisper(samples, { streamer, ...told })).text;
  };
});
