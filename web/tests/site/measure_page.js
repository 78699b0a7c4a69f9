import assert from "node:assert/strict";
import { test } from "node:test";

import { testOnBoth, visit } from "../support/site.js";
import { ADAPTER, PROFILE } from "../support/which_browser.js";
import { press, siteFile, status, takeReport } from "./visitor.js";

/** The small workloads must be in place before the page lists them. */
const prepare = () => siteFile("workloads");

testOnBoth(
  "the measure page compares both runtimes, and its report is kept and sent nowhere",
  "measure",
  async (page, shown, backend) => {
    // Each start of onnxruntime-web takes seconds.
    await page.route("**/titles.json", (route) => route.fulfill({ json: ["Words"] }));
    // The first is too quick to time on the CPU, and the second slow on a software adapter.
    const secondOf = (url) => siteFile(`workloads/1/${url.split("/").at(-1)}`);
    if (backend === "cpu")
      await page.route("**/0/*", (route) => route.fulfill({ path: secondOf(route.request().url()) }));
    const requests = [];
    page.on("request", (request) => requests.push(request));
    await press(page.locator("#start"));
    await shown(status(page, "Done."));
    assert.match(await page.textContent("#outcome h2"), /at [\d.]+× the speed.* 1 of 1 workloads/);
    const [ratio, kiln, ort] = await page.locator("#workloads li").locator("b, .time").allTextContents();
    assert.ok(Math.abs((parseFloat(ratio) * parseFloat(kiln)) / parseFloat(ort) - 1) < 0.06);

    const report = await takeReport(page.locator("#outcome"));
    assert.match(report, backend === "gpu" ? new RegExp(`profile ${PROFILE}, on ${ADAPTER}`) : /(of the CPU.*){2}/s);
    assert.match(report, /version 1\..*Words: [\d.]+×.*Kiln: [\d.]+ ms/s);
    assert.ok(requests.length > 0);
    for (const request of requests) {
      const { origin, search } = new URL(request.url());
      assert.deepEqual([request.method(), origin, search], ["GET", new URL(page.url()).origin, ""]);
    }
  },
  { prepare },
);

test("the measure page shows failures and wrong answers, goes on after them, and can be stopped", () =>
  visit(
    "measure",
    async (page, shown) => {
      await page.route("**/ort.*.mjs", (route) =>
        route.fulfill({ contentType: "text/javascript", body: 'throw new Error("<b>no module</b>")' }),
      );
      await page.route("**/0/later_output.bin", (route) => route.fulfill({ path: siteFile("workloads/0/output.bin") }));
      await page.click("#start");
      await shown(status(page, "Done."));
      const [first, second] = await page.locator("#workloads li").allTextContents();
      assert.match(first, /^WordsKilnwrong answer.*onnxruntime-webfailed: <b>no module<\/b>$/);
      assert.match(second, /^PictureKiln[\d.]+ msonnxruntime-webfailed/);
      assert.match(await page.textContent("#outcome h2"), /No workload/);

      await page.route("**/0/case.json", () => undefined);
      const [worker] = await Promise.all([page.waitForEvent("worker"), page.click("#start")]);
      await Promise.all([worker.waitForEvent("close"), page.click("#stop")]);
      await shown(status(page, "Stopped."));
      assert.match(await page.inputValue("#outcome textarea"), /Words: no ratio\n {2}Kiln: not measured/);
    },
    { gpu: false, prepare },
  ));
