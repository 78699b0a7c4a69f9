import { about, type Check, ErrorSet } from "../base/errors.js";
import { CompletionPoller } from "./completion_poller.js";
import { DroppedWork, Receipts } from "./receipts.js";
import { copyByShader } from "./shader_copy.js";

/** How long a failed mapping waits to hear that the device is lost. */
const LOSS_NOTICE_MS = 200;

/** What became of the work in one or more calls of Commands.batch. */
export class Batch extends ErrorSet {
  passes = 0;
  outOfMemory = false;

  /** A load does not wait for the GPU: its batches cover WebGPU's errors, and `Commands.loading` the rest. */
  constructor(readonly isLoading = false) {
    super();
  }
}

/** The first `size` bytes of a buffer, which are those of a tensor from `offset` on. */
export interface Piece {
  readonly buffer: GPUBuffer;
  readonly offset: number;
  readonly size: number;
}

/** Gathers GPU commands into as few submits as their order allows, and watches for their errors without waiting. */
export class Commands {
  /** Why the device is gone, once it is. */
  loss: Error | undefined;
  /** The size of the buffers that the core has asked for and not yet destroyed. */
  coreBytes = 0;
  readonly poller: CompletionPoller;
  readonly receipts: Receipts;
  /** Whether the GPU has run the submits of all loads so far. */
  readonly loading = new ErrorSet();
  #batch = new Batch();
  /** Whether the submits of the current batch have run. */
  readonly #submits: Check[] = [];
  /** Whether there was memory for each buffer, unless that has been claimed. */
  readonly #allocations = new WeakMap<GPUBuffer, Check>();
  #encoder: GPUCommandEncoder | undefined;
  #holdsPass = false;
  readonly #copied = new Set<GPUBuffer>();
  readonly #afterSubmit: (() => void)[] = [];

  constructor(readonly device: GPUDevice) {
    this.poller = new CompletionPoller(device);
    this.receipts = new Receipts(device, this.poller);
    void device.lost.then(({ reason, message }) => {
      this.loss = new Error(`the GPU device was lost (${reason}), and its sessions must be created again: ${message}`);
    });
  }

