// Libraries from npm run unchanged: first on onnxruntime-web, then after one line is added to package.json.
//
//     node web/tests/libraries/check.js [--quick] [NAME...]
//
// The names are those of libraries.js. Times are printed, and decide nothing.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { parseArgs } from "node:util";

import { chromium } from "playwright-core";

import { Application, REPOSITORY } from "./application.js";
import { LIBRARIES } from "./libraries.js";

const { version } = JSON.parse(readFileSync(join(REPOSITORY, "package.json")));
const COMPANION = `file:${join(REPOSITORY, `dist/kiln-onnxruntime-${version}.tgz`)}`;
const OVERRIDES = { "onnxruntime-web": COMPANION };
const PATIENCE_MS = 600_000;

const { values, positionals } = parseArgs({ options: { quick: { type: "boolean" } }, allowPositionals: true });
const unknown = positionals.filter((name) => !Object.hasOwn(LIBRARIES, name));
assert.ok(unknown.length === 0, `expected some of ${Object.keys(LIBRARIES).join(", ")}, got ${unknown.join(", ")}`);

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--autoplay-policy=no-user-gesture-required"],
});
after(() => browser.close());

/** npm refuses to override what the application itself depends on, so there the line replaces that dependency too. */
function migrated({ dependencies }) {
  const replaced = Object.entries(dependencies).map(([name, wanted]) => [name, OVERRIDES[name] ?? wanted]);
  return { dependencies: Object.fromEntries(replaced), overrides: OVERRIDES };
}

function relativeError(expected, actual) {
  assert.equal(actual.length, expected.length);
  const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, Math.abs(number)), 0);
  return largest(expected.map((number, i) => number - actual[i])) / largest(expected);
}

function timesOf({ loadMs, firstMs, laterMs }) {
  const later = laterMs === undefined ? "" : `, later ${laterMs.toFixed(1)} ms`;
  return `load ${loadMs.toFixed()} ms, first run ${firstMs.toFixed()} ms${later}`;
}

function compare(context, example, expected, actual) {
  context.diagnostic(`onnxruntime-web: ${timesOf(expected)}`);
  context.diagnostic(`Kiln:            ${timesOf(actual)}`);

  const runtimes = [expected, actual].map(({ isOnKiln, hasOrtBinary }) => ({ isOnKiln, hasOrtBinary }));
  assert.deepEqual(runtimes, [
    { isOnKiln: false, hasOrtBinary: true },
    { isOnKiln: true, hasOrtBinary: false },
  ]);

  // This browser has no adapter, and logs both requests of Kiln's import.
  const warnings = actual.warnings.filter((warning) => !expected.warnings.includes(warning));
  assert.deepEqual(warnings, Array(Math.min(warnings.length, 2)).fill("No available adapters."));
  assert.match(expected.text, example.text);
  assert.equal(actual.text, expected.text);
  if (!example.tolerance) return;
  const error = relativeError(expected.numbers, actual.numbers);
  context.diagnostic(`error ${error.toExponential(1)}, of ${example.tolerance} allowed`);
  assert.ok(error <= example.tolerance);
}

for (const name of positionals.length > 0 ? positionals : Object.keys(LIBRARIES)) {
  const library = LIBRARIES[name];
  const examples = library.examples.filter(({ quick }) => quick || !values.quick);
  if (examples.length === 0) continue;
  test(name, { timeout: PATIENCE_MS }, async (context) => {
    const application = new Application(library);
    context.after(() => application.remove());
    application.install({ dependencies: library.dependencies });
    const expected = new Map();
    for (const example of examples) expected.set(example, await application.run(browser, example));
    application.install(migrated(library));
    for (const example of examples) {
      await context.test(example.file, async (part) =>
        compare(part, example, expected.get(example), await application.run(browser, example)),
      );
    }
  });
}
