// What a run reports of itself: dropped work and bad indices. And how long runs are submitted.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

const DROPPED = /the GPU dropped some of the work/;
const BAD_INDEX = /node "lookup" \(Gather\): expected indices from -3 to 2, got 3/;

test("a dropped submit fails its run, never gives the result before, and leaves the session usable", async () => {
  const results = await inPage(async ({ ort, create, dropping }) => {
    const session = await create("double");
    const run = (value, length = 1) =>
      session.run({ x: new ort.Tensor("float32", new Float32Array(length).fill(value)) }).then(
        ({ y }) => y.data[0],
        (error) => error.message,
      );
    const results = [];
    for (const length of [1, 100_000]) {
      results.push(await run(1, length), await run(2, length));
      results.push(await dropping(0, () => run(3, length)), await run(4, length));
    }
    return results;
  });
  for (const [first, second, third, fourth] of [results.slice(0, 4), results.slice(4)]) {
    assert.deepEqual([first, second, fourth], [2, 4, 8]);
    assert.match(third, DROPPED);
  }
});

test("a pass that is cut short, a dropped read-back and what is computed from either fail", async () => {
  const { cut, derived, read, before } = await inPage(async ({ load, floats, list, failure, dropping, replacing }) => {
    const session = await load("double");
    const run = async (x) => (await session.run({ x })).y;
    const before = await list(await run(floats([1])));
    const spoilt = await replacing(
      GPUComputePassEncoder.prototype,
      "dispatchWorkgroups",
      () => {},
      () => run(floats([2])),
    );
    const cut = await failure(() => spoilt.read());
    const derived = await failure(async () => (await run(spoilt)).read());
    const sound = await run(floats([3]));
    await sound.read();
    return { cut, derived, read: await dropping(0, () => failure(() => sound.read())), before };
  });
  assert.deepEqual(before, [2]);
  for (const message of [cut, derived, read]) assert.match(message, DROPPED);
});

test("either or both of the submits of a run of many kernels may be dropped", async () => {
  const results = await inPage(async ({ load, floats, dropping }) => {
    const session = await load("deep");
    const run = async (value) => {
      const x = floats([value, ...Array(15).fill(0)], [4, 4]);
      return (await session.run({ x })).y.read().then(
        ([first]) => first,
        (error) => error.message,
      );
    };
    const results = [await run(1)];
    for (const drop of [(action) => dropping(0, action), (action) => dropping(1, action)]) {
      results.push(await drop(() => run(-1)), await run(2));
    }
    results.push(await dropping(0, () => dropping(1, () => run(-1))), await run(2));
    return results;
  });
  assert.equal(results.shift(), 1);
  for (const [index, result] of results.entries()) {
    if (index % 2 === 0) assert.match(result, DROPPED);
    else assert.equal(result, 2 ** 31);
  }
});

test("weights that the GPU drops fail every run, and a new session works", async () => {
  const { messages, last } = await inPage(async ({ load, floats, dropping, failure }) => {
    const run = async (session) => (await (await session.run({ x: floats([1]) })).y.read()).at(-1);
    const spoilt = await dropping(1, () => load("weighted"));
    const messages = [await failure(() => run(spoilt)), await failure(() => run(spoilt))];
    return { messages, last: await run(await load("weighted")) };
  });
  for (const message of messages) assert.match(message, DROPPED);
  assert.equal(last, 5_000_003);
});

for (const backend of ["gpu", "cpu"]) {
  test(`one bad index among many fails the run on the ${backend}`, async () => {
    const results = await inPage(`async ({ kiln, load, failure }) => {
      const session = await load("lookup", { backend: "${backend}" });
      const results = [];
      for (const length of [2, 131_073]) {
        const indices = new BigInt64Array(length).fill(1n);
        const last = async () => (await (await session.run({ i: new kiln.Tensor("int64", indices) })).y.read()).at(-1);
        indices[length - 1] = 3n;
        const message = await failure(last);
        indices[length - 1] = -1n;
        results.push([message, await last()]);
      }
      return results;
    }`);
    for (const [message, after] of results) {
      assert.match(message, BAD_INDEX);
      assert.equal(after, 30);
    }
  });
}

