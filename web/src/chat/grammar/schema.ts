// From a JSON schema to EBNF. XGrammar does that, but it skips keywords that it lacks, gets some others wrong, and aborts
// its module on a bad schema. So it is given only what it does right, and the rest is put in as rules or refused.
import { Testings } from "@mlc-ai/web-xgrammar";

import { about } from "../../base/errors.js";
import { type Fields, isList, isObject, quoted, unexpected } from "../json.js";
import { textMatching } from "./patterns.js";
import { DIGITS, numbersWithin } from "./ranges.js";
import { Rules } from "./rules.js";

const ROOT = "response_format.json_schema.schema";
/** From about 50 levels on, XGrammar overflows its stack, and does not recover. */
const DEEPEST = 32;
const BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
const KEYWORDS = {
  object: ["properties", "required", "additionalProperties"],
  array: ["items", "prefixItems", "minItems", "maxItems"],
  string: ["pattern", "minLength", "maxLength", "format"],
  number: BOUNDS,
  integer: BOUNDS,
  boolean: [],
  null: [],
};
type Type = keyof typeof KEYWORDS;
const TYPES = Object.keys(KEYWORDS) as Type[];
/** Each of these makes a whole schema. */
const ALONE = ["$ref", "const", "enum", "anyOf", "allOf"];
/** The other keywords that constrain a value. Any that is in no list is a note, such as "description". */
const UNSUPPORTED = `oneOf not if multipleOf uniqueItems contains unevaluatedItems patternProperties propertyNames
  minProperties maxProperties dependencies dependentRequired dependentSchemas unevaluatedProperties $dynamicRef
  $recursiveRef`.split(/\s+/);
/** As libraries write them for every array or map. */
const IDLE: Fields = { uniqueItems: "false", propertyNames: '{"type":"string"}' };

/** Those that XGrammar writes as sound JSON. Any other is a note. */
const FORMATS = /^(date|time|date-time|duration|email|hostname|ipv4|ipv6|uri|uri-reference|uuid)$/;

const WHOLE = `"-"? ("0" | [1-9] [0-9]{0,${DIGITS - 1}})`;
/** XGrammar's own go on for ever, and reach infinity. */
const NUMBERS = {
  basic_integer: WHOLE,
  basic_number: `${WHOLE} ("." [0-9]{1,${DIGITS}})? ([eE] [+-]? [0-9]{1,2})?`,
};
/** XGrammar's own, for strings of limited length, allows the control characters that JSON does not. */
const CHARACTER = String.raw`[^"\\\0-\x1f]`;
const QUOTE = String.raw`"\""`;

function isOfType(value: unknown, type: Type): boolean {
  if (type === "integer") return Number.isInteger(value);
  return type === (value === null ? "null" : isList(value) ? "array" : typeof value);
}

function listAt(schema: Fields, keyword: string, path: string, least = 0): readonly unknown[] {
  const list = schema[keyword] ?? [];
  if (isList(list) && list.length >= least) return list;
  throw unexpected(`${path}.${keyword}`, least ? "a list that is not empty" : "a list", schema[keyword]);
}

/** The keywords "min" and "max" with this ending. */
function countsAt(schema: Fields, ending: string, path: string): [number, number | undefined] {
  const [least = 0, most] = [`min${ending}`, `max${ending}`].map((keyword) => {
    const count = schema[keyword] as number | undefined;
    if (count === undefined || (count === (count | 0) && count >= 0)) return count;
    throw unexpected(`${path}.${keyword}`, "a whole number from 0 up", count);
  });
  if (least > (most ?? least)) throw new TypeError(`${path}: min${ending} is above max${ending}`);
  return [least, most];
}

function typesOf(schema: Fields, path: string): Type[] {
  const implied = TYPES.filter((type) => type !== "integer" && KEYWORDS[type].some((keyword) => keyword in schema));
  if (schema.type === undefined) return implied;
  const types = isList(schema.type) ? listAt(schema, "type", path, 1) : [schema.type];
  return types.map((type) => {
    if (TYPES.includes(type as Type)) return type as Type;
    throw unexpected(`${path}.type`, quoted(TYPES), type);
  });
}

