// Finds a model's ONNX files, in the layouts that exporters leave.
import type { Backend } from "../index.js";
import type { ModelConfig } from "./config.js";
import type { Folder } from "./folder.js";
import { quoted, unexpected } from "./json.js";

/** As transformers.js names them, with the endings of their files. */
const SUFFIXES = {
  q4f16: "_q4f16",
  q4: "_q4",
  fp16: "_fp16",
  q8: "_quantized",
  fp32: "",
  int8: "_int8",
  uint8: "_uint8",
  bnb4: "_bnb4",
};

/** The precision of a model's weights, as transformers.js names it, such as "q4f16", "q8" or "fp32". */
export type ChatDType = keyof typeof SUFFIXES;

export interface LayoutOptions {
  /** The precision of the weights. By default the first there is of "q4f16", "q4", "fp16", "q8" and "fp32". */
  readonly dtype?: ChatDType;
  /** The decoder's ONNX file within the folder, where it has a name of its own. */
  readonly file?: string;
}

const ON_GPU: readonly ChatDType[] = ["q4f16", "q4", "fp16", "q8", "fp32"];
/** The CPU has no float16 arithmetic. */
const ON_CPU: readonly ChatDType[] = ["q4", "q4f16", "q8", "fp32", "fp16"];
/** The Hub's repositories have the folder, and Optimum's own output has none. */
const STEMS = ["onnx/model", "onnx/decoder_model_merged", "model", "decoder_model_merged"];
const MERGED_FILE = /^(.*\/)?decoder_model_merged(\w*)\.onnx$/;

export function checkLayout({ dtype, file }: LayoutOptions): void {
  if (dtype !== undefined && !Object.hasOwn(SUFFIXES, dtype)) {
    throw unexpected("dtype", quoted(Object.keys(SUFFIXES)), dtype);
  }
  if (file !== undefined && typeof file !== "string") throw unexpected("file", "a path within the folder", file);
  if (dtype && file) throw new TypeError("dtype and file both choose the ONNX file; give one of them");
}

const pathsOf = (stems: readonly string[], dtypes: readonly ChatDType[]) =>
  dtypes.flatMap((dtype) => stems.map((stem) => `${stem}${SUFFIXES[dtype]}.onnx`));

/** Paths within the folder. */
export async function findLayout(
  folder: Folder,
  { files: named, takesEmbeddings }: ModelConfig,
  { dtype, file, backend }: LayoutOptions & { readonly backend: Backend },
): Promise<{ decoder: string; embeddings: string | undefined }> {
  const preferred = backend === "gpu" ? ON_GPU : ON_CPU;
  const candidates = pathsOf(STEMS, dtype ? [dtype] : preferred);
  const decoder = file ?? (dtype ? undefined : named.decoder) ?? (await folder.firstOf(candidates));
  if (decoder === undefined) {
    const looked = dtype ? quoted(candidates) : `${quoted(pathsOf(STEMS, ["fp32"]))}, in any precision`;
    throw new Error(`${folder.url.href} has none of ${looked}; the option "file" names another ONNX file`);
  }
  const [, place = "", suffix] = MERGED_FILE.exec(decoder) ?? /^(.*\/)?/.exec(decoder) ?? [];
  if (named.embeddings || (suffix === undefined && !takesEmbeddings)) return { decoder, embeddings: named.embeddings };
  // A model of text and images keeps its table of tokens apart, and not always in each of its decoder's precisions.
  const stem = `${place}embed_tokens`;
  const tables = new Set([`${stem}${suffix ?? ""}.onnx`, ...pathsOf([stem], preferred)]);
  return { decoder, embeddings: await folder.firstOf([...tables]) };
}
