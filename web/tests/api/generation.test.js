// Decoder and Conversation in a page. tests/generate has the sampler and the families.
import assert from "node:assert/strict";
import { test } from "node:test";

import { inPage } from "../support/browser.js";

/** What summing_decoder.onnx goes on with. */
function continued(prompt, count, offset = 1) {
  const tokens = [...prompt];
  while (tokens.length < prompt.length + count) tokens.push(tokens.reduce((sum, id) => sum + id, offset) % 16);
  return tokens.slice(prompt.length);
}

test("streams tokens on either back end, with progress of the files and the prompt", async () => {
  const results = await inPage(async ({ loadDecoder, floats, ids }) => {
    const results = [];
    for (const backend of ["gpu", "cpu"]) {
      const [files, pieces] = [[], []];
      const decoder = await loadDecoder({ backend, onProgress: (progress) => files.push(progress) });
      const conversation = decoder.conversation({ x: floats([-1], [1, 1]) });
      const onProgress = (...counts) => pieces.push(counts);
      const tokens = await ids(conversation.generate(Array(2500).fill(3), { maxTokens: 4, onProgress }));
      const isWhole = files.map(({ loaded, total }) => loaded === total);
      results.push({ tokens, pieces, length: conversation.tokens.length, whole: isWhole.indexOf(true) - files.length });
    }
    return results;
  });
  const pieces = [834, 1667, 2500].map((read) => [read, 2500]);
  const expected = { tokens: continued(Array(2500).fill(3), 4), pieces, length: 2504, whole: -1 };
  assert.deepEqual(results, [expected, expected]);
});

test("keeps only what was yielded, after a break and after an abort, and goes on from there", async () => {
  const result = await inPage(async ({ loadDecoder, floats, ids, failure }) => {
    const conversation = (await loadDecoder()).conversation({ x: floats([-1], [1, 1]) });
    for await (const { id } of conversation.generate([1, 1])) if (id >= 0) break;
    const afterBreak = conversation.tokens;
    const controller = new AbortController();
    const message = await failure(async () => {
      for await (const { id } of conversation.generate(afterBreak, { signal: controller.signal }))
        controller.abort(new Error(`stopped at ${id}`));
    });
    const next = await ids(conversation.generate([...conversation.tokens, 5, 6], { maxTokens: 2 }));
    return { afterBreak, message, next, reused: conversation.reused };
  });
  assert.deepEqual(result, {
    afterBreak: [1, 1, 3],
    message: "stopped at 6",
    next: continued([1, 1, 3, 6, 5, 6], 2),
    reused: 3,
  });
});

test("forks, rewinds, and ends a generation that another overtakes", async () => {
  const result = await inPage(async ({ loadDecoder, floats, ids, failure }) => {
    const conversation = (await loadDecoder()).conversation({ x: floats([-1], [1, 1]) });
    const overtaken = conversation.generate([2, 7, 1]);
    await overtaken.next();
    const fork = conversation.fork();
    conversation.rewind(2);
    const message = await failure(() => overtaken.next());
    const both = await Promise.all([
      ids(conversation.generate([...conversation.tokens, 9], { maxTokens: 3 })),
      ids(fork.generate([...fork.tokens, 4], { maxTokens: 3 })),
    ]);
    return { message, both, reused: [conversation.reused, fork.reused] };
  });
  assert.deepEqual(result, {
    message: "the conversation has gone on without this generation",
    both: [continued([2, 7, 9], 3), continued([2, 7, 1, 11, 4], 3)],
    reused: [2, 3],
  });
});

test("asks what is allowed after each token, and gives log-probabilities", async () => {
  const tokens = await inPage(async ({ loadDecoder, floats }) => {
    const conversation = (await loadDecoder()).conversation({ x: floats([-1], [1, 1]) });
    const allowed = () => Uint32Array.of(1 << (conversation.tokens.at(-1) + 1));
    return Array.fromAsync(conversation.generate([4], { allowed, maxTokens: 3, logprobs: 1, temperature: 1 }));
  });
  assert.deepEqual(
    tokens.map(({ id, top }) => [id, top.map(({ id }) => id)]),
    [
      [5, [5]],
      [6, [10]],
      [7, [0]],
    ],
  );
  const total = Array.from({ length: 16 }, (_, id) => Math.exp(-Math.abs(10 - id))).reduce((sum, p) => sum + p);
  assert.ok(Math.abs(tokens[1].logprob - (-4 - Math.log(total))) < 1e-5);
});

