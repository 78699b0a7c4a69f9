// What the files beside a model say of it, as transformers and onnxruntime-genai write them.
import { about } from "../base/errors.js";
import type { GenerateOptions } from "../index.js";
import { type Fields, isList, isObject, unexpected } from "./json.js";

export const TOKENIZER = "tokenizer.json";
/** Only the first must be there. */
export const CONFIG_FILES = [
  TOKENIZER,
  "tokenizer_config.json",
  "config.json",
  "generation_config.json",
  "genai_config.json",
  "chat_template.jinja",
];

export interface ModelConfig {
  readonly tokenizer: Fields;
  readonly tokenizerConfig: Fields;
  readonly chatTemplate: string | undefined;
  /** Such as `bos_token`, for the template. */
  readonly specialTokens: Readonly<Record<string, string>>;
  readonly endTokens: readonly number[];
  readonly contextLength: number | undefined;
  readonly defaults: GenerateOptions;
  /** Whether the decoder is known to take embeddings in place of tokens. */
  readonly takesEmbeddings: boolean;
  readonly files: { readonly decoder: string | undefined; readonly embeddings: string | undefined };
}

const fieldsOf = (value: unknown): Fields => (isObject(value) ? value : {});
const textOf = (value: unknown) => (typeof value === "string" && value ? value : undefined);
const positive = (value: unknown) => (typeof value === "number" && value > 0 ? value : undefined);

function parse(name: string, text = "{}"): Fields {
  try {
    const value: unknown = JSON.parse(text);
    if (isObject(value)) return value;
    throw unexpected("its contents", "an object", value);
  } catch (error) {
    throw about(`cannot read ${name}`, error);
  }
}

/** Some models have several templates, by name. */
function templateOf({ chat_template: given }: Fields): string | undefined {
  return textOf(isList(given) ? given.map(fieldsOf).find(({ name }) => name === "default")?.template : given);
}

function specialTokensOf(tokenizerConfig: Fields): Record<string, string> {
  const tokens = Object.entries(tokenizerConfig).flatMap(([name, token]) => {
    const text = textOf(isObject(token) ? token.content : token);
    return name.endsWith("_token") && text ? [[name, text] as const] : [];
  });
  return Object.fromEntries(tokens);
}

/** Without `do_sample`, the fields for sampling are leftovers. */
function defaultsOf(search: Fields): GenerateOptions {
  const always = { maxTokens: positive(search.max_new_tokens), repetitionPenalty: positive(search.repetition_penalty) };
  if (search.do_sample !== true) return always;
  const [topK, topP, minP] = [search.top_k, search.top_p, search.min_p].map(positive);
  return {
    ...always,
    temperature: search.temperature === 0 ? 0 : (positive(search.temperature) ?? 1),
    topK,
    topP,
    minP,
  };
}

export function readConfig(texts: ReadonlyMap<string, string>): ModelConfig {
  const read = (name: string) => parse(name, texts.get(name));
  const [tokenizerConfig, config] = [read("tokenizer_config.json"), read("config.json")];
  const [generation, genai] = [read("generation_config.json"), read("genai_config.json")];
  const [textConfig, genaiModel] = [{ ...config, ...fieldsOf(config.text_config) }, fieldsOf(genai.model)];
  if (config.is_encoder_decoder) {
    throw new Error("config.json is of an encoder-decoder, which cannot chat; the class Decoder runs those");
  }
  const endTokens = [generation, genaiModel, config, textConfig].flatMap((fields) => fields.eos_token_id);
  return {
    tokenizer: read(TOKENIZER),
    tokenizerConfig,
    chatTemplate: texts.get("chat_template.jinja") ?? templateOf(tokenizerConfig),
    specialTokens: specialTokensOf(tokenizerConfig),
    endTokens: endTokens.filter((id): id is number => Number.isInteger(id) && Number(id) >= 0),
    contextLength: positive(genaiModel.context_length ?? textConfig.max_position_embeddings ?? textConfig.n_positions),
    defaults: defaultsOf(texts.has("generation_config.json") ? generation : fieldsOf(genai.search)),
    takesEmbeddings: "inputs_embeds" in fieldsOf(fieldsOf(genaiModel.decoder).inputs),
    files: {
      decoder: textOf(fieldsOf(genaiModel.decoder).filename),
      embeddings: textOf(fieldsOf(genaiModel.embedding).filename),
    },
  };
}
