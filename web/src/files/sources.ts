import type { Core, Imports, Pointer } from "../bridge/core.js";
import type { ModelFile } from "./file.js";
import type { ModelFiles } from "./model_files.js";
import { HandleTable } from "../base/handle_table.js";

/** The files that the core has open. Their bytes stay outside its memory. */
export class Sources {
  readonly #open = new HandleTable<{ file: ModelFile; files: ModelFiles }>();
  #supply: (() => Promise<void>) | undefined;

  /** The core closes it. */
  open(files: ModelFiles, file = files.model): number {
    return this.#open.add({ file, files });
  }

  file(source: number): ModelFile {
    return this.#open.get(source).file;
  }

  /** Whether the core has just failed to read a range that is not in memory. */
  get missed(): boolean {
    return this.#supply !== undefined;
  }

  /** After a miss, resolves once the range is in memory. */
  takeMiss(): Promise<void> | undefined {
    const supply = this.#supply;
    this.#supply = undefined;
    return supply?.();
  }

  /** Has the core copy the weights that it keeps in its own memory, and close the session's files. */
  async close(core: Core, session: Pointer): Promise<void> {
    for (;;) {
      try {
        return core.call("closeFiles", session);
      } catch (error) {
        if (!this.missed) throw error;
        await this.takeMiss();
      }
    }
  }

  imports(core: Core): Imports {
    return {
      openExternal: (model, location, size) => {
        const { files } = this.#open.get(model);
        return this.open(files, files.external(core.text(location, size)));
      },
      // A file that is still arriving is checked at its end.
      sourceSize: (source) => this.file(source).size ?? Number.MAX_SAFE_INTEGER,
      readSource: (source, offset, into, size) => {
        const { file, files } = this.#open.get(source);
        if (file.copy(offset, core.bytes(into, size))) return true;
        this.#supply = () => files.supply(file, offset, size);
        return false;
      },
      closeSource: (source) => void this.#open.remove(source),
    };
  }
}