test("a bad index shows where no output is read, and its record costs no submit", async () => {
  const { messages, submits } = await inPage(async ({ kiln, ort, load, create, failure, counting }) => {
    const onGpu = await create("lookup", { preferredOutputLocation: "gpu-buffer" });
    const session = await load("lookup");
    const run = async (index) => (await session.run({ i: new kiln.Tensor("int64", BigInt64Array.of(index)) })).y;
    await failure(async () => (await run(3n)).read());
    const { submits } = await counting(async () => (await run(1n)).read());
    const messages = [
      await failure(() => onGpu.run({ i: new ort.Tensor("int64", BigInt64Array.of(3n)) })),
      await failure(async () => (await run(3n)).finished()),
    ];
    return { messages, submits };
  });
  for (const message of messages) assert.match(message, BAD_INDEX);
  assert.equal(submits, 1);
});

test("a failed run leaves a session's state as it was", async () => {
  const totals = await inPage(async ({ kiln, load }) => {
    const session = await load("tally", { state: { next: "state" } });
    const totals = [];
    for (const index of [0n, 3n, 1n]) {
      const { total } = await session.run({ i: new kiln.Tensor("int64", BigInt64Array.of(index)) });
      totals.push(
        await total.read().then(
          ([sum]) => sum,
          () => "failed",
        ),
      );
    }
    return totals;
  });
  assert.deepEqual(totals, [10, "failed", 30]);
});

test("work that the GPU drops leaves no trace in the state, nor does a run that began with its result", async () => {
  const sums = await inPage(async ({ load, floats, list, dropping, failure }) => {
    const session = await load("running_sum", { state: { next: "state" } });
    const add = async (value) => list((await session.run({ x: floats([value]) })).sum);
    const sums = [await add(1), await add(2), await add(3)];
    const failures = await dropping(0, () => Promise.all([failure(() => add(10)), failure(() => add(100))]));
    sums.push(
      failures.map((message) => /dropped/.test(message)),
      await add(4),
    );
    const given = await session.run({ x: floats([1]), state: floats([20]) }, { outputs: ["next"] });
    sums.push(Object.keys(given), await add(1));
    session.reset();
    return [...sums, await add(5)];
  });
  assert.deepEqual(sums, [[1], [3], [6], [true, true], [10], [], [22], [5]]);
});

test("a long kernel is submitted in slices, between which an abort is heard", async () => {
  const { submits, wrong, aborted, submitsToAbort } = await inPage(
    async ({ load, floats, ramp, counting, failure, replacing }) => {
      const inputs = { x: floats(ramp(40_000), [40_000, 1]), steps: floats(ramp(2000)) };
      const [session, other] = [await load("heavy"), await load("heavy")];
      let results;
      const both = () => Promise.all([session.run(inputs), session.run({ ...inputs, steps: floats(ramp(1000)) })]);
      const { submits } = await counting(async () => (results = await both()));
      const [first, second] = await Promise.all(results.map(({ y }) => y.read()));
      const wrong = first.filter((value, row) => value !== row + 1999 || second[row] !== row + 999).length;

      const controller = new AbortController();
      let submitsToAbort = 0;
      const dispatch = (real, x, y) => {
        if (x > 1 && ++submitsToAbort === 1) controller.abort(new Error("enough"));
        real(x, y);
      };
      const aborted = await replacing(GPUComputePassEncoder.prototype, "dispatchWorkgroups", dispatch, () =>
        failure(() => other.run(inputs, { signal: controller.signal })),
      );
      return { submits, wrong, aborted, submitsToAbort };
    },
  );
  assert.ok(submits > 3, `${submits} submits`);
  assert.equal(wrong, 0);
  assert.equal(aborted, "enough");
  assert.equal(submitsToAbort, 1);
});
