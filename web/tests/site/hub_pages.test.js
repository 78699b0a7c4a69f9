// The site's pages that load from the Hugging Face Hub, with the models of hub_models.py on a stand-in for it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { Hub, SCRIPT } from "../chat/hub.js";
import { testOnBoth, visit } from "../support/site.js";
import { errorInView, status } from "./visitor.js";

const rows = (page) => page.locator(".rows li").allTextContents();
const microphones = (page) => page.evaluate(() => globalThis.microphones.map(({ readyState }) => readyState));

/** Runs in the page. Keeps each microphone that it opens, and each sound that it plays. */
function watchSound() {
  // Firefox runs this in the blank page before, too.
  if (!isSecureContext) return;
  Object.assign(globalThis, { microphones: [], played: [] });
  const { getUserMedia } = MediaDevices.prototype;
  MediaDevices.prototype.getUserMedia = async function (constraints) {
    const stream = await getUserMedia.call(this, constraints);
    globalThis.microphones.push(...stream.getTracks());
    return stream;
  };
  const { start } = AudioBufferSourceNode.prototype;
  AudioBufferSourceNode.prototype.start = function (when) {
    globalThis.played.push(this.buffer.length);
    start.call(this, when);
  };
}

describe("the pages that load from the hub", () => {
  let hub;
  before(async () => {
    hub = await Hub.start();
    execFileSync("python", [join(import.meta.dirname, "hub_models.py"), hub.folder]);
  });
  after(() => hub?.close());

  const prepare = async (page) => {
    await page.route(`${hub.url}/**`, (route) => route.continue());
    await page.addInitScript(watchSound);
  };
  const modelsFetched = () => hub.downloads.filter((path) => path.endsWith(".onnx")).sort();

  async function choose(page, model) {
    [hub.fault, hub.downloads] = [undefined, []];
    await page.evaluate((hub) => history.replaceState(null, "", `?hub=${hub}`), hub.url);
    await page.fill("[name=model]", `tests/${model}`);
  }

  async function until(condition, page) {
    while (!condition()) {
      assert.ok(!page.isClosed(), `never came true: ${condition}`);
      await setTimeout(20);
    }
  }

  /** Presses Cancel once the hub holds up a request and the page says `text`. The page must hang up. */
  async function cancel(page, shown, text) {
    await until(() => hub.hanging.size > 0, page);
    await shown(status(page, text));
    await page.getByRole("button", { name: /Cancel|Stop/ }).press("Enter");
    await shown(status(page, "Stopped."));
    await until(() => hub.hanging.size === 0, page);
    hub.fault = undefined;
  }

  /** A test on each back end. Its `run` presses a control with the keyboard, and waits until the action is done. */
  function testPage(title, name, model, use) {
    const visitor = async (page, shown, backend) => {
      await choose(page, model);
      const run = async (selector) => {
        await page.press(selector, "Enter");
        await shown(status(page, "Done."));
      };
      await use(page, { shown, backend, run });
    };
    testOnBoth(title, name, visitor, { prepare });
  }

  testPage("Search ranks passages", "search", "embedder", async (page, { backend, run }) => {
    await run("[name=text]");
    const [first, second, third] = await rows(page);
    assert.match([first, second, third].join("\n"), /^0\.80Clay is shaped.*\n0\.60Let the dough.*\n0\.00/);
    assert.match(await page.textContent("#meter"), /query [\d.]+ ms/);
    assert.deepEqual(modelsFetched(), [`/embedder/onnx/model${backend === "cpu" ? "_quantized" : ""}.onnx`]);

    await page.fill("#passages", " ");
    await page.click("#go");
    await errorInView(page, /no passages/);
    assert.deepEqual(await rows(page), []);
    assert.doesNotMatch(await page.textContent("#meter"), /query/);
  });

  testPage("Chat streams answers, regenerates one, and stops one", "chat", "talker", async (page, tools) => {
    const { shown, backend, run } = tools;
    const said = () => page.locator("#messages span").allTextContents();
    const question = await page.inputValue("[name=text]");
    await run("[name=text]");
    assert.match(await page.textContent("#meter"), /token [\d.]+ ms/);
    assert.deepEqual(modelsFetched(), [`/talker/onnx/model_${backend === "cpu" ? "q4" : "q4f16"}.onnx`]);
    await run("#again");
    assert.deepEqual(await said(), [question, SCRIPT]);
    assert.match(await page.textContent("#meter"), /cached [1-9]\d* of/);

    await page.fill("[name=text]", "<b>more</b>");
    // As the answer's line appears, since this model is quicker than a click.
    await page.locator("#messages").evaluate((list) => {
      const stopper = new MutationObserver(() => (stopper.disconnect(), document.getElementById("stop").click()));
      stopper.observe(list, { childList: true });
    });
    await page.click("#go");
    await shown(status(page, "Stopped."));
    assert.deepEqual(await said(), [question, SCRIPT, "<b>more</b>", ""]);
    await run("#again");
    assert.deepEqual(await said(), [question, SCRIPT, "<b>more</b>", SCRIPT]);

    const tooLong = "x".repeat(2048);
    await page.fill("[name=text]", tooLong);
    await page.click("#go");
    await errorInView(page, /the context is full/);
    assert.deepEqual([(await said()).length, await page.inputValue("[name=text]")], [4, tooLong]);
    await page.click("#forget");
    assert.deepEqual(await said(), []);
  });

  testPage("Transcribe hears a long file and the microphone", "transcribe", "whisper", async (page, { shown }) => {
    await page.setInputFiles("#file", hub.at("tones.wav"));
    await shown(status(page, "Done."));
    assert.deepEqual(await rows(page), ["0:00A low tone", "0:24A high tone"]);
    assert.match(await page.textContent("#meter"), /sound 35\.0 s.*speed [\d.,]+× real time/);
    assert.equal(await page.inputValue("#file"), "", "the same file can be chosen again");

    await page.setInputFiles("#file", hub.at("whisper/config.json"));
    await errorInView(page, /^Cannot read config\.json: expected sound/);
    assert.deepEqual(await rows(page), []);

    await page.selectOption("#language", "de");
    await page.press("#record", "Enter");
    await shown(page.locator("#results li", { hasText: /Ein \w+ tone/ }));
    assert.deepEqual(await microphones(page), ["live"]);
    await page.press("#stop", "Enter");
    assert.deepEqual(await microphones(page), ["ended"]);
    await shown(status(page, "Done."));
  });

  testPage("Speak plays each sentence, and saves them as WAV", "speak", "kokoro", async (page, { backend, run }) => {
    await page.fill("[name=text]", "Hello there. Ha ha ha ha ha ha!");
    await page.selectOption("[name=voice]", "bf_emma");
    await run("#go");
    // The second sentence is too long for the model.
    assert.deepEqual(await page.locator("#results span").allTextContents(), ["Hello there.", "Ha ha ha", "ha ha ha!"]);
    assert.match(await page.textContent("#meter"), /speed [\d.,]+× real time/);
    assert.deepEqual(modelsFetched(), [`/kokoro/onnx/model${backend === "cpu" ? "_quantized" : ""}.onnx`]);
    const phonemes = [
      [1, 2],
      [1, 1, 1],
      [1, 1, 1, 3],
    ];
    const sounds = phonemes.map((ids) => [0, ...ids, 0].flatMap((id) => Array(240).fill(id / 8 - ids.length / 64)));
    const lengths = sounds.map(({ length }) => length);
    assert.deepEqual(await page.evaluate(() => globalThis.played), lengths);
    const saved = await page.locator("#save").evaluate(async ({ href }) => {
      const sound = await new OfflineAudioContext(1, 1, 24000).decodeAudioData(await (await fetch(href)).arrayBuffer());
      return Array.from(sound.getChannelData(0), (sample) => Math.round(64 * sample) / 64);
    });
    assert.deepEqual(saved, sounds.flat());

    await page.selectOption("[name=voice]", "am_puck");
    await page.click("#go");
    await errorInView(page, /voices\/am_puck\.bin: the server answered 404/);
    assert.deepEqual([await rows(page), await page.isVisible("#save")], [[], false]);
  });

  const onCpu = (name, use) => visit(name, use, { gpu: false, prepare });

  // Chat has a loader of its own, and the other three share one.
  for (const [name, model] of [
    ["chat", "talker"],
    ["speak", "kokoro"],
  ]) {
    test(`the ${name} page gives up on a hub that hangs or fails, and works afterwards`, () =>
      onCpu(name, async (page, shown) => {
        await choose(page, "missing");
        await page.click("#load");
        await errorInView(page, /^Cannot load tests\/missing: .*missing\/resolve\/main\/\w+\.json/);

        await choose(page, model);
        hub.fault = "silent";
        await page.click("#load");
        await cancel(page, shown, `Waiting for ${hub.url}`);
        hub.fault = "stalled";
        await page.click("#go");
        await cancel(page, shown, "Loading");
        assert.equal(await page.locator("progress").count(), 0);

        await page.click("#go");
        await shown(status(page, "Done."));
        assert.notDeepEqual(await rows(page), []);
      }));
  }

  test("Speak refuses a model of another kind, and Stop ends a run that hangs", () =>
    onCpu("speak", async (page, shown) => {
      await choose(page, "embedder");
      await page.click("#go");
      await errorInView(page, /expected Kokoro's model type "\w+", got "bert"/);
      assert.deepEqual(modelsFetched(), []);

      await choose(page, "kokoro");
      await page.click("#load");
      await shown(status(page, "Ready."));
      hub.fault = "silent";
      await page.click("#go");
      await cancel(page, shown, "Speaking");
    }));

  test("an error releases the microphone, and a refused one is named", () =>
    onCpu("transcribe", async (page) => {
      await choose(page, "whisper");
      await page.locator("#language option:checked").evaluate((option) => (option.value = "elvish"));
      await page.click("#record");
      assert.match(await page.getByRole("alert").textContent(), /"elvish" is not supported/);
      assert.deepEqual(await microphones(page), ["ended"]);

      await page.evaluate(() => {
        navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException("Permission denied"));
      });
      await page.click("#record");
      await errorInView(page, "Cannot open the microphone: Permission denied");
    }));
});
