// Skims a model's protobuf ahead of the core, which cannot wait for bytes, and leaves all judging of it to the core.
import { pause } from "../base/scheduling.js";
import type { ModelFile } from "./file.js";

/** A tensor's data, in the model's own file unless it has a location. Its size is NaN where that is not given. */
export interface Weight {
  readonly location?: string;
  readonly offset: number;
  readonly size: number;
}

type Kind = "model" | "graph" | "function" | "node" | "attribute" | "sparse" | "tensor" | "entry" | "data";

/** The fields of onnx.proto that lead to tensors. */
const FIELDS: Partial<Record<Kind, Partial<Record<number, Kind>>>> = {
  model: { 7: "graph", 25: "function" },
  graph: { 1: "node", 5: "tensor", 15: "sparse" },
  function: { 7: "node", 11: "attribute" },
  node: { 5: "attribute" },
  attribute: { 5: "tensor", 6: "graph", 22: "sparse" },
  sparse: { 1: "tensor", 2: "tensor" },
  tensor: { 4: "data", 9: "data", 10: "data", 13: "entry" },
};
const DATA_LOCATION = 14;
const [VARINT, FIXED64, DELIMITED, FIXED32] = [0, 1, 2, 5];
/** The core's reader takes 4 KiB at a time, from a field's key or its payload. */
const READ_AHEAD = 4096 + 32;
const WINDOW = 16 << 10;
/** Past what the core accepts. */
const MAX_DEPTH = 512;

const decoder = new TextDecoder();

/** Yields how many bytes it needs in the window, from the position on. */
type Skimming<T = void> = Generator<number, T, void>;

class Malformed extends Error {}

class Skimmer {
  position = 0;
  window = new Uint8Array();
  windowStart = 0;
  windowEnd = 0;

  constructor(readonly found: (weight: Weight) => void) {}

  /** Returns the keys and values of an entry, or of a tensor's entries. */
  *message(kind: Kind, end: number, depth: number): Skimming<string[]> {
    if (depth > MAX_DEPTH) throw new Malformed();
    const texts: string[] = [];
    let isExternal = false;
    while (this.position < end) {
      if (this.position + READ_AHEAD > this.windowEnd) yield READ_AHEAD;
      if (depth === 0 && this.position === this.windowStart + this.window.length) break;
      const key = this.#varint();
      const [field, wire] = [Math.floor(key / 8), key % 8];
      if (field === 0) throw new Malformed();
      if (wire === VARINT) {
        const value = this.#varint();
        if (kind === "tensor" && field === DATA_LOCATION) isExternal = value === 1;
      } else if (wire === DELIMITED) {
        const size = this.#varint();
        const [offset, inner] = [this.position, FIELDS[kind]?.[field]];
        if (offset + size > end) throw new Malformed();
        if (inner === "data") this.found({ offset, size });
        else if (inner) texts.push(...(yield* this.message(inner, offset + size, depth + 1)));
        else if (offset + size + READ_AHEAD > this.windowEnd) yield size + READ_AHEAD;
        if (kind === "entry") texts[field - 1] = this.#text(size);
        this.position = offset + size;
      } else if (wire === FIXED32 || wire === FIXED64) {
        this.position += wire === FIXED32 ? 4 : 8;
      } else {
        throw new Malformed();
      }
    }
    if (isExternal) this.#external(texts);
    return kind === "entry" ? [texts[0] ?? "", texts[1] ?? ""] : [];
  }

  #external(texts: readonly string[]): void {
    const value = (key: string) => texts.find((_, i) => i % 2 === 1 && texts[i - 1] === key);
    const location = value("location");
    if (location) this.found({ location, offset: Number(value("offset") ?? 0), size: Number(value("length")) });
  }

  #text(size: number): string {
    const start = this.position - this.windowStart;
    return decoder.decode(this.window.subarray(start, start + size));
  }

  #varint(): number {
    for (let value = 0, scale = 1; scale < 2 ** 70; scale *= 128) {
      const byte = this.window[this.position++ - this.windowStart];
      if (byte === undefined) break;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Malformed();
  }
}

/** Brings all of the file but its weights into memory, and learns its size. */
export async function holdOutline(file: ModelFile, found: (weight: Weight) => void): Promise<void> {
  const skimmer = new Skimmer(found);
  try {
    for (const needed of skimmer.message("model", Number.MAX_SAFE_INTEGER, 0)) {
      const [start, size] = [skimmer.position, Math.max(needed, WINDOW)];
      const window = new Uint8Array(await file.hold(start, size));
      file.copy(start, window);
      Object.assign(skimmer, { window, windowStart: start, windowEnd: start + size });
      await pause();
    }
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
  }
  if (file.size === undefined) await file.arrival();
}