class Rewriter {
  readonly definitions: Record<string, unknown> = {};
  readonly rules = new Rules();
  /** Strings of limited length take long to compile, so equal ones share a rule. */
  readonly #strings = new Map<string, object>();
  readonly #names = new Map<string, string>();
  #depth = 0;

  constructor(private readonly root: unknown) {}

  /** `entered` has the references that have led here without passing into an object or array. */
  rewrite(schema: unknown, path: string, entered: readonly string[] = []): object {
    // A list of types becomes a level of its own.
    const levels = isObject(schema) && isList(schema.type) ? 2 : 1;
    if ((this.#depth += levels) > DEEPEST) throw new TypeError(`${path}: the schema is over ${DEEPEST} levels deep`);
    const rewritten = this.#rewrite(schema, path, entered);
    this.#depth -= levels;
    return rewritten;
  }

  #rewrite(schema: unknown, path: string, entered: readonly string[]): object {
    if (schema === true) return {};
    if (!isObject(schema)) throw unexpected(path, "a schema", schema);
    const refused = UNSUPPORTED.find((key) => key in schema && JSON.stringify(schema[key]) !== IDLE[key]);
    if (refused)
      throw new TypeError(`${path}: "${refused}" is not supported${refused === "oneOf" ? '; "anyOf" is' : ""}`);
    const types = typesOf(schema, path);
    const alone = ALONE.find((keyword) => keyword in schema);
    if (!alone) {
      const choices = types.map((type) => this.#ofType(type, schema, path));
      return choices.length > 1 ? { anyOf: choices } : (choices[0] ?? {});
    }
    const isConstant = alone === "const" || alone === "enum";
    const others = [...ALONE, ...Object.values(KEYWORDS).flat(), ...(isConstant ? [] : ["type"])];
    const beside = others.find((keyword) => keyword !== alone && keyword !== "format" && keyword in schema);
    if (beside) throw new TypeError(`${path}: "${beside}" is not supported beside "${alone}"`);
    if (alone === "$ref") return this.#reference(schema.$ref, `${path}.$ref`, entered);
    const list = alone === "const" ? [schema.const] : listAt(schema, alone, path, 1);
    if (isConstant) return this.#constants(list, types, path);
    if (alone === "allOf" && list.length > 1) throw new TypeError(`${path}: "allOf" is supported for one schema only`);
    return { anyOf: list.map((choice, i) => this.rewrite(choice, `${path}.${alone}[${i}]`, entered)) };
  }

  #constants(values: readonly unknown[], types: readonly Type[], path: string): object {
    const fitting = values.filter((value) => types.length === 0 || types.some((type) => isOfType(value, type)));
    if (fitting.length === 0) throw new TypeError(`${path}: none of its values has its type`);
    // XGrammar would make the model write "/" as "\/", and 0.1 with 17 digits.
    return this.rules.anyOf(fitting.map((value) => JSON.stringify(JSON.stringify(value))));
  }

  #reference(pointer: unknown, path: string, entered: readonly string[]): object {
    const isLocal = typeof pointer === "string" && /^#(\/|$)/.test(pointer);
    if (!isLocal) throw unexpected(path, 'a pointer within the schema, such as "#/$defs/name"', pointer);
    if (entered.includes(pointer)) throw new TypeError(`${path}: "${pointer}" is defined as itself`);
    let name = this.#names.get(pointer);
    if (!name) {
      const steps = pointer.split("/").slice(1);
      const keys = steps.map((step) => decodeURIComponent(step).replaceAll("~1", "/").replaceAll("~0", "~"));
      const step = (from: unknown, key: string) => (Object.hasOwn(from ?? {}, key) ? (from as Fields)[key] : undefined);
      const target = keys.reduce(step, this.root);
      if (target === undefined) throw new TypeError(`${path}: the schema has nothing at "${pointer}"`);
      this.#names.set(pointer, (name = `definition${this.#names.size}`));
      this.definitions[name] = this.rewrite(target, [ROOT, ...keys].join("."), [...entered, pointer]);
    }
    return { $ref: `#/$defs/${name}` };
  }

