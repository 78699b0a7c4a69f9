// Requests to scripted models, in Node.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { Chat } from "kiln-onnx/chat";

import { notInFirefox } from "../support/which_browser.js";
import { Hub, SCRIPT, SCRIPT_TOKENS, tokenOf } from "./hub.js";

const user = (content) => ({ role: "user", content });
const messages = [user("Hello")];
/** <|start|>user\nHello<|end|><|start|>assistant\n */
const PROMPT_TOKENS = 1 + 5 + 5 + 1 + 1 + 10;
const ENDLESS = { messages, logit_bias: { [tokenOf("a")]: 100 } };

describe("a chat's requests", notInFirefox("it opens no browser"), () => {
  let hub, chat;
  const load = (name, options) => Chat.load(hub.at(name), { backend: "cpu", threads: 1, ...options });
  const create = (request, options) => chat.completions.create({ messages, ...request }, options);
  const textOf = async (request, from = chat) =>
    (await from.completions.create({ messages, ...request })).choices[0].message.content;
  const chunksOf = async (request) => Array.fromAsync(await create({ stream: true, ...request }));
  const piecesOf = (chunks) => chunks.slice(1, -1).map(({ choices }) => choices[0].delta.content);

  before(async () => {
    hub = await Hub.start();
    chat = await load("talker");
  });

  after(() => {
    chat?.release();
    hub?.close();
  });

  test("a completion has OpenAI's shape", async () => {
    const { id, created, ...rest } = await create({ model: "any", n: 1, tools: null });
    assert.match(id, /^chatcmpl-\w+$/);
    assert.ok(Math.abs(created - Date.now() / 1000) < 600);
    assert.deepEqual(rest, {
      object: "chat.completion",
      model: hub.at("talker"),
      choices: [{ index: 0, message: { role: "assistant", content: SCRIPT }, logprobs: null, finish_reason: "stop" }],
      usage: {
        prompt_tokens: PROMPT_TOKENS,
        completion_tokens: SCRIPT_TOKENS,
        total_tokens: PROMPT_TOKENS + SCRIPT_TOKENS,
        prompt_tokens_details: { cached_tokens: 0 },
      },
    });
  });

  test("a stream has the role, whole characters, the reason and then the usage", async () => {
    const chunks = await chunksOf({ stream_options: { include_usage: true } });
    const { choices, usage } = chunks.pop();
    assert.deepEqual([choices, usage.completion_tokens], [[], SCRIPT_TOKENS]);
    assert.deepEqual(chunks[0].choices[0].delta, { role: "assistant", content: "" });
    assert.deepEqual(piecesOf(chunks), ["H", "i", " t", "he", "re", ",", " ", "😀", "é", "!"]);
    assert.deepEqual(chunks.at(-1).choices, [{ index: 0, delta: {}, logprobs: null, finish_reason: "stop" }]);
    assert.equal(new Set(chunks.map(({ id, object }) => id + object)).size, 1);
  });

  test("SentencePiece's spaces and bytes are decoded, and special tokens skipped", async () => {
    const other = await load("multimodal");
    assert.equal(await textOf({}, other), "Hi é y");
    assert.equal(await textOf({ skip_special_tokens: false }, other), "Hi é<|aside|> y");
    other.release();
  });

  test("no part of a stop string is streamed, and what only looked like one is", async () => {
    for (const [stop, pieces] of [
      ["ther", ["H", "i", " "]],
      ["H", []],
      ["é", ["H", "i", " t", "he", "re", ",", " ", "😀"]],
      [
        ["i there", "h"],
        ["H", "i t"],
      ],
      [
        ["he", "the"],
        ["H", "i", " "],
      ],
      [
        ["Hi them", "😀è", "!?"],
        ["Hi there", ",", " ", "😀é", "!"],
      ],
    ]) {
      const chunks = await chunksOf({ stop });
      assert.deepEqual(piecesOf(chunks), pieces, String(stop));
      assert.equal(chunks.at(-1).choices[0].finish_reason, "stop");
      assert.equal(await textOf({ stop }), pieces.join(""));
    }
    assert.equal((await create({ stop: "ther" })).usage.completion_tokens, 5);
  });

  test("a limit ends an answer with the reason length, and leaves no broken character", async () => {
    for (const limit of [{ max_tokens: 9 }, { max_completion_tokens: 9 }]) {
      const { choices, usage } = await create(limit);
      assert.deepEqual([choices[0].message.content, choices[0].finish_reason], ["Hi there, ", "length"]);
      assert.equal(usage.completion_tokens, 9);
    }
  });

  test("the context ends an answer, and refuses a prompt that fills it", async () => {
    for (const [name, options, length] of [
      ["multimodal", {}, 64],
      ["talker", { contextLength: 40 }, 40],
    ]) {
      const other = await load(name, options);
      await assert.rejects(textOf({ messages: [user("x".repeat(60))] }, other), /^Error: the context is full/);
      const { choices, usage } = await other.completions.create(ENDLESS);
      assert.deepEqual([choices[0].finish_reason, usage.total_tokens], ["length", length]);
      other.release();
    }
  });

  test("log-probabilities come with each token's bytes", async () => {
    const request = { logprobs: true, top_logprobs: 2 };
    const { content } = (await create(request)).choices[0].logprobs;
    assert.equal(Buffer.from(content.flatMap(({ bytes }) => bytes)).toString(), SCRIPT);
    const [first, second] = content[2].top_logprobs;
    assert.deepEqual([content[2].token, first.token, content[2].top_logprobs.length], [" t", " t", 2]);
    assert.ok(Math.abs(content[2].logprob) < 1e-4 && Math.abs(second.logprob + 20) < 1e-3);
    const streamed = (await chunksOf(request)).flatMap(({ choices }) => choices[0].logprobs?.content ?? []);
    assert.deepEqual(
      streamed.map(({ bytes }) => bytes),
      content.map(({ bytes }) => bytes),
    );
  });

  test("each field of the sampler reaches it", async () => {
    const hot = { temperature: 100, max_tokens: 20, seed: -5 };
    const text = await textOf(hot);
    assert.equal(await textOf(hot), text);
    assert.equal(new Set([SCRIPT, text, await textOf({ ...hot, seed: 6 })]).size, 3);
    for (const narrow of [{ top_k: 1 }, { top_p: 0.001 }, { top_p: 0 }, { min_p: 0.99 }]) {
      assert.equal(await textOf({ ...hot, ...narrow }), SCRIPT, JSON.stringify(narrow));
    }
    // Outside the script, all logits are 0 but for the bias.
    const biased = { logit_bias: { [tokenOf("H")]: -100, [tokenOf("x")]: 4, [tokenOf("y")]: 2.5 }, max_tokens: 4 };
    assert.equal(await textOf(biased), "xxxx");
    assert.equal(await textOf({ ...biased, presence_penalty: 2 }), "xyxx");
    assert.equal(await textOf({ ...biased, frequency_penalty: 1 }), "xxyx");
    // The prompt has an "H".
    assert.equal(await textOf({ logit_bias: { [tokenOf("x")]: 15 }, max_tokens: 1 }), "H");
    assert.equal(await textOf({ logit_bias: { [tokenOf("x")]: 15 }, max_tokens: 1, repetition_penalty: 2 }), "x");
  });

  test("the template gets further variables, parts as text, and the developer as the system", async () => {
    const tokensOf = async (request) => (await create({ max_tokens: 1, ...request })).usage.prompt_tokens;
    assert.equal(await tokensOf({ chat_template_kwargs: { preamble: "abc" } }), PROMPT_TOKENS + 3);
    const parts = ["Hel", "lo"].map((text) => ({ type: "text", text }));
    assert.equal(await tokensOf({ messages: [user(parts)] }), PROMPT_TOKENS + 1);
    const rules = { role: "developer", content: "" };
    assert.equal(await tokensOf({ messages: [rules, ...messages] }), PROMPT_TOKENS + 3 + "system".length);
  });

  test("the next turn reuses an answer that the tokenizer would spell otherwise, and only as far as it is unchanged", async () => {
    const readAfter = async (edit) => {
      const { message } = (await create({})).choices[0];
      const turns = [...messages, { ...message, content: edit(message.content) }, user("More")];
      const progress = [];
      const { usage } = await create({ messages: turns }, { onProgress: (...counts) => progress.push(counts) });
      const cached = usage.prompt_tokens_details.cached_tokens;
      assert.deepEqual(progress.at(-1), Array(2).fill(usage.prompt_tokens - cached));
      return cached - PROMPT_TOKENS;
    };
    assert.ok((await readAfter((text) => text)) >= SCRIPT_TOKENS - 1);
    assert.equal(await readAfter((text) => text.replace(",", ";")), 5);
    assert.equal(await readAfter((text) => text.replace("i", "o")), 1);
    assert.equal((await create({})).usage.prompt_tokens_details.cached_tokens, PROMPT_TOKENS - 1);
  });

  test("requests take turns in order, also past a stream that nobody reads", async () => {
    const unread = await create({ stream: true });
    const ended = [];
    const ask = (max_tokens) => textOf({ max_tokens }).then((text) => ended.push(text));
    await Promise.all([ask(5), ask(1), ask(2)]);
    assert.deepEqual(ended, ["Hi there", "H", "Hi"]);
    assert.equal(piecesOf(await Array.fromAsync(unread)).join(""), SCRIPT);
  });

  test("a signal ends a request before, in and while it waits for its turn", async () => {
    const reason = new Error("enough");
    const isReason = (error) => error === reason;
    await assert.rejects(create({}, { signal: AbortSignal.abort(reason) }), isReason);
    const [running, waiting] = [new AbortController(), new AbortController()];
    const stream = await create({ ...ENDLESS, stream: true }, { signal: running.signal });
    const queued = create({}, { signal: waiting.signal });
    waiting.abort(reason);
    await assert.rejects(queued, isReason);
    let text = "";
    await assert.rejects(async () => {
      for await (const { choices } of stream) if ((text += choices[0].delta.content) === "aaa") running.abort(reason);
    }, isReason);
    assert.equal(text, "aaa");
    assert.equal(await textOf({}), SCRIPT);
  });

  test("leaving a stream's loop stops the model", async () => {
    for await (const { choices } of await create({ ...ENDLESS, stream: true })) if (choices[0].delta.content) break;
    const turns = [...messages, { role: "assistant", content: "a".repeat(200) }, user("More")];
    const { cached_tokens } = (await create({ messages: turns })).usage.prompt_tokens_details;
    assert.ok(cached_tokens >= PROMPT_TOKENS && cached_tokens < PROMPT_TOKENS + 5, String(cached_tokens));
  });

  test("a release ends what is under way and what waits", async () => {
    const other = await load("talker");
    const stream = await other.completions.create({ ...ENDLESS, stream: true });
    const waiting = textOf({}, other);
    await stream.next();
    await stream.next();
    other.release();
    const works = [waiting, Array.fromAsync(stream), textOf({}, other)];
    await Promise.all(works.map((work) => assert.rejects(work, /the chat has been released/)));
  });

  test("a bad request gets an error that names its field, and the chat goes on", async () => {
    for (const [request, message] of [
      [{ messages: [] }, "messages: expected a list of one message or more, got a list of 0"],
      [{ messages: "Hello" }, 'messages: expected a list of one message or more, got "Hello"'],
      [{ messages: [{ role: "tool", content: "" }] }, /^messages\[0\].role: expected "system", .* got "tool"$/],
      [{ messages: [user(null)] }, "messages[0].content: expected a string or a list of parts, got null"],
      [{ messages: [user([{ type: "image_url" }])] }, 'messages[0].content[0].type: expected "text", got "image_url"'],
      [{ messages: [{ ...user(""), tool_calls: [] }] }, /^the field "messages\[0\].tool_calls" is not supported/],
      [{ messages: [{ role: "assistant", content: "" }] }, /^the chat template .*: the user speaks last$/],
      [{ tools: [] }, /^the field "tools" is not supported; Kiln takes messages, stream, /],
      [{ maxTokens: 3 }, /^the field "maxTokens" is not supported; .* max_tokens/],
      [{ max_tokens: 0 }, "max_tokens: expected a whole number from 1 up, got 0"],
      [{ max_tokens: 1, max_completion_tokens: 2 }, /give one of them$/],
      [{ temperature: NaN }, "temperature: expected a number from 0 up, got NaN"],
      [{ top_p: "1" }, 'top_p: expected a number from 0 to 1, got "1"'],
      [{ n: 2 }, /^n: expected 1/],
      [{ stop: ["a", ""] }, 'stop[1]: expected a string that is not empty, got ""'],
      [{ logit_bias: { 264: 1 } }, 'logit_bias: expected the ids of tokens, from 0 to 263, got "264"'],
      [{ logit_bias: { 5: 101 } }, "logit_bias[5]: expected a number from -100 to 100, got 101"],
      [{ top_logprobs: 2 }, "top_logprobs needs logprobs: true"],
      [{ response_format: { type: "xml" } }, /^response_format.type: expected "text", /],
      [{ response_format: { type: "json_schema" } }, "response_format.json_schema: expected an object, got undefined"],
      [{ response_format: { type: "json_object" }, stop: "}" }, /^stop cannot go with/],
    ]) {
      for (const stream of [false, true]) await assert.rejects(create({ stream, ...request }), { message });
    }
    await assert.rejects(chat.completions.create("Hello"), /the request: expected an object, got "Hello"/);
    assert.equal(await textOf({}), SCRIPT);
  });
});
