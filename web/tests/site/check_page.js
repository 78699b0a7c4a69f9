import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { testOnBoth, visit } from "../support/site.js";
import { ADAPTER } from "../support/which_browser.js";
import { errorInView, press, siteFile, status, takeReport } from "./visitor.js";

const choose = (page, name) => page.setInputFiles("#files", siteFile(`${name}.onnx`));
const verdict = (page) => page.locator("#verify .passed");
/** The form is the same on both back ends, and the CPU is the quicker. */
const onCpu = (title, use) => test(title, () => visit("check", use, { gpu: false }));

/** Fills in fields by their labels, and submits the form with the keyboard. */
async function checkWith(page, answers) {
  for (const [label, text] of Object.entries(answers)) await page.getByLabel(label).fill(String(text));
  await press(page.locator("[name=state]"));
}

testOnBoth(
  "a model's open sizes and values are asked for, and its report is kept",
  "check",
  async (page, shown, on) => {
    await choose(page, "voice");
    await shown(status(page, "Fill them in"));
    const listed = await page.locator("#inputs li > :first-child").allTextContents();
    assert.deepEqual(listed, ["input float32[?,?]", "state float32[1,?]", "sr int64[]"]);
    await checkWith(page, {});
    await errorInView(page, 'input "input", axis 0: expected a size, got nothing');
    await checkWith(page, { "input, axis 0": 1, "input, axis 1": 2, "state, axis 1": 3 });
    await errorInView(page, 'input "sr": expected a whole number as its value, got nothing');
    await checkWith(page, { "sr, value": 16000 });
    await errorInView(page, /did not run with input float32\[1,2\], state float32\[1,3\], sr int64\[\] = 16000.*Conv/s);

    await checkWith(page, { "input, axis 1": 9, "State to feed back": "stateN=state" });
    await shown(verdict(page));
    const passed =
      /Passed with input float32\[1,9\], state float32\[1,3\], sr int64\[\] = 16000, stateN fed back to state:/;
    assert.match(await verdict(page).textContent(), passed);
    assert.match(await page.textContent("#benchmark"), /ms a run.*95th percentile/);
    assert.match(
      await page.textContent("#profile"),
      on === "gpu" ? /By operators.*GFLOP\/s.*Upload input/ : /Transfers/,
    );
    const report = await takeReport(page.locator("#report"));
    assert.match(report, passed);
    const device = on === "gpu" ? ADAPTER : "Kiln's CPU back end";
    assert.match(report, new RegExp(`voice.onnx.*Device: ${device}.*ms a run.*output float32\\[1,1,6\\]`, "s"));

    await checkWith(page, { "State to feed back": "stateM=state" });
    await errorInView(page, 'the model has no output "stateM"; it has "output", "stateN"');
    assert.equal(await verdict(page).count(), 0);
  },
);

onCpu(
  "a dropped model takes sizes by name, a misspelt one is an error, and its names stay text",
  async (page, shown) => {
    const dataTransfer = await page.evaluateHandle(async () => {
      const bytes = new Uint8Array(await (await fetch("models/edges.onnx")).arrayBuffer());
      // Names of the same length leave the file sound.
      const renamed = String.fromCharCode(...bytes)
        .replaceAll("strength", "<i>x</i>")
        .replaceAll("frame", "<img>");
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(renamed, (letter) => letter.charCodeAt(0))], "<img src=a>"));
      return transfer;
    });
    await page.dispatchEvent("body", "drop", { dataTransfer });
    await shown(status(page, "Fill them in"));
    await checkWith(page, { "Sizes by name": "hieght=4 width=6" });
    await errorInView(page, 'the model has no dimension "hieght"; it has "height", "width"');
    await checkWith(page, { "Sizes by name": "height=4.5 width=6" });
    await errorInView(page, 'axis 2 ("height"): expected a size, got "4.5"');
    await checkWith(page, { "Sizes by name": "height=4 width=6" });
    await shown(verdict(page));
    assert.match(await verdict(page).textContent(), /^Passed with <img> float32\[1,3,4,6\]:/);
    assert.match(await page.textContent("#plan"), /ReduceL2 <i>x<\/i>/);
    assert.equal(await page.locator("main :is(i, img)").count(), 0);
  },
);

onCpu("an input of undeclared rank takes a shape, and a value must fit its type", async (page, shown) => {
  await choose(page, "rankless");
  await shown(status(page, "Fill them in"));
  await checkWith(page, { "step, value": 256 });
  await errorInView(page, 'input "x": expected a shape');
  await checkWith(page, { "x, shape": "[2, 5]" });
  await errorInView(page, 'input "step": uint8 cannot hold 256');
  await checkWith(page, { "step, value": 255, "x, value": 0.5 });
  await shown(verdict(page));
  assert.match(
    await page.textContent("#verify"),
    /x float32\[2,5\] = 0.5, step uint8\[\] = 255.*float32\[2,5\].*constant/,
  );
});

onCpu("the same file is checked twice, and a bad file takes the old verdict away", async (page, shown) => {
  for (let turn = 0; turn < 2; turn++) {
    await choose(page, "fixed");
    // A browser reports no change where the input still holds the file.
    assert.equal(await page.inputValue("#files"), "");
    await shown(page.locator("#verify .passed:not(.old)"));
    await verdict(page).evaluate((shown) => shown.classList.add("old"));
  }
  await choose(page, "broken");
  await errorInView(page, "Cannot load broken.onnx");
  assert.equal(await page.locator("#results *, #settings:visible").count(), 0);
});

onCpu("a check and a self-test that wait can be stopped", async (page, shown) => {
  const hanging = /edges.onnx|cases.json/;
  await page.route(hanging, () => undefined);
  for (const [button, stop] of Object.entries({ "#example": "#stop", "#self-test": "#stop-self-test" })) {
    await press(page.locator(button));
    await shown(status(page, "Downloading"));
    await press(page.locator(stop));
    await shown(page.locator(`${stop}[hidden] + :text("Stopped.")`));
  }
  await page.unroute(hanging);
  await press(page.locator("#example"));
  await shown(verdict(page));
  assert.match(await verdict(page).textContent(), /^Passed with frame float32\[1,3,180,320\]:/);
});

testOnBoth(
  "the self-test runs the fault cases, and finds what a faulty GPU gets wrong",
  "check",
  async (page, shown, on) => {
    // cases.test.js runs them all.
    await page.route("**/cases.json", (route) => {
      const cases = JSON.parse(readFileSync(siteFile("cases/cases.json")));
      assert.ok(cases.length >= 23);
      return route.fulfill({ json: cases.filter(({ folder }) => /^(softmax|int64|empty)/.test(folder)) });
    });
    await page.evaluate(() => {
      const { createShaderModule } = GPUDevice.prototype;
      GPUDevice.prototype.createShaderModule = function ({ code }) {
        return createShaderModule.call(this, { code: code.replaceAll(/\bexp\(/g, "abs(") });
      };
    });
    await press(page.locator("#self-test"));
    await shown(page.locator("#outcome textarea"));
    const expected = {
      gpu: `2 passed, 1 failed.*${ADAPTER}.*softmax-masked-row: WRONG`,
      cpu: "3 passed, 0 failed.*the CPU",
    };
    assert.match(await takeReport(page.locator("#outcome")), new RegExp(expected[on], "s"));
  },
);