test("takes an input as it is at the call, also from a GPUBuffer", async () => {
  const tokens = await inPage(async ({ kiln, loadDecoder, gpuBuffer, ids }) => {
    const decoder = await loadDecoder();
    const buffer = gpuBuffer(await kiln.defaultDevice(), [-7]);
    const x = kiln.Tensor.fromGpuBuffer("float32", buffer, [1, 1]);
    const conversation = decoder.conversation({ x });
    x.dispose();
    buffer.destroy();
    return ids(conversation.generate([1], { maxTokens: 2 }));
  });
  assert.deepEqual(tokens, continued([1], 2, 7));
});

test("gives no wrong token, whichever submit the GPU drops, and recovers", async () => {
  const outcomes = await inPage(async ({ loadDecoder, floats, ids, dropping }) => {
    const decoder = await loadDecoder();
    const start = () => decoder.conversation({ x: floats([-1], [1, 1]) });
    await ids(start().generate([1, 1, 5], { maxTokens: 5 }));
    const outcomes = [];
    for (let submit = 0; submit < 9; submit++) {
      const [conversation, given] = [start(), []];
      const message = await dropping(submit, async () => {
        for await (const { id } of conversation.generate([1, 1, 5], { maxTokens: 5 })) given.push(id);
      }).catch((error) => error.message);
      outcomes.push({ message, given, again: await ids(conversation.generate([1, 1, 5], { maxTokens: 5 })) });
    }
    return outcomes;
  });
  const expected = continued([1, 1, 5], 5);
  for (const { message, given, again } of outcomes) {
    assert.match(message, /the GPU dropped some of the work/);
    assert.deepEqual([given, again], [expected.slice(0, given.length), expected]);
  }
});

test("names what is wrong, and stays usable", async () => {
  const { messages, tokens } = await inPage(async ({ kiln, loadDecoder, floats, ids, failure }) => {
    const decoder = await loadDecoder({ contextLength: 6 });
    const conversation = decoder.conversation({ x: floats([-1], [1, 1]) });
    const generating =
      (...args) =>
      () =>
        ids(conversation.generate(...args));
    const messages = [];
    for (const action of [
      () => kiln.Decoder.load("/models/double.onnx"),
      () => loadDecoder({ kvCache: "int4" }),
      () => decoder.conversation({ y: floats([1]) }),
      () => ids(decoder.conversation().generate([1])),
      generating([]),
      generating([1.5]),
      generating([1, 16]),
      generating([1], { topP: 2 }),
      generating([1], { allowed: () => new Uint32Array(1) }),
      generating([1]),
      () => conversation.rewind(7),
    ])
      messages.push(await failure(action));
    const tokens = await ids(conversation.generate([2], { maxTokens: 2 }));
    conversation.release();
    return { messages: [...messages, await failure(generating([1]))], tokens };
  });
  const patterns = [
    /expected a decoder with the output "logits", got "y"/,
    /kvCache: expected "model" or "int8", got "int4"/,
    /unknown input "y"; a conversation takes "x"/,
    /missing input "x"|input "x"/,
    /expected a prompt of at least one token/,
    /prompt: expected a whole number .* got 1.5/,
    /expected indices from -16 to 15, got 16/,
    /top-p: expected a number from 0 to 1, got 2/,
    /allowed: expected at least one of the model's 16 tokens/,
    /^the context is full: it holds 6 tokens$/,
    /rewind: expected a length from 0 to 6, got 7/,
    /the conversation is released/,
  ];
  patterns.forEach((pattern, i) => assert.match(messages[i], pattern));
  assert.deepEqual(tokens, continued([2], 2));
});