  /** Runs `work`, submits the commands that it has issued, and has `batch` cover them until they are done. */
  batch<T>(batch: Batch, work: () => T): T {
    if (this.loss) throw this.loss;
    this.#batch = batch;
    this.device.pushErrorScope("validation");
    try {
      return work();
    } finally {
      this.submit();
      batch.add(this.#popScope((error) => new Error(`WebGPU refused the work: ${error.message}`)));
      // Last, since work that WebGPU has refused does not run either.
      for (const submit of this.#submits.splice(0)) (batch.isLoading ? this.loading : batch).add(submit);
    }
  }

  /** Makes the current batch depend on work that goes on after it. */
  include(check: Check): void {
    this.#batch.add(check);
  }

  createBuffer(descriptor: GPUBufferDescriptor): GPUBuffer {
    const batch = this.#batch;
    const needed = this.coreBytes;
    const explain = (error: GPUError) => {
      const total = `${Math.max(needed, this.coreBytes)} bytes were needed in all`;
      return new Error(`out of GPU memory for a buffer of ${descriptor.size} bytes: ${error.message}; ${total}`);
    };
    let buffer: GPUBuffer, allocation: Check;
    this.device.pushErrorScope("out-of-memory");
    try {
      buffer = this.device.createBuffer(descriptor);
    } finally {
      allocation = this.#popScope(explain);
    }
    this.#allocations.set(buffer, allocation);
    const blame = (failure: Error | undefined) => {
      if (!failure || !this.#allocations.has(buffer)) return undefined;
      batch.outOfMemory = true;
      return failure;
    };
    batch.add(allocation.then(blame));
    return buffer;
  }

  /** Whether there was memory for these buffers. The batch that made them no longer fails for want of it. */
  claim(buffers: readonly GPUBuffer[]): Check {
    const errors = new ErrorSet();
    for (const buffer of buffers) {
      const allocation = this.#allocations.get(buffer);
      if (allocation) errors.add(allocation);
      this.#allocations.delete(buffer);
    }
    return errors.check;
  }

  /** `data` has a multiple of 4 bytes. */
  write(buffer: GPUBuffer, offset: number, data: Uint8Array): void {
    // A write goes straight to the queue, where it would overtake commands that are not yet submitted.
    if (this.#holdsPass || this.#copied.has(buffer)) this.submit();
    this.device.queue.writeBuffer(buffer, offset, data as Uint8Array<ArrayBuffer>);
    // It travels with the next submit, which this batch must therefore answer for.
    this.#open();
  }

  /** The first bytes of a buffer, if they are few enough to come back with the receipt of this submit. */
  readSmall(buffer: GPUBuffer, size: number): Promise<number[]> | undefined {
    if (!(buffer.usage & GPUBufferUsage.COPY_SRC)) return undefined;
    this.#copied.add(buffer);
    const reading = this.receipts.carry(this.#open(), buffer, size);
    return reading?.catch(async (error: unknown) => {
      throw await this.causeOf(error);
    });
  }

  /** Resolves when the GPU has finished all that is submitted. */
  workDone(): Promise<unknown> {
    const done = this.device.queue.onSubmittedWorkDone();
    this.poller.watch(done);
    return done;
  }

  /** Why a buffer could not be read. */
  async causeOf(error: unknown): Promise<Error> {
    if (error instanceof DroppedWork) return error;
    await Promise.race([this.device.lost, new Promise((resolve) => setTimeout(resolve, LOSS_NOTICE_MS))]);
    return this.loss ?? about("cannot read from the GPU", error);
  }

  copy(from: GPUBuffer, to: GPUBuffer, toOffset: number, size: number, fromOffset = 0): void {
    const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    if (from.usage & COPY_SRC && to.usage & COPY_DST) {
      this.#open().copyBufferToBuffer(from, fromOffset, to, toOffset, size);
    } else if (to.usage & STORAGE) {
      const [source, target] = [
        { buffer: from, offset: fromOffset },
        { buffer: to, offset: toOffset },
      ];
      copyByShader(this.device, this.#open(), source, target, size);
    } else {
      const between = this.createBuffer({ size, usage: STORAGE | COPY_SRC });
      this.copy(from, between, 0, size, fromOffset);
      this.#open().copyBufferToBuffer(between, 0, to, toOffset, size);
      this.afterSubmit(() => between.destroy());
    }
    this.#copied.add(from).add(to);
  }

  pass(encode: (pass: GPUComputePassEncoder) => void): void {
    if (this.#holdsPass) this.submit();
    this.#batch.passes++;
    this.#encodePass(encode);
  }

  /** As `pass`, but the GPU gets each part while the next is still being encoded and validated. */
  passInParts([first, ...rest]: readonly ((pass: GPUComputePassEncoder) => void)[]): void {
    if (first) this.pass(first);
    for (const part of rest) {
      this.receipts.submitUnconfirmed(this.#open());
      this.#encoder = undefined;
      this.#encodePass(part);
    }
  }

  #encodePass(encode: (pass: GPUComputePassEncoder) => void): void {
    this.#holdsPass = true;
    const pass = this.#open().beginComputePass();
    try {
      encode(pass);
      this.receipts.count(pass);
    } finally {
      pass.end();
    }
  }

  /** Runs `action` once the commands issued so far are submitted. */
  afterSubmit(action: () => void): void {
    if (this.#encoder) this.#afterSubmit.push(action);
    else action();
  }

  submit(): void {
    if (!this.#encoder) return;
    this.#submits.push(
      this.receipts.submit(this.#encoder, this.#afterSubmit.splice(0)).then(
        () => undefined,
        (error: unknown) => this.causeOf(error),
      ),
    );
    this.#encoder = undefined;
    this.#holdsPass = false;
    this.#copied.clear();
  }

  #open(): GPUCommandEncoder {
    return (this.#encoder ??= this.device.createCommandEncoder());
  }

  #popScope(explain: (error: GPUError) => Error): Check {
    return this.device.popErrorScope().then(
      (error) => (error ? explain(error) : this.loss),
      (error: unknown) => this.loss ?? new Error("the GPU device was lost", { cause: error }),
    );
  }
}
