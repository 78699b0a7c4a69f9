import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { REPOSITORY, withPage } from "../support/browser.js";
import { PHONE, siteServer, testOnBoth, visit } from "../support/site.js";
import { press, status, watchCanvas } from "./visitor.js";

testOnBoth(
  "the home page's first screen has the pitch, the README's line and a running model, which can be stopped",
  "index",
  async (page, shown, backend) => {
    await shown(page.locator("#play:visible"));
    assert.match(await page.textContent("#status"), new RegExp(`compiled for your ${backend}`, "i"));
    assert.equal(/@compute/.test(await page.textContent("#code")), backend === "gpu");
    assert.ok((await page.evaluate(() => new Set(new Uint32Array(globalThis.drawn().buffer)).size)) > 1000);
    assert.ok(readFileSync(join(REPOSITORY, "README.md"), "utf8").includes(await page.textContent("#migration")));
    for (const part of ["h1", ".lede", "#migration", "#shader"]) {
      const { y, height } = await page.locator(part).boundingBox();
      assert.ok(y + height / 2 < PHONE.height, `${part} is below the first screen`);
    }

    const first = await page.evaluateHandle(() => globalThis.drawn());
    await press(page.locator("#play"));
    await page.waitForFunction((first) => globalThis.drawn().some((byte, i) => byte !== first[i]), first, {
      timeout: 0,
    });
    await press(page.locator("#stop"));
    await shown(status(page, "Stopped."));
    await shown(page.locator("#play:visible"));
  },
  { prepare: watchCanvas },
);

test("the home page says how to install Kiln, its links lead somewhere, and Tab goes through the navigation", () =>
  visit(
    "index",
    async (page) => {
      assert.match(await page.textContent("main"), /npm install \S+\d\.tgz.*pip install \S+\d-\*\.whl.*kiln check/s);
      const links = await page
        .locator("main a, #on-cpu a")
        .evaluateAll((all) => all.map((a) => a.getAttribute("href")));
      const manual = links.filter((link) => /^manual\/./.test(link));
      assert.ok(manual.includes("manual/guide/installing.html") && links.includes("manual/"));
      for (const link of manual)
        assert.ok(existsSync(join(REPOSITORY, link.replace(/manual(.*)html/, "docs$1md"))), link);

      const reached = [];
      for (let i = 0; i < 10; i++) {
        await page.keyboard.press("Tab");
        reached.push(await page.evaluate(() => document.activeElement.textContent));
      }
      assert.equal(reached.join(), "Skip to the content,Home,Video,Transcribe,Speak,Search,Chat,Check,Measure,Manual");
    },
    { gpu: false },
  ));

test("a browser whose WebGPU has no adapter runs on the CPU, and is told so", () =>
  withPage(async (page, origin) => {
    await page.addInitScript(() => globalThis.GPU && (GPU.prototype.requestAdapter = async () => null));
    await page.goto(`${origin}/index.html`);
    await page.getByTitle("frame").waitFor({ timeout: 0 });
    assert.match(await page.textContent("#on-cpu"), /Running on the CPU, since .* no usable GPU/);
  }, siteServer()));
