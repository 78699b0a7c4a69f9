import { type Check, Verdict } from "../errors.js";

/** What became of the work in one or more calls of Commands.batch. */
export class Batch extends Verdict {
  passes = 0;
  outOfMemory = false;
}

/** The first `size` bytes of a buffer, which are those of a tensor from `offset` on. */
export interface Piece {
  readonly buffer: GPUBuffer;
  readonly offset: number;
  readonly size: number;
}

export const roundUp = (size: number, step: number) => Math.ceil(size / step) * step;

/** Gathers GPU commands into as few submits as their order allows, and watches for their errors without waiting. */
export class Commands {
  /** Why the device is gone, once it is. */
  loss: Error | undefined;
  /** The size of the buffers that the core has asked for and not yet destroyed. */
  coreBytes = 0;
  #batch = new Batch();
  #encoder: GPUCommandEncoder | undefined;
  #holdsPass = false;
  readonly #copied = new Set<GPUBuffer>();
  readonly #afterSubmit: (() => void)[] = [];

  constructor(readonly device: GPUDevice) {
    void device.lost.then(({ reason, message }) => {
      this.loss = new Error(`the GPU device was lost (${reason}), and its sessions must be created again: ${message}`);
    });
  }

  /** Runs `work`, submits the commands that it has issued, and records their errors in `batch`. */
  batch<T>(batch: Batch, work: () => T): T {
    if (this.loss) throw this.loss;
    this.#batch = batch;
    this.device.pushErrorScope("validation");
    try {
      return work();
    } finally {
      this.submit();
      batch.add(this.#popScope((error) => new Error(`WebGPU refused the work: ${error.message}`)));
    }
  }

  /** Makes the current batch depend on work that goes on after it. */
  include(check: Check): void {
    this.#batch.add(check);
  }

  createBuffer(descriptor: GPUBufferDescriptor): GPUBuffer {
    const batch = this.#batch;
    const needed = this.coreBytes;
    this.device.pushErrorScope("out-of-memory");
    try {
      return this.device.createBuffer(descriptor);
    } finally {
      const explain = (error: GPUError) => {
        batch.outOfMemory = true;
        const total = `${Math.max(needed, this.coreBytes)} bytes were needed in all`;
        return new Error(`out of GPU memory for a buffer of ${descriptor.size} bytes: ${error.message}; ${total}`);
      };
      batch.add(this.#popScope(explain));
    }
  }

  /** `data` has a multiple of 4 bytes. */
  write(buffer: GPUBuffer, offset: number, data: Uint8Array): void {
    // A write goes straight to the queue, where it would overtake commands that are not yet submitted.
    if (this.#holdsPass || this.#copied.has(buffer)) this.submit();
    this.device.queue.writeBuffer(buffer, offset, data as Uint8Array<ArrayBuffer>);
  }

  copy(from: GPUBuffer, to: GPUBuffer, toOffset: number, size: number, fromOffset = 0): void {
    this.#open().copyBufferToBuffer(from, fromOffset, to, toOffset, size);
    this.#copied.add(from).add(to);
  }

  pass(encode: (pass: GPUComputePassEncoder) => void): void {
    if (this.#holdsPass) this.submit();
    this.#holdsPass = true;
    this.#batch.passes++;
    const pass = this.#open().beginComputePass();
    try {
      encode(pass);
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
    this.device.queue.submit([this.#encoder.finish()]);
    this.#encoder = undefined;
    this.#holdsPass = false;
    this.#copied.clear();
    for (const action of this.#afterSubmit.splice(0)) action();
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
