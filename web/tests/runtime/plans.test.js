// Plans follow the size of the inputs, and the memory that is left.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

/** Gives the page `multiply`, which says whether "product" is right for some rows. */
function prepare() {
  globalThis.multiply = async ({ floats, ramp }, session, rows) => {
    const x = floats(
      ramp(128 * rows).map((i) => i % 5),
      [rows, 128],
    );
    const w = floats(
      ramp(128 * 128).map((i) => (i % 129 === 0 ? 3 : 0)),
      [128, 128],
    );
    const y = await (await session.run({ x, w })).y.read();
    return y.length === 128 * rows && y.every((value, i) => value === 3 * (i % 5));
  };
}

test("a new size runs at once, and gets its own plan while runs go on", async () => {
  const body = async (page) => {
    const session = await page.load("product");
    const results = [await globalThis.multiply(page, session, 2)];

    while (session.report().background_compilations === 0) results.push(await globalThis.multiply(page, session, 100));
    for (const rows of [100, 2, 60]) results.push(await globalThis.multiply(page, session, rows));
    await session.idle();
    const { compilations, background_compilations } = session.report();
    return { isRight: results.every(Boolean), compilations, background_compilations };
  };
  const expected = { isRight: true, compilations: 1, background_compilations: 1 };
  assert.deepEqual(await inPage(body, { prepare }), expected);
});

test("a failure in the background spoils no run, and a release ends the work there", async () => {
  const body = async (page) => {
    const [failing, released] = [await page.load("product"), await page.load("product")];
    for (const rows of [2, 100]) await globalThis.multiply(page, released, rows);
    const abandoned = released.idle();
    released.release();
    await abandoned;

    await globalThis.multiply(page, failing, 2);
    // Only a new plan makes a buffer for uniforms.
    const refuse = (create, wish) => create(wish.usage & GPUBufferUsage.UNIFORM ? { ...wish, usage: 0 } : wish);
    await page.replacing(GPUDevice.prototype, "createBuffer", refuse, async () => {
      await globalThis.multiply(page, failing, 100);
      await failing.idle();
    });
    const isRight = await globalThis.multiply(page, failing, 100);
    return [isRight, failing.report().background_compilations];
  };
  assert.deepEqual(await inPage(body, { prepare }), [true, 0]);
});

test("a run that finds no memory tries again, then says what it needed, and the session goes on", async () => {
  const [recovered, message, later] = await inPage(async ({ load, floats, ramp, failure, replacing }) => {
    const session = await load("running_totals");
    const run = async (n) => {
      const { y } = await session.run({ x: floats(ramp(n), [n, 1]), w: floats(Array(n).fill(1), [1, n]) });
      return (await y.read()).every((value, row) => value === n * row);
    };
    // A software adapter does not run out, so the error is played: an invalid buffer, and the word in its scope.
    const refusing = (times, action) => {
      let exhausted = false;
      function refuse(create, wish) {
        if (wish.size < 3e7 || times-- <= 0) return create(wish);
        this.pushErrorScope("validation");
        const invalid = create({ ...wish, usage: 0 });
        void this.popErrorScope();
        exhausted = true;
        return invalid;
      }
      const tell = (pop) => {
        const popped = pop();
        return exhausted ? ((exhausted = false), Promise.resolve(new GPUOutOfMemoryError("played"))) : popped;
      };
      return replacing(GPUDevice.prototype, "createBuffer", refuse, () =>
        replacing(GPUDevice.prototype, "popErrorScope", tell, action),
      );
    };
    const message = await refusing(Infinity, () => failure(() => run(3000)));
    const later = await run(10);
    return [await refusing(1, () => run(3000)), message, later];
  });
  assert.match(message, /out of GPU memory for a buffer of 36000000 bytes.*this run needs .* 360\d{5} for activations/);
  assert.deepEqual([recovered, later], [true, true]);
});
