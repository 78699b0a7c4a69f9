// Checks a request, which may have come as JSON from anywhere.
import { type Fields, isList, isObject, quoted, unexpected } from "./json.js";
import type { ChatRequest } from "./openai.js";

/** Throws unless the value is sound. */
type Rule = (value: unknown, path: string) => void;

const MOST_TOP_LOGPROBS = 20;

const rule =
  (expected: string, holds: (value: unknown) => boolean): Rule =>
  (value, path) => {
    if (!holds(value)) throw unexpected(path, expected, value);
  };

const flag = rule("true or false", (value) => typeof value === "boolean");
const text = rule("a string", (value) => typeof value === "string");
const object = rule("an object", isObject);
const oneOf = (...names: string[]) => rule(quoted(names), (value) => names.includes(value as string));
const number = (expected: string, holds: (value: number) => boolean) =>
  rule(expected, (value) => Number.isFinite(value) && holds(value as number));
const between = (least: number, most: number) =>
  number(`a number from ${least} to ${most}`, (value) => value >= least && value <= most);
const count = (least: number) =>
  number(`a whole number from ${least} up`, (value) => Number.isSafeInteger(value) && value >= least);

const listOf =
  (expected: string, item: Rule, least = 0): Rule =>
  (value, path) => {
    if (!isList(value) || value.length < least) throw unexpected(path, expected, value);
    for (const [i, each] of value.entries()) item(each, `${path}[${i}]`);
  };

const fields =
  (required: Record<string, Rule>, optional: Record<string, Rule> = {}): Rule =>
  (value, path) => {
    object(value, path || "the request");
    const pathOf = (name: string) => (path ? `${path}.${name}` : name);
    for (const [name, check] of Object.entries(required)) check((value as Fields)[name], pathOf(name));
    for (const [name, field] of Object.entries(value as Fields)) {
      if (Object.hasOwn(required, name) || field === null || field === undefined) continue;
      if (!Object.hasOwn(optional, name)) {
        const known = Object.keys({ ...required, ...optional });
        throw new TypeError(`the field "${pathOf(name)}" is not supported; Kiln takes ${known.join(", ")}`);
      }
      optional[name]?.(field, pathOf(name));
    }
  };

const parts = listOf("a string or a list of parts", fields({ type: oneOf("text"), text }));
const message = fields(
  {
    role: oneOf("system", "developer", "user", "assistant"),
    content: (value, path) => typeof value === "string" || parts(value, path),
  },
  { name: text },
);

const stopString = rule("a string that is not empty", (value) => typeof value === "string" && value !== "");
const stopStrings = listOf("a string or a list of strings", stopString);

const plainFormat = fields({ type: oneOf("text", "json_object", "json_schema") });
const schemaFormat = fields({
  type: text,
  json_schema: fields({ schema: object }, { name: text, description: text, strict: flag }),
});

const biases =
  (vocabularySize: number): Rule =>
  (value, path) => {
    object(value, path);
    for (const [id, bias] of Object.entries(value as Fields)) {
      const isToken = /^(0|[1-9]\d*)$/.test(id) && Number(id) < vocabularySize;
      if (!isToken) throw unexpected(path, `the ids of tokens, from 0 to ${vocabularySize - 1}`, id);
      between(-100, 100)(bias, `${path}[${id}]`);
    }
  };

const OPTIONAL: Record<Exclude<keyof ChatRequest, "messages" | "logit_bias">, Rule> = {
  stream: flag,
  stream_options: fields({}, { include_usage: flag }),
  max_completion_tokens: count(1),
  max_tokens: count(1),
  temperature: number("a number from 0 up", (value) => value >= 0),
  top_p: between(0, 1),
  top_k: count(0),
  min_p: between(0, 1),
  repetition_penalty: number("a number above 0", (value) => value > 0),
  presence_penalty: between(-2, 2),
  frequency_penalty: between(-2, 2),
  seed: number("a whole number", Number.isInteger),
  logprobs: flag,
  top_logprobs: number(
    `a whole number from 0 to ${MOST_TOP_LOGPROBS}`,
    (value) => Number.isInteger(value) && value >= 0 && value <= MOST_TOP_LOGPROBS,
  ),
  stop: (value, path) => (typeof value === "string" ? stopString : stopStrings)(value, path),
  response_format: (value, path) =>
    ((value as Fields).type === "json_schema" ? schemaFormat : plainFormat)(value, path),
  chat_template_kwargs: object,
  skip_special_tokens: flag,
  n: number("1, as a request has one answer", (value) => value === 1),
  model: text,
  user: text,
};

export const stopsOf = ({ stop }: ChatRequest): string[] => [stop ?? []].flat();

/** The schema that the answer must fit, if there is one. */
export function schemaOf({ response_format: format }: ChatRequest): object | undefined {
  if (format?.type === "json_schema") return format.json_schema.schema;
  return format?.type === "json_object" ? { type: "object" } : undefined;
}

export function checkRequest(request: ChatRequest, vocabularySize: number): void {
  const messages = listOf("a list of one message or more", message, 1);
  fields({ messages }, { ...OPTIONAL, logit_bias: biases(vocabularySize) })(request, "");
  const { max_tokens: older, max_completion_tokens: newer } = request;
  if (older && newer && older !== newer) {
    throw new TypeError(`max_tokens is ${older} but max_completion_tokens is ${newer}; give one of them`);
  }
  if (request.top_logprobs && !request.logprobs) throw new TypeError("top_logprobs needs logprobs: true");
  if (schemaOf(request) && stopsOf(request).length > 0) {
    throw new TypeError("stop cannot go with a response_format of JSON, as it could end the answer within a value");
  }
}
