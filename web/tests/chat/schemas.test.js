// Answers that are held to JSON schemas, from models that would say anything. Ajv judges them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";

import Ajv from "ajv/dist/2020.js";
import { Chat } from "kiln-onnx/chat";

import { notInFirefox } from "../support/which_browser.js";
import { Hub, SCRIPT, tokenOf } from "./hub.js";

const object = (properties, required = Object.keys(properties)) => ({
  type: "object",
  properties,
  required,
  additionalProperties: false,
});
const matching = (pattern) => ({ type: "string", pattern });

/** As programs have them. */
const USUAL = [
  object({ name: { type: "string" }, age: { type: "integer", minimum: 0, maximum: 123 }, happy: { type: "boolean" } }),
  object({ mood: { enum: ["good", "bad", "n/a"] }, score: { type: "number", minimum: 0, maximum: 1 } }),
  { type: "array", items: object({ x: { type: "number" }, note: { type: ["string", "null"] } }, ["x"]), maxItems: 3 },
  object({ title: { type: "string", minLength: 2, maxLength: 8 }, code: matching("^[A-Z]{2}-\\d{3}$") }),
  { $ref: "#/$defs/tree", $defs: { tree: object({ left: { anyOf: [{ $ref: "#/$defs/tree" }, { const: 0 }] } }) } },
];

/** What XGrammar gets wrong by itself, and the edges of what stands in for that. */
const AWKWARD = [
  { type: "integer", minimum: -15, maximum: 123 },
  { type: "integer", minimum: 307, maximum: 1e4 },
  { type: "integer", exclusiveMinimum: 5 },
  { type: "number", minimum: -1.5, exclusiveMaximum: 2.25 },
  { type: "number", exclusiveMinimum: 0.1, maximum: 0.1003 },
  { type: "number" },
  { type: "string", maxLength: 2 },
  { type: "string", minLength: 3 },
  matching("^(a|aab|ab|bab|)$"),
  matching('^.[^b]\\s\\W"\\\\$'),
  matching("^[а-я]{2,3}?😀+$"),
  { enum: ["aab", "ab", "b", "bab", "abab", "bb", 'a"\\\né', 0.1, null, { a: [1] }] },
  { type: "string", enum: [1, "a"] },
  object({ 'a"b': { type: "null" }, "c\\d": true }),
  { properties: { a: { type: "null" } }, required: ["z"], additionalProperties: { const: 1 } },
  { type: "object", additionalProperties: { type: "boolean" }, propertyNames: { type: "string" } },
  { type: "array", prefixItems: [{ type: "null" }], items: { type: "boolean" }, minItems: 2, maxItems: 3 },
];

describe("constrained answers", notInFirefox("it opens no browser"), () => {
  const ajv = new Ajv({ strict: false, strictNumbers: true });
  let hub, random, talker, closers;
  const formatOf = (schema) => ({ type: "json_schema", json_schema: { name: "answer", strict: true, schema } });
  const ask = async (chat, request) =>
    (await chat.completions.create({ messages: [{ role: "user", content: "Hello" }], ...request })).choices[0];

  async function checked(chat, schema, request) {
    const { message, finish_reason } = await ask(chat, { response_format: formatOf(schema), ...request });
    assert.equal(finish_reason, "stop", message.content);
    assert.ok(ajv.validate(schema, JSON.parse(message.content)), `${message.content}: ${ajv.errorsText()}`);
    return message.content;
  }

  before(async () => {
    hub = await Hub.start({ withSmolLM2: true });
    const load = (name) => Chat.load(hub.at(name), { backend: "cpu", threads: 1 });
    [random, talker] = [await load("random"), await load("talker")];
    // Strings would otherwise go on for hundreds of tokens.
    closers = { [JSON.parse(readFileSync(hub.at("random/tokenizer.json"))).model.vocab['"']]: 9 };
  });

  after(() => {
    random?.release();
    talker?.release();
    hub?.close();
  });

  test("100 seeded answers of a random model with SmolLM2's tokenizer all parse and fit", async () => {
    const answers = new Set();
    for (let seed = 0; seed < 100; seed++) {
      answers.add(await checked(random, USUAL[seed % USUAL.length], { seed, temperature: 1, logit_bias: closers }));
    }
    assert.ok(answers.size > 60, String(answers.size));
  });

  test("so do answers drawn byte by byte, for awkward schemas", async () => {
    const logit_bias = Object.fromEntries([...'"]}\xe0\xed\xf4'].map((character) => [tokenOf(character), 100]));
    for (const schema of AWKWARD) {
      for (let seed = 0; seed < 12; seed++) await checked(talker, schema, { seed, temperature: 40, logit_bias });
    }
  });

  test("every number of a range can be said, and no other", async () => {
    const schema = { type: "integer", exclusiveMinimum: -3, maximum: 11.5 };
    const said = new Set();
    for (let seed = 0; seed < 300 && said.size < 14; seed++) {
      said.add(Number(await checked(talker, schema, { seed, temperature: 100 })));
    }
    assert.deepEqual(
      [...said].sort((a, b) => a - b),
      Array.from({ length: 14 }, (_, i) => i - 2),
    );
  });

  test("json_object gives an object, even from a model that loves white space", async () => {
    const logit_bias = { [tokenOf(" ")]: 50, [tokenOf("\n")]: 50, [tokenOf("}")]: 10 };
    const { message } = await ask(talker, { response_format: { type: "json_object" }, logit_bias });
    assert.equal(message.content, "{}");
  });

  test("an answer that its limit cuts says so", async () => {
    const { message, finish_reason } = await ask(talker, { response_format: formatOf(USUAL[0]), max_tokens: 4 });
    assert.deepEqual([message.content, finish_reason], ['{"na', "length"]);
  });

  test("a schema that cannot be kept is refused with its place, and the chat goes on", async () => {
    for (const [schema, message] of [
      [object({ a: { type: "integer", multipleOf: 3 } }), /schema.properties.a: "multipleOf" is not supported$/],
      [{ oneOf: [{}] }, /"oneOf" is not supported; "anyOf" is$/],
      [{ type: "array", uniqueItems: true }, /"uniqueItems" is not supported/],
      [{ allOf: [{}, {}] }, /"allOf" is supported for one schema only/],
      [{ anyOf: [{}], required: ["a"] }, /"required" is not supported beside "anyOf"/],
      [{ type: "text" }, /schema.type: expected "object", .* got "text"$/],
      [{ enum: [] }, /schema.enum: expected a list that is not empty/],
      [{ $ref: "#/$defs/a" }, /the schema has nothing at "#\/\$defs\/a"/],
      [{ $ref: "other.json" }, /expected a pointer within the schema/],
      [{ $ref: "#" }, /is defined as itself/],
      [{ type: "integer", minimum: 0.2, maximum: 0.8 }, /no integer .* is within its bounds/],
      [{ minItems: 3, maxItems: 2 }, /minItems is above maxItems/],
      [{ maxLength: -1 }, /schema.maxLength: expected a whole number from 0 up, got -1/],
      [
        Array(99)
          .fill()
          .reduce((items) => ({ items }), {}),
        /the schema is over 32 levels deep/,
      ],
      [matching("(?=a)"), /schema.pattern: \(\?= is not supported/],
      [matching("("), /schema.pattern: Invalid regular expression/],
    ]) {
      for (const stream of [false, true]) {
        await assert.rejects(ask(talker, { stream, response_format: formatOf(schema) }), { message });
      }
    }
    assert.equal((await ask(talker, {})).message.content, SCRIPT);
  });
});