  #ofType(type: Type, schema: Fields, path: string): object {
    if (type === "object") return this.#object(schema, path);
    if (type === "array") return this.#array(schema, path);
    if (type === "string") return this.#string(schema, path);
    const bounds = (KEYWORDS[type] as string[]).filter((keyword) => keyword in schema);
    if (type === "boolean" || type === "null") return { type };
    if (bounds.length === 0) return this.rules.anyOf([NUMBERS[`basic_${type}`]]);
    for (const keyword of bounds) {
      if (typeof schema[keyword] !== "number") throw unexpected(`${path}.${keyword}`, "a number", schema[keyword]);
    }
    const numbers = numbersWithin(schema, type === "integer");
    if (numbers.length === 0) throw new TypeError(`${path}: no ${type} that an answer can have is within its bounds`);
    return this.rules.anyOf(numbers);
  }

  #object(schema: Fields, path: string): object {
    const { properties = {}, additionalProperties: others = true } = schema;
    if (!isObject(properties)) throw unexpected(`${path}.properties`, "an object", properties);
    const required = listAt(schema, "required", path).map(String);
    const ofOthers = () => this.rewrite(others, `${path}.additionalProperties`);
    const names = [...new Set([...Object.keys(properties), ...required])];
    if (names.length === 0)
      return others === false ? { const: {} } : { type: "object", additionalProperties: ofOthers() };
    // XGrammar escapes a name neither for JSON nor for EBNF.
    const escaped = (name: string) => JSON.stringify(JSON.stringify(name).slice(1, -1)).slice(1, -1);
    const entries = names.map((name) => [
      escaped(name),
      Object.hasOwn(properties, name) ? this.rewrite(properties[name], `${path}.properties.${name}`) : ofOthers(),
    ]);
    // No others, as one of them could repeat a name with a value of another kind.
    return { type: "object", properties: Object.fromEntries(entries) as object, required: required.map(escaped) };
  }

  #array(schema: Fields, path: string): object {
    const [minItems, maxItems] = countsAt(schema, "Items", path);
    const first = listAt(schema, "prefixItems", path).slice(0, maxItems);
    const prefixItems = first.map((item, i) => this.rewrite(item, `${path}.prefixItems[${i}]`));
    const { items = first.length === 0 || minItems > first.length } = schema;
    if (items !== false && maxItems !== first.length) {
      const counts = { minItems: Math.max(minItems, first.length), maxItems };
      return {
        type: "array",
        ...(first.length > 0 && { prefixItems }),
        items: this.rewrite(items, `${path}.items`),
        ...counts,
      };
    }
    if (minItems > first.length) throw new TypeError(`${path}: minItems is above the count of items that it allows`);
    return first.length > 0 ? { type: "array", prefixItems } : { const: [] };
  }

  #string(schema: Fields, path: string): object {
    const { pattern, format } = schema;
    const [least, most] = countsAt(schema, "Length", path);
    if (least > 0 || most !== undefined) {
      if (pattern !== undefined) throw new TypeError(`${path}: "pattern" is not supported beside a length`);
      const rest = most === undefined ? "basic_string_sub" : QUOTE;
      const ebnf = `${QUOTE} ${CHARACTER}{${least},${most ?? least}} ${rest}`;
      const rule = this.#strings.get(ebnf) ?? this.rules.anyOf([ebnf]);
      this.#strings.set(ebnf, rule);
      return rule;
    }
    if (pattern === undefined) return FORMATS.test(String(format)) ? { type: "string", format } : { type: "string" };
    if (typeof pattern !== "string") throw unexpected(`${path}.pattern`, "a string", pattern);
    try {
      return this.rules.anyOf([`${QUOTE} ${textMatching(pattern, this.rules)} ${QUOTE}`]);
    } catch (error) {
      throw about(`${path}.pattern`, error);
    }
  }
}

/** On one line, with one space after each comma and colon, so that a weak model cannot get lost in white space. */
export async function grammarOf(schema: unknown): Promise<string> {
  const rewriter = new Rewriter(schema);
  const rewritten = JSON.stringify({ ...rewriter.rewrite(schema, ROOT), $defs: rewriter.definitions });
  const ebnf = await Testings._jsonSchemaToEBNF(rewritten, false, -1, [", ", ": "], true);
  const number = (_: string, name: keyof typeof NUMBERS) => `${name} ::= ${NUMBERS[name]}`;
  return rewriter.rules.fill(ebnf.replace(/^(basic_integer|basic_number) ::= .*/gm, number));
}
