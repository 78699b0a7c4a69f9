import type { Core, Imports } from "../bridge/core.js";
import type { ModelFile } from "../files/file.js";
import { PieceCopier } from "../files/pieces.js";
import type { Sources } from "../files/sources.js";
import type { Tickets } from "../bridge/tickets.js";
import { pause } from "../base/scheduling.js";
import { Executor } from "./executor.js";

/** Below this, a weight that is in memory is copied without asking for a turn. */
const SMALL_BYTES = 64 << 10;
const MOST_THREADS = 256;
const [RANGE_BYTES, DISPATCH_BYTES] = [12, 16];

export function checkThreads(threads: number): void {
  if (!Number.isInteger(threads) || threads < 0 || threads > MOST_THREADS) {
    throw new RangeError(`threads: expected 1 to ${MOST_THREADS}, or 0 for the default, got ${threads}`);
  }
}

/** kiln::host::Device on the CPU; include/kiln/device.h has the contract. It fetches nothing until it is opened. */
export class CpuDevice {
  #opened: Executor | undefined;
  readonly #copier = new PieceCopier();
  /** Buffers that are being filled from a file. One that has failed stays, for every plan that shares it. */
  readonly #filling = new Map<number, { done?: Promise<void> }>();

  constructor(
    private readonly core: Core,
    private readonly tickets: Tickets,
  ) {}

  get hasCrashed(): boolean {
    return this.#opened?.crash !== undefined;
  }

  /** Gets ready for a session with this many threads, or with 0 the default. Says why it will have fewer, if so. */
  async open(threads = 0): Promise<string> {
    checkThreads(threads);
    const executor = await Executor.open();
    const { workers } = (this.#opened ??= executor);
    const wanted = Executor.wanted(threads);
    await workers.reserve(wanted);
    return wanted > Math.max(workers.count, 1) ? workers.obstacle : "";
  }

  /** Resolves when the work so far is done. */
  finished(): Promise<void> {
    return this.#executor.inOrder(() => undefined);
  }

  /** Takes the bytes as they are now. */
  write(buffer: number, bytes: Uint8Array): void {
    const executor = this.#executor;
    const held = executor.isIdle ? bytes : bytes.slice();
    void executor.inOrder(() => executor.bytesOf(buffer, held.length).set(held));
  }

  read(buffer: number, size: number): Promise<Uint8Array<ArrayBuffer>> {
    return this.#executor.inOrder(() => this.#executor.bytesOf(buffer, size).slice());
  }

  /** The functions of web/wasm/cpu_device.cpp. */
  imports(sources: Sources): Imports {
    const { core, tickets } = this;
    const later = (task: (executor: Executor) => unknown) => void this.#executor.inOrder(() => task(this.#executor));
    return {
      threads: (threads) => Math.min(Executor.wanted(threads), Math.max(this.#executor.workers.count, 1)),
      createBuffer: (size) => {
        const buffer = size < 2 ** 31 && this.#executor.interpreter.createBuffer(size);
        if (!buffer) throw new Error("out of WebAssembly memory");
        return buffer;
      },
      destroyBuffer: (buffer) => {
        this.#filling.delete(buffer);
        later(({ interpreter }) => interpreter.destroyBuffer(buffer));
      },
      write: (buffer, data, size) => this.write(buffer, core.bytes(data, size)),
      writeSource: (buffer, source, offset, size) => this.#writeFrom(buffer, sources.file(source), offset, size),
      copy: (from, to, size) => later((executor) => executor.bytesOf(to, size).set(executor.bytesOf(from, size))),
      createProgram: (bytes, size) => this.#executor.pass(core.bytes(bytes, size)).createProgram(size),
      destroyProgram: (program) => later(({ interpreter }) => interpreter.destroyProgram(program)),
      createGroup: (ranges, count) => this.#executor.pass(core.bytes(ranges, count * RANGE_BYTES)).createGroup(count),
      destroyGroup: (group) => later(({ interpreter }) => interpreter.destroyGroup(group)),
      submit: (dispatches, count, into) => {
        const list = core.bytes(dispatches, count * DISPATCH_BYTES).slice();
        const running = this.#executor.inOrder(() => this.#executor.run(list, count));
        return into && tickets.issue(running, (times) => new Float64Array(core.memory, into, count).set(times), false);
      },
      awaitWrite: (buffer) => tickets.issueIf(this.#filling.get(buffer)?.done),
      awaitTurn: () => tickets.issueIf(pause()),
      awaitWork: () => tickets.issueIf(this.finished()),
      read: (buffer, into, size) =>
        tickets.issue(this.read(buffer, size), (bytes) => core.bytes(into, size).set(bytes), false),
      poll: (ticket) => tickets.poll(ticket),
      abandon: (ticket) => tickets.abandon(ticket),
    };
  }

  get #executor(): Executor {
    if (!this.#opened) throw new Error("internal error in Kiln: the CPU back end is used before it is opened");
    return this.#opened;
  }

  /** No work can be using the buffer, which is new. */
  #writeFrom(buffer: number, file: ModelFile, offset: number, size: number): void {
    const bytes = size <= SMALL_BYTES && file.view(offset, size);
    if (bytes) {
      this.#executor.bytesOf(buffer, size).set(bytes);
      return;
    }
    const entry: { done?: Promise<void> } = {};
    this.#filling.set(buffer, entry);
    // A number may come to stand for another buffer.
    const isWanted = () => this.#filling.get(buffer) === entry;
    const fill = async () => {
      const take = (piece: Uint8Array, at: number) => this.#executor.bytesOf(buffer, piece.length, at).set(piece);
      await this.#copier.copy(file, offset, size, { isWanted, take });
      if (isWanted()) this.#filling.delete(buffer);
    };
    (entry.done = fill()).catch(() => undefined);
  }
}
