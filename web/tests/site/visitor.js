// What the tests of these pages do as a visitor.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { addToSite } from "../support/site.js";

/** A file of the site, to which site_models.py has added its own. */
export const siteFile = (name) => join(addToSite(join(import.meta.dirname, "site_models.py")), name);

export const status = (page, text) => page.getByRole("status").filter({ hasText: text });

export async function press(locator) {
  await locator.focus();
  await locator.page().keyboard.press("Enter");
}

/** Waits for an error that matches, which must be on the screen. */
export async function errorInView(page, pattern) {
  const alert = page.getByRole("alert");
  await alert.filter({ hasText: pattern }).waitFor({ timeout: 0 });
  const [top, bottom, height] = await alert.evaluate((shown) => {
    const { top, bottom } = shown.getBoundingClientRect();
    return [top, bottom, innerHeight];
  });
  assert.ok(top >= 0 && bottom <= height, `the error is from ${top} to ${bottom} on a screen of ${height}`);
}

/** The text of the report in `section`, which its buttons must copy and save. */
export async function takeReport(section) {
  const page = section.page();
  const text = await section.getByLabel("The report").inputValue();
  // A headless browser's clipboard cannot be read back.
  await page.evaluate(() => void (navigator.clipboard.writeText = async (text) => (globalThis.copied = text)));
  await press(section.getByText("Copy the report"));
  await section.getByText("Copied.").waitFor();
  assert.equal(await page.evaluate(() => globalThis.copied), text);
  const [saved] = await Promise.all([page.waitForEvent("download"), press(section.getByText("Save the report"))]);
  assert.equal(readFileSync(await saved.path(), "utf8"), text);
  return text;
}

function keepDrawn() {
  const read = (canvas) => {
    const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    context.drawImage(canvas, 0, 0);
    return context.getImageData(0, 0, canvas.width, canvas.height).data;
  };
  let canvas, kept;
  globalThis.drawn = () => (navigator.gpu ? kept : read(document.querySelector("canvas")));
  // Firefox runs this in the blank page before, too.
  if (!isSecureContext) return;
  const { getCurrentTexture } = GPUCanvasContext.prototype;
  GPUCanvasContext.prototype.getCurrentTexture = function () {
    ({ canvas } = this);
    return getCurrentTexture.call(this);
  };
  const { submit } = GPUQueue.prototype;
  GPUQueue.prototype.submit = function (commands) {
    submit.call(this, commands);
    if (canvas) [kept, canvas] = [read(canvas), undefined];
  };
}

/** Gives the page `drawn()`, its canvas's latest bytes. WebGPU's are gone once they have been presented. */
export const watchCanvas = (page) => page.addInitScript(keepDrawn);
