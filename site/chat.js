import { offer } from "./hub.js";
import { byId, meter, row } from "./shell.js";
import { TextStreamer } from "./transformers.js";

let conversation = [];

offer("text-generation", async (generator, content) => {
  const reply = row("model", "");
  byId("messages").append(row("you", content), reply);
  byId("ask").text.value = "";
  const start = performance.now();
  const times = [];
  const streamer = new TextStreamer(generator.tokenizer, {
    skip_prompt: true,
    callback_function: (text) => reply.lastChild.append(text),
    token_callback_function() {
      times.push(performance.now());
      meter("first token", `${(times[0] - start).toFixed(0)} ms`);
      if (times.length > 1) meter("token", `${((times.at(-1) - times[0]) / (times.length - 1)).toFixed(1)} ms`);
    },
  });
  const options = { max_new_tokens: 256, do_sample: false, repetition_penalty: 1.1, streamer };
  [{ generated_text: conversation }] = await generator([...conversation, { role: "user", content }], options);
});
