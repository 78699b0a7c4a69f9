// Fetches the ranges that the core asks for ahead of a load; include/kiln/outline.h has the contract.
import { pause } from "../base/scheduling.js";
import { Core, type Pointer } from "../bridge/core.js";
import type { ModelFile } from "./file.js";

/** kiln::host::WeightRange. */
export interface Weight {
  readonly location: string;
  readonly offset: number;
  readonly size: number;
}

/** An instance of the core without a device, so that no download waits for an adapter. */
class OutlineReader {
  readonly core = new Core();
  /** During a step. */
  #file: ModelFile | undefined;
  readonly ready = this.core.instantiate(
    {
      sourceSize: () => Number.MAX_SAFE_INTEGER,
      readSource: (_, offset, into, size) => {
        // Past the file's end there are zeros.
        this.#file?.copy(offset, this.core.bytes(into, size).fill(0));
        return true;
      },
      closeSource: () => undefined,
    },
    {},
    { hasNoDevice: true },
  );

  step(outline: Pointer, file: ModelFile): { offset: number; size: number; weights: Weight[] } {
    const { core } = this;
    this.#file = file;
    try {
      const next = core.numbersAt(core.call("stepOutline", outline));
      const weight = () => ({ offset: next(), size: next(), location: core.text(next(), next()) });
      return { offset: next(), size: next(), weights: Array.from({ length: next() }, weight) };
    } finally {
      this.#file = undefined;
    }
  }
}

/** Loads that follow each other closely share one. */
let shared: WeakRef<OutlineReader> | undefined;

async function openReader(): Promise<OutlineReader> {
  let reader = shared?.deref();
  if (!reader || reader.core.crash) shared = new WeakRef((reader = new OutlineReader()));
  try {
    await reader.ready;
  } catch (error) {
    shared = undefined;
    throw error;
  }
  return reader;
}

/** Brings all of the file but its weights into memory, and learns its size. */
export async function holdOutline(file: ModelFile, found: (weight: Weight) => void): Promise<void> {
  const reader = await openReader();
  const outline = reader.core.call("startOutline");
  try {
    for (;;) {
      const { offset, size, weights } = reader.step(outline, file);
      for (const weight of weights) found(weight);
      if (size === 0) break;
      if (size < 0) await file.arrival();
      await file.hold(offset, size < 0 ? (file.size ?? 0) : size);
      await pause();
    }
  } finally {
    if (!reader.core.crash) reader.core.call("dropOutline", outline);
  }
  if (file.size === undefined) await file.arrival();
}
