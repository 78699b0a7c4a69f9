// The manual that `make manual` has built, as a reader on a phone uses it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, describe, test } from "node:test";

import { REPOSITORY, withPage } from "../support/browser.js";

const PHONE = { width: 360, height: 740 };
let server, manual;

/** `use` gets the page. All that it asks for must be in the manual's folder. */
function read(path, use) {
  return withPage(async (page) => {
    const faults = [];
    page.on(
      "request",
      (request) => /^http/.test(request.url()) && !request.url().startsWith(manual) && faults.push(request.url()),
    );
    page.on("response", (response) => response.status() >= 400 && faults.push(response.url()));
    await page.setViewportSize(PHONE);
    await page.goto(manual + path);
    await use(page);
    assert.deepEqual(faults, []);
  });
}

async function assertFits(page) {
  const [needed, room] = await page.locator("html").evaluate((root) => [root.scrollWidth, root.clientWidth]);
  assert.ok(needed <= room && room <= PHONE.width, `${page.url()} needs ${needed} pixels of ${room}`);
}

async function tabTo(page, locator) {
  for (let presses = 0; presses < 10; presses++) {
    await page.keyboard.press("Tab");
    if (await locator.evaluate((element) => element.matches(":focus"))) return;
  }
  assert.fail(`Tab does not reach ${locator}`);
}

describe("the manual", () => {
  before(async () => {
    const plain = ["-u", "-m", "http.server", "--bind", "127.0.0.1", "--directory", join(REPOSITORY, "build"), "0"];
    server = spawn("python", plain, { stdio: ["ignore", "pipe", "ignore"] });
    const [greeting] = await once(createInterface(server.stdout), "line");
    manual = `${/http:[^)]+/.exec(greeting)}manual/`;
  });

  after(() => server.kill());

  test("a guide has its code, the version, and a way to the demos by keyboard", () =>
    read("guide/web.html", async (page) => {
      const { version } = JSON.parse(readFileSync(join(REPOSITORY, "package.json")));
      assert.equal(await page.title(), `Kiln in a web page - Kiln ${version}`);
      assert.match(await page.textContent("article pre"), /from "kiln-onnx"/);
      const demos = page.getByRole("link", { name: "Demos", exact: true });
      assert.equal(await demos.evaluate((link) => link.href), new URL("../index.html", manual).href);
      await tabTo(page, demos);
      await page.waitForFunction(() => document.activeElement.getBoundingClientRect().left >= 0);
    }));

  test("the reference has Session.load with its types", () =>
    read("api/kiln-onnx/classes/Session.html", async (page) => {
      const signature = "static load(model: FileSource, options?: SessionOptions): Promise<Session>;";
      assert.equal((await page.textContent("#load + * code")).trim(), signature);
      const options = page.locator("article").getByRole("link", { name: "SessionOptions" });
      assert.equal(await options.getAttribute("href"), "../interfaces/SessionOptions.html");
    }));

  test("the reference has Python's classes, with those of the compiled module", () =>
    read("api/python.html", async (page) => {
      assert.match(await page.textContent('[id="kiln_onnx.InferenceSession.run"] + *'), /input_feed: Feed/);
      assert.match(await page.textContent('[id="kiln_onnx.Report.backend"] + *'), /backend: str/);
    }));

  test("code in a table or a list reads as it does on a forge", () =>
    read("reference/cli.html", async (page) => {
      assert.equal(await page.locator("td code", { hasText: "--layout nchw|nhwc" }).count(), 1);
      await page.goto(`${manual}internals/extending.html`);
      assert.notEqual(await page.locator("article ol > li pre").count(), 0);
    }));

  test("wide tables do not widen the page", () =>
    read("reference/performance.html", async (page) => {
      await assertFits(page);
      await page.goto(`${manual}reference/known-models.html`);
      await assertFits(page);
    }));

  test("search by keyboard finds a guide and a name of the API", () =>
    read("guide/memory.html", async (page) => {
      const find = async (words, path) => {
        await page.locator("input:focus").fill(words);
        await page.locator(`ol > li:first-child a[href*="${path}"]`).waitFor();
      };
      // The software adapter would take seconds to paint the blur behind the dialog.
      await page.locator("input[role=combobox]").evaluate((input) => {
        const style = Object.assign(document.createElement("style"), {
          textContent: "* { backdrop-filter: none !important }",
        });
        input.getRootNode().append(style);
      });
      await tabTo(page, page.getByRole("button", { name: "Search" }));
      await page.keyboard.press("Enter");
      await find("Generating tokens", "guide/generation.html");
      await find("deleteCachedModel", "api/kiln-onnx/functions/deleteCachedModel.html");
      await page.keyboard.press("Enter");
      await page.getByRole("heading", { name: "deleteCachedModel()", level: 1 }).waitFor();
    }));
});
