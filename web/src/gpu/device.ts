import type { Core, Imports, Pointer } from "../bridge/core.js";
import { type Check, passed } from "../base/errors.js";
import type { ModelFile } from "../files/file.js";
import type { Sources } from "../files/sources.js";
import { HandleTable } from "../base/handle_table.js";
import type { Tickets } from "../bridge/tickets.js";
import { Commands } from "./commands.js";
import { Downloads } from "./downloads.js";
import { WaitHistory } from "../base/wait_history.js";
import { compiledOf, hurry, type Pipeline, Pipelines } from "./pipelines.js";
import { FileUploads } from "./file_uploads.js";
import { timePasses } from "./timestamps.js";
import { Uploads } from "./uploads.js";

/** A browser takes about as long over a dispatch as a GPU over a small kernel, so an idle GPU gets some early. */
const LEAST_IN_TWO = 24;
const LEAST_IN_THREE = 72;

interface Group {
  readonly group: GPUBindGroup;
  readonly buffers: readonly GPUBuffer[];
}

/** kiln::host::Device on WebGPU; include/kiln/device.h has the contract. */
export class Device {
  readonly commands: Commands;
  readonly uploads: Uploads;
  readonly downloads: Downloads;
  readonly compiler: Pipelines;
  readonly buffers = new HandleTable<GPUBuffer>();
  readonly #core: Core;
  readonly #fileUploads: FileUploads;
  readonly #pipelines = new HandleTable<Pipeline>();
  readonly #groups = new HandleTable<Group>();
  readonly #tickets: Tickets;
  readonly #readWaits = new WaitHistory();
  readonly #workWaits = new WaitHistory();
  readonly #timedWaits = new WaitHistory();
  readonly #checkWaits = new WaitHistory();

  constructor(gpu: GPUDevice, core: Core, tickets: Tickets) {
    this.#core = core;
    this.#tickets = tickets;
    this.compiler = new Pipelines(gpu);
    this.commands = new Commands(gpu);
    this.uploads = new Uploads(this.commands);
    this.#fileUploads = new FileUploads(this.commands, this.uploads);
    this.downloads = new Downloads(this.commands);
  }

  /** The size of the buffers that are kept for uploads and read-backs. */
  get stagingBytes(): number {
    return this.uploads.bytes + this.downloads.pool.bytes;
  }

  imports(sources: Sources): Imports {
    const core = this.#core;
    return {
      createBuffer: (size, uniform) => this.#createBuffer(size, uniform !== 0),
      destroyBuffer: (buffer) => this.#destroyBuffer(buffer),
      write: (buffer, data, size) => this.uploads.write(this.buffers.get(buffer), core.bytes(data, size)),
      writeSource: (buffer, source, offset, size) => this.#writeFrom(buffer, sources.file(source), offset, size),
      copy: (from, to, size) => this.commands.copy(this.filled(from), this.filled(to), 0, size),
      createPipeline: (wgsl, size, bindings, count) =>
        this.#pipelines.add(this.compiler.create(core.text(wgsl, size), core.text(bindings, count))),
      destroyPipeline: (pipeline) => void this.#pipelines.remove(pipeline),
      createGroup: (pipeline, ranges, count) => this.#createGroup(pipeline, ranges, count),
      destroyGroup: (group) => void this.#groups.remove(group),
      submit: (dispatches, count) => this.#submit(dispatches, count),
      submitTimed: (dispatches, count, into, passes) => this.#submitTimed(dispatches, count, into, passes),
      compileMs: (pipeline) => this.#pipelines.get(pipeline).ms,
      now: () => performance.now(),
      awaitWrite: (buffer) => this.#tickets.issueIf(this.#writing(this.buffers.get(buffer))),
      awaitBuffers: (buffers, count) => this.#awaitBuffers(buffers, count),
      awaitPipelines: (pipelines, count) => this.#awaitPipelines(pipelines, count),
      awaitWork: () => this.#awaitWork(),
      read: (buffer, into, size) => this.#read(buffer, into, size),
      poll: (ticket) => this.#tickets.poll(ticket),
      abandon: (ticket) => this.#tickets.abandon(ticket),
    };
  }

  /** Resolves once the work that `check` covers is done, and rejects if it failed. */
  finished(check: Check): Promise<void> {
    return this.commands.poller.wait(passed(check), this.#checkWaits);
  }

  /** The buffer, with any upload to it issued. */
  filled(id: number): GPUBuffer {
    const buffer = this.buffers.get(id);
    this.uploads.complete(buffer);
    return buffer;
  }

  #createBuffer(size: number, uniform: boolean): number {
    const { UNIFORM, STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    const usage = COPY_DST | (uniform ? UNIFORM : STORAGE | COPY_SRC);
    this.commands.coreBytes += size;
    return this.buffers.add(this.commands.createBuffer({ size, usage }));
  }

  #destroyBuffer(id: number): void {
    const buffer = this.buffers.remove(id);
    if (!buffer) return;
    this.commands.coreBytes -= buffer.size;
    this.uploads.cancel(buffer);
    this.#fileUploads.cancel(buffer);
    this.commands.afterSubmit(() => buffer.destroy());
  }

