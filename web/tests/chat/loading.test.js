// How a chat finds and reads a model's files, in Node.
import assert from "node:assert/strict";
import { cpSync, rmSync, statSync, writeFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";

import { Chat } from "kiln-onnx/chat";

import { notInFirefox } from "../support/which_browser.js";
import { Hub, SCRIPT } from "./hub.js";

describe("loading a chat", notInFirefox("it opens no browser"), () => {
  let hub;
  before(async () => (hub = await Hub.start()));
  after(() => hub?.close());

  /** The file that it has chosen, and its answer. */
  async function use(model, options, request) {
    const chat = await Chat.load(model, { backend: "cpu", threads: 1, hub: hub.url, ...options });
    const asking = chat.completions.create({ messages: [{ role: "user", content: "Hello" }], ...request });
    return [chat.file, (await asking.finally(() => chat.release())).choices[0].message.content];
  }

  /** A copy of the talker with other files, or without those that are null. */
  function altered(files) {
    rmSync(hub.at("altered"), { recursive: true, force: true });
    cpSync(hub.at("talker"), hub.at("altered"), { recursive: true });
    for (const [name, text] of Object.entries(files)) {
      if (text === null) rmSync(hub.at("altered", name), { recursive: true });
      else writeFileSync(hub.at("altered", name), text);
    }
    return "tests/altered";
  }

  test("a name comes from the Hub, with progress over all its files", async () => {
    const progress = [];
    const options = { revision: "refs/pr/1", onProgress: (counts) => progress.push(counts) };
    assert.deepEqual(await use("tests/talker", options), ["onnx/model_q4.onnx", SCRIPT]);
    assert.ok(hub.requests.every((path) => path.startsWith("/tests/talker/resolve/refs%2Fpr%2F1/")));
    const total = hub.downloads.reduce((sum, path) => sum + statSync(hub.at(path)).size, 0);
    assert.deepEqual(progress.at(-1), { loaded: total, total });
    assert.ok(progress.every(({ loaded }, i) => loaded >= (progress[i - 1]?.loaded ?? 0)));
    assert.equal(progress.filter(({ loaded, total }) => loaded === total).length, 1);
  });

  test("a folder is a URL or a path, also one that looks like a name", async () => {
    for (const folder of [`${hub.url}/talker`, new URL(`${hub.url}/talker/`), hub.at("talker")]) {
      assert.deepEqual(await use(folder), ["onnx/model_q4.onnx", SCRIPT]);
    }
    const earlier = process.cwd();
    process.chdir(hub.at("genai"));
    assert.equal((await use("gpu/int4").finally(() => process.chdir(earlier)))[0], "talker.onnx");
  });

  test("the options choose the ONNX file", async () => {
    assert.deepEqual(await use("tests/talker", { dtype: "fp32" }), ["onnx/model.onnx", SCRIPT]);
    assert.equal((await use("tests/talker", { file: "onnx/model_q4f16.onnx" }))[0], "onnx/model_q4f16.onnx");
    assert.equal((await use(altered({ "onnx/model_q4.onnx": null })))[0], "onnx/model_q4f16.onnx");
  });

  test("a merged decoder gets its embeddings in another precision, and its template from chat_template.jinja", async () => {
    assert.deepEqual(await use("tests/multimodal"), ["onnx/decoder_model_merged_q4.onnx", "Hi é y"]);
  });

  test("genai_config.json gives the file, the end tokens and the context", async () => {
    const options = { subfolder: "gpu/int4" };
    assert.deepEqual(await use("tests/genai", options), ["talker.onnx", "Hi there"]);
    const messages = [{ role: "user", content: "x".repeat(30) }];
    await assert.rejects(use("tests/genai", options, { messages }), /the context is full: it holds 48 tokens/);
  });

  test("generation_config.json gives the defaults, and a request overrides them", async () => {
    assert.ok(!SCRIPT.startsWith((await use("tests/sampler", {}, { seed: 1 }))[1]));
    assert.equal((await use("tests/sampler", {}, { temperature: 0 }))[1], SCRIPT.slice(0, -1));
  });

  test("a template may be one of several, or the caller's", async () => {
    const template = "{{ messages[0].content }}{{ '\\n' }}";
    const config = {
      eos_token: "<|end|>",
      chat_template: [
        { name: "rag", template: "{%" },
        { name: "default", template },
      ],
    };
    assert.equal((await use(altered({ "tokenizer_config.json": JSON.stringify(config) })))[1], SCRIPT);
    assert.equal((await use("tests/talker", { chatTemplate: "{{ messages[0].content }}," }))[1], " 😀é!");
  });

  test("a site's page in a file's place counts as no file", async () => {
    hub.fault = "page";
    try {
      assert.deepEqual(await use(`${hub.url}/sampler`, {}, { top_k: 1, max_tokens: 2 }), ["model.onnx", "Hi"]);
      await assert.rejects(use(`${hub.url}/nothing`), /nothing\/tokenizer.json: it is an HTML page/);
    } finally {
      hub.fault = undefined;
    }
  });

  test("what is missing or broken is named before any weights are fetched", async () => {
    hub.downloads = [];
    await assert.rejects(use("tests/nothing"), /nothing\/resolve\/main\/tokenizer.json: the server answered 404/);
    await assert.rejects(use(hub.at("nothing")), /nothing\/tokenizer.json: ENOENT/);
    await assert.rejects(use(undefined), /the model: expected a Hugging Face name or a folder, got undefined/);
    await assert.rejects(use("tests/talker", { dtype: "q5" }), /dtype: expected "q4f16", .* got "q5"/);
    await assert.rejects(use("tests/talker", { dtype: "fp16" }), /has none of "onnx\/model_fp16.onnx", /);
    await assert.rejects(use("tests/talker", { chatTemplate: "{% if" }), /cannot read the chat template/);
    for (const [files, message] of [
      [{ onnx: null }, /has none of "onnx\/model.onnx", .* in any precision; the option "file"/],
      [{ "config.json": "{" }, /^cannot read config.json: /],
      [{ "config.json": '{"is_encoder_decoder": true}' }, /cannot chat/],
      [{ "tokenizer.json": "{}" }, /^cannot read tokenizer.json: /],
      [{ "tokenizer_config.json": null }, /has no chat template .* "chatTemplate"/],
      [{ "tokenizer_config.json": '{"chat_template": "a"}' }, /has no end token/],
    ]) {
      await assert.rejects(use(altered(files)), { message });
    }
    assert.deepEqual(
      hub.downloads.filter((path) => path.includes("onnx")),
      [],
    );
  });

  test("a signal abandons the loading at any stage", async () => {
    for (const file of ["tokenizer.json", "/config.json", "model_q4.onnx", "model_q4.onnx_data"]) {
      const [controller, reason] = [new AbortController(), new Error("enough")];
      hub.onRequest = (path) => path.endsWith(file) && controller.abort(reason);
      await assert.rejects(use("tests/talker", { signal: controller.signal }), (error) => error === reason);
    }
  });
});
