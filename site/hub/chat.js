import { act, offer, onSubmit, say } from "./page.js";
import { Chat } from "../kiln/chat.js";
import { byId, meter, row } from "../shell.js";

const [ask, shown] = [byId("ask"), byId("messages")];
const messages = [];

function add(role, content) {
  shown.append(row(role === "user" ? "you" : "model", content));
  messages.push({ role, content });
}

function keepFirst(count) {
  messages.length = count;
  while (shown.children.length > count) shown.lastChild.remove();
  byId("again").hidden = byId("forget").hidden = count === 0;
}

/** Adds the answer to the last message. */
async function stream(chat, signal, sampling) {
  const request = { messages: [...messages], max_tokens: 512, repetition_penalty: 1.1, ...sampling };
  add("assistant", "");
  say("Answering…");
  shown.scrollTop = shown.scrollHeight;
  byId("status").scrollIntoView({ block: "nearest" });
  meter("file", chat.file);
  const start = performance.now();
  let first;
  const options = { stream: true, stream_options: { include_usage: true } };
  for await (const { choices, usage } of await chat.completions.create({ ...request, ...options }, { signal })) {
    const text = choices[0]?.delta.content;
    if (text) {
      meter("first token", `${((first ??= performance.now()) - start).toFixed(0)} ms`);
      messages.at(-1).content += text;
      const isAtEnd = shown.scrollHeight - shown.scrollTop < shown.clientHeight + 2;
      shown.lastChild.lastChild.append(text);
      if (isAtEnd) shown.scrollTop = shown.scrollHeight;
    }
    if (!usage) continue;
    const later = usage.completion_tokens - 1;
    if (first && later > 0) meter("token", `${((performance.now() - first) / later).toFixed(1)} ms`);
    meter("cached", `${usage.prompt_tokens_details.cached_tokens} of ${usage.prompt_tokens} tokens`);
  }
}

/** What has come before a stop stays in the conversation. After an error the question goes back to its field. */
async function answer(chat, signal, sampling) {
  let kept = messages.length + 1;
  try {
    await stream(chat, signal, sampling);
  } catch (error) {
    if (signal.aborted) throw error;
    kept -= 2;
    ask.text.value ||= messages[kept].content;
    throw error;
  } finally {
    keepFirst(kept);
  }
}

offer({
  load: ({ name, dtype, hub, backend }, signal, onFiles) =>
    Chat.load(name, { dtype: dtype || undefined, hub, backend, signal, onProgress: (all) => onFiles({ [name]: all }) }),
});

onSubmit(ask, async (model, signal) => {
  const question = ask.text.value;
  const chat = await model();
  add("user", question);
  ask.text.value = "";
  await answer(chat, signal);
});

byId("again").onclick = () =>
  act(async (model, signal) => {
    const chat = await model();
    keepFirst(messages.length - 1);
    // A model that is greedy by default would say the same again.
    await answer(chat, signal, { temperature: 0.7, top_p: 0.9 });
  });

byId("forget").onclick = () =>
  act(() => {
    keepFirst(0);
    ask.text.focus();
    return "";
  });