  #writeFrom(id: number, file: ModelFile, offset: number, size: number): void {
    const [buffer, bytes] = [this.buffers.get(id), file.view(offset, size)];
    if (bytes) this.uploads.writeSoon(buffer, bytes);
    else this.#fileUploads.write(buffer, file, offset, size);
  }

  #writing(buffer: GPUBuffer): Promise<unknown> | undefined {
    return this.#fileUploads.filling(buffer) ?? this.uploads.hasten(buffer);
  }

  #awaitBuffers(buffers: Pointer, count: number): number {
    const ids = new Uint32Array(this.#core.memory, buffers, count);
    return this.#tickets.issueIf(passed(this.commands.claim(Array.from(ids, (id) => this.buffers.get(id)))));
  }

  #awaitPipelines(pipelines: Pointer, count: number): number {
    const ids = new Uint32Array(this.#core.memory, pipelines, count);
    return this.#tickets.issue(passed(hurry(new Set(Array.from(ids, (id) => this.#pipelines.get(id))))));
  }

  #createGroup(pipeline: number, ranges: Pointer, count: number): number {
    const words = new DataView(this.#core.memory, ranges);
    const entries = Array.from({ length: count }, (_, binding) => {
      const word = (index: number) => words.getUint32(12 * binding + 4 * index, true);
      return { binding, resource: { buffer: this.buffers.get(word(0)), offset: word(1), size: word(2) } };
    });
    const group = this.commands.device.createBindGroup({ layout: this.#pipelines.get(pipeline).layout, entries });
    return this.#groups.add({ group, buffers: entries.map(({ resource }) => resource.buffer) });
  }

  /** Issues the uploads that the dispatches need, and returns what encodes each. */
  #prepare(dispatches: Pointer, count: number): (pass: GPUComputePassEncoder, i: number, isFirst?: boolean) => void {
    const words = new DataView(this.#core.memory, dispatches);
    const word = (dispatch: number, index: number) => words.getUint32(16 * dispatch + 4 * index, true);
    for (let i = 0; i < count && !this.uploads.idle; i++) {
      for (const buffer of this.#groups.get(word(i, 1)).buffers) this.uploads.complete(buffer);
    }
    return (pass, i, isFirst = true) => {
      if (isFirst || word(i, 0) !== word(i - 1, 0)) pass.setPipeline(compiledOf(this.#pipelines.get(word(i, 0))));
      pass.setBindGroup(0, this.#groups.get(word(i, 1)).group);
      pass.dispatchWorkgroups(word(i, 2), word(i, 3));
    };
  }

  #submit(dispatches: Pointer, count: number): void {
    const encode = this.#prepare(dispatches, count);
    const range = (from: number, to: number) => (pass: GPUComputePassEncoder) => {
      for (let i = from; i < to; i++) encode(pass, i, i === from);
    };
    const cuts = count < LEAST_IN_TWO || this.commands.receipts.areAwaited ? [] : count < LEAST_IN_THREE ? [2] : [6, 2];
    const ends = [...cuts.map((divisor) => Math.floor(count / divisor)), count];
    this.commands.passInParts(ends.map((end, i) => range(ends[i - 1] ?? 0, end)));
  }

  #submitTimed(dispatches: Pointer, count: number, into: Pointer, passes: number): number {
    const encode = this.#prepare(dispatches, count);
    const each = count / passes;
    const timing = timePasses(this.commands, this.downloads, this.#timedWaits, passes, (pass, index) => {
      for (let i = 0; i < each; i++) encode(pass, index * each + i, i === 0);
    });
    return this.#tickets.issue(timing, (times) => new Float64Array(this.#core.memory, into, passes).set(times));
  }

  #awaitWork(): number {
    this.commands.submit();
    return this.#tickets.issue(this.commands.workDone(), undefined, false, this.#workWaits);
  }

  #read(buffer: number, into: Pointer, size: number): number {
    if (size === 0) return this.#awaitWork();
    // The engine waits for the batch's own check before it lets the core see these bytes.
    const deliver = (bytes: ArrayLike<number>) => this.#core.bytes(into, size).set(bytes);
    const small = this.commands.readSmall(this.filled(buffer), size);
    if (small) return this.#tickets.issue(small, deliver, true, this.#readWaits);
    const staged = this.downloads.stage([{ buffer: this.filled(buffer), offset: 0, size }]);
    this.commands.submit();
    const reading = this.downloads.read(staged, Promise.resolve(undefined), this.#readWaits);
    return this.#tickets.issue(reading, (data) => deliver(new Uint8Array(data)));
  }
}
