import { Chat } from "./kiln/chat.js";
import { attempt, byId, meter, row } from "./shell.js";

const [loader, ask] = [byId("loader"), byId("ask")];
let chat, running;
let messages = [];

/** Runs `action` with a signal that the button Stop aborts. */
async function whileBusy(action) {
  const show = () => {
    byId("load").disabled = Boolean(running);
    byId("send").disabled = Boolean(running) || !chat;
    byId("again").disabled = Boolean(running) || messages.length === 0;
    byId("stop").disabled = !running;
  };
  const { signal } = (running = new AbortController());
  show();
  await attempt(() =>
    action(signal).catch((error) => {
      if (!signal.aborted) throw error;
    }),
  );
  running = undefined;
  show();
}

async function load(signal) {
  chat?.release();
  [chat, messages] = [undefined, []];
  byId("messages").replaceChildren();
  const [label, bar] = byId("progress").querySelectorAll("span, progress");
  const onProgress = ({ loaded, total }) => {
    byId("progress").hidden = false;
    label.textContent = `${(loaded / 1e6).toFixed(0)} MB`;
    bar.value = total ? (100 * loaded) / total : 0;
  };
  chat = await Chat.load(loader.model.value.trim(), { dtype: loader.dtype.value || undefined, onProgress, signal });
  meter("file", chat.file);
}

/** Answers the last message. What has come before a stop stays in the conversation. */
async function answer(signal, sampling) {
  const request = { messages: [...messages], max_tokens: 512, repetition_penalty: 1.1, ...sampling };
  const [reply, shown] = [{ role: "assistant", content: "" }, row("model", "")];
  messages.push(reply);
  byId("messages").append(shown);
  const start = performance.now();
  let first;
  const options = { stream: true, stream_options: { include_usage: true } };
  for await (const { choices, usage } of await chat.completions.create({ ...request, ...options }, { signal })) {
    const text = choices[0]?.delta.content;
    if (text) {
      meter("first token", `${((first ??= performance.now()) - start).toFixed(0)} ms`);
      reply.content += text;
      shown.lastChild.append(text);
    }
    if (!usage) continue;
    const later = usage.completion_tokens - 1;
    if (first && later > 0) meter("token", `${((performance.now() - first) / later).toFixed(1)} ms`);
    meter("cached", `${usage.prompt_tokens_details.cached_tokens} of ${usage.prompt_tokens} tokens`);
  }
}

loader.onsubmit = (event) => {
  event.preventDefault();
  whileBusy(load);
};

ask.onsubmit = (event) => {
  event.preventDefault();
  messages.push({ role: "user", content: ask.text.value });
  byId("messages").append(row("you", ask.text.value));
  ask.text.value = "";
  whileBusy(answer);
};

byId("again").onclick = () => {
  messages.pop();
  byId("messages").lastChild.remove();
  // A model that is greedy by default would say the same again.
  whileBusy((signal) => answer(signal, { temperature: 0.7, top_p: 0.9 }));
};

byId("stop").onclick = () => running.abort();
