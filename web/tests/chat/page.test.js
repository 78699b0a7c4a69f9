// Chats in a page, with a stand-in for the Hub.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { REPOSITORY, withPage } from "../support/browser.js";
import { IN_FIREFOX, notInFirefox } from "../support/which_browser.js";
import { Hub, SCRIPT } from "./hub.js";

/** Runs in the page. */
async function talk([hub, name, options, request]) {
  const { Chat } = await import("/kiln/chat.js");
  const warnings = [];
  const chat = await Chat.load(name, { hub, onWarning: (warning) => warnings.push(warning), ...options });
  const { choices } = await chat.completions.create({ messages: [{ role: "user", content: "Hello" }], ...request });
  chat.release();
  return [chat.file, choices[0].message.content, ...warnings];
}

describe("a chat in a page", () => {
  let hub;
  before(async () => (hub = await Hub.start({ withSmolLM2: !IN_FIREFOX })));
  after(() => hub?.close());

  /** Gives `use` a function that opens the page anew and has one answer there. */
  const visiting = (use) =>
    withPage((page, origin) =>
      use(async (name, options = { backend: "cpu" }, request = {}) => {
        await page.goto(origin);
        [hub.requests, hub.downloads] = [[], []];
        return page.evaluate(talk, [hub.url, name, options, request]);
      }, page),
    ).finally(() => (hub.fault = undefined));

  test(
    "the guide's example has at most ten lines, and runs with SmolLM2",
    notInFirefox("it does not say that its adapter is software, which takes minutes"),
    () =>
      withPage(async (page, origin) => {
        const [, example] = /```js\n(.*?)\n```/s.exec(readFileSync(join(REPOSITORY, "docs/guide/chat.md"), "utf8"));
        assert.ok(example.split("\n").length <= 10);
        await page.goto(origin);
        await page.evaluate(
          async ([example, hub]) => {
            const { fetch } = globalThis;
            globalThis.fetch = (url, options) => fetch(String(url).replace("https://huggingface.co", hub), options);
            const script = example.replace("kiln-onnx/chat", `${location.origin}/kiln/chat.js`);
            await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
          },
          [example, hub.url],
        );
        assert.match(await page.textContent("body"), /^The capital of France is Paris\./);
      }),
  );

  test("the GPU gets the smallest file, and only a schema fetches the grammars", () =>
    visiting(async (visit, page) => {
      const hasGrammars = () =>
        page.evaluate(() => performance.getEntriesByType("resource").some(({ name }) => name.includes("grammars")));
      assert.deepEqual(await visit("tests/talker"), ["onnx/model_q4.onnx", SCRIPT]);
      assert.equal(await hasGrammars(), false);
      const response_format = { type: "json_schema", json_schema: { schema: { const: "é" } } };
      const onGpu = await visit("tests/talker", { backend: "gpu" }, { response_format });
      assert.deepEqual(onGpu, ["onnx/model_q4f16.onnx", '"é"']);
      assert.equal(await hasGrammars(), true);
    }));

  test("without a GPU, the CPU takes its place and says so", () =>
    visiting(async (visit, page) => {
      await page.addInitScript(() => delete Navigator.prototype.gpu);
      const [file, text, warning] = await visit("tests/talker", {});
      assert.deepEqual([file, text], ["onnx/model_q4.onnx", SCRIPT]);
      assert.match(warning, /^Kiln runs the chat on the CPU: .*WebGPU/);
    }));

  test("a later visit downloads nothing, and works without the server", () =>
    visiting(async (visit, page) => {
      const expected = ["onnx/decoder_model_merged_q4.onnx", "Hi é y"];
      assert.deepEqual(await visit("tests/multimodal"), expected);
      for (hub.fault of [undefined, "offline", 503]) {
        assert.deepEqual(await visit("tests/multimodal"), expected);
        assert.deepEqual(hub.downloads, []);
      }
      const cached = await page.evaluate(async () => (await import("/kiln/index.js")).cachedModels());
      const names = cached.map(({ url }) => url.split("/").at(-1)).sort();
      assert.deepEqual(names, ["decoder_model_merged_q4.onnx", "embed_tokens.onnx", "tokenizer.json"]);
      await assert.rejects(visit("tests/talker"), /tokenizer.json: the server answered 503/);
    }));

  test("a config that has changed or appeared is fetched, also from a site that answers any path", () =>
    visiting(async (visit) => {
      hub.fault = "page";
      assert.deepEqual(await visit("tests/talker"), ["onnx/model_q4.onnx", SCRIPT]);
      for (const [max_new_tokens, text] of [
        [2, "Hi"],
        [5, "Hi there"],
      ]) {
        writeFileSync(hub.at("talker/generation_config.json"), JSON.stringify({ max_new_tokens }));
        assert.deepEqual(await visit("tests/talker"), ["onnx/model_q4.onnx", text]);
        assert.deepEqual(new Set(hub.downloads), new Set(["/talker/generation_config.json"]));
      }
    }));
});
