// Empty submits, by which Kiln has a browser look for finished work.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

test("every kind of wait is polled for as long as it lasts, and nothing is polled afterwards", async () => {
  const { results, idlePolls } = await inPage(async ({ kiln, load, floats, list, picture }) => {
    // A browser that has no timer of its own, and a GPU that takes longer than any window of quick polls.
    const unfinished = new Set();
    let polls = 0;
    const { submit } = GPUQueue.prototype;
    GPUQueue.prototype.submit = function (commands) {
      submit.call(this, commands);
      if (commands.length > 0) return;
      polls++;
      for (const work of unfinished) if (performance.now() > work.end && unfinished.delete(work)) work.resolve();
    };
    for (const [{ prototype }, name] of [
      [GPUBuffer, "mapAsync"],
      [GPUQueue, "onSubmittedWorkDone"],
    ]) {
      const real = prototype[name];
      prototype[name] = function (...args) {
        const noticed = new Promise((resolve) => unfinished.add({ end: performance.now() + 30, resolve }));
        return real.apply(this, args).then(() => noticed);
      };
    }
    const sleep = () => new Promise((resolve) => setTimeout(resolve, 100));

    const [weighted, nonZero] = await Promise.all([load("weighted"), load("non_zero")]);
    const { y } = await weighted.run({ x: floats([1]) });
    const results = [(await y.read()).at(-1), await list((await nonZero.run({ x: floats([0, 1]) })).where)];
    const x = picture([[1, 2, 3, 255]]);
    const frames = await load("picture", { images: { x: { scale: 1 } } });
    results.push(await list((await Promise.all(Array.from({ length: 8 }, () => frames.run({ x })))).at(-1).y));
    await kiln.draw(new OffscreenCanvas(1, 1), x);
    do await sleep();
    while (unfinished.size > 0);
    const before = polls;
    await sleep();
    return { results, idlePolls: polls - before };
  });
  assert.deepEqual({ results, idlePolls }, { results: [5_000_003, [1], [1, 2, 3]], idlePolls: 0 });
});

test("a browser that is slow to answer gets no more polls than the timer sends", async () => {
  const { polls, ticks, answers } = await inPage(async ({ load, floats, replacing }) => {
    const session = await load("double");
    const run = async () => (await session.run({ x: floats([1]) })).y.read();
    await run();
    const counts = { polls: 0, ticks: 0, answers: 0 };
    const sleep = () => new Promise((resolve) => setTimeout(resolve, 10));
    function countPolls(submit, commands) {
      counts.polls += Number(commands.length === 0);
      submit(commands);
    }
    async function answerLate(pop) {
      const [error] = await Promise.all([pop(), sleep()]);
      counts.answers++;
      return error;
    }
    const start = performance.now();
    await replacing(GPUQueue.prototype, "submit", countPolls, () =>
      replacing(GPUDevice.prototype, "popErrorScope", answerLate, async () => {
        for (let i = 0; i < 10; i++) await run();
        await sleep();
      }),
    );
    return { ...counts, ticks: Math.ceil((performance.now() - start) / 4) };
  });
  assert.ok(polls > 0 && polls <= ticks + answers, `${polls} polls for ${ticks} ticks and ${answers} answers`);
});
