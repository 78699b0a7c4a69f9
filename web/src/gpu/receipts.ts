import code from "../../../src/backend/wgsl/templates/count_submit.wgsl";
import { keepSweeping } from "../base/sweeps.js";
import type { CompletionPoller } from "./completion_poller.js";
import { roundUp, StagingPool } from "./staging_pool.js";

/** The count, and after it the small reads of the same submit. */
export const RECEIPT_BYTES = 256;
const COUNT_BYTES = 4;
const KEPT_BYTES = 64 * RECEIPT_BYTES;

export class DroppedWork extends Error {
  constructor() {
    super("the GPU dropped some of the work, as a system does when it finds the GPU too slow or too busy");
  }
}

interface Counter {
  readonly buffer: GPUBuffer;
  readonly group: GPUBindGroup;
  isStale: boolean;
}

interface Receipt {
  readonly buffer: GPUBuffer;
  /** Where in the buffer it starts. Above 0, the bytes before it are a read-back's, which unmaps the buffer. */
  readonly start: number;
  size: number;
  /** The buffer from its first byte, once it is mapped. */
  mapped?: ArrayBuffer;
  /** Its bytes, once the submit has run to its end. */
  readonly bytes: Promise<number[]>;
  readonly settle: (bytes: Promise<number[]>) => void;
}

/**
 * Proves that each submit has run to its end: Metal can cut one short without any error, and the buffers then hold the
 * results of the run before. A submit's last dispatch counts it, and its last copy sends the count back.
 */
export class Receipts {
  readonly pool = new StagingPool(KEPT_BYTES);
  readonly #gpu: GPUDevice;
  readonly #poller: CompletionPoller;
  #pipeline: GPUComputePipeline | undefined;
  /** Absent while no work comes. */
  #counter: Counter | undefined;
  /** The receipts that are on their way. */
  #awaited = 0;
  /** Of the submit that is being encoded. */
  #open: Receipt | undefined;
  #isCounted = false;
  /** Since the last one that had a receipt. */
  #submits = 0;
  /** It starts anywhere, so that no bytes which a dropped copy has left in a buffer pass for it. */
  #latestCount = (Math.random() * 2 ** 32) | 0;
  /** What submits may have added to it whose receipt was lost. */
  #unaccounted = 0;
  #latest: Promise<unknown> = Promise.resolve();

  constructor(gpu: GPUDevice, poller: CompletionPoller) {
    this.#gpu = gpu;
    this.#poller = poller;
  }

  /** Whether any submit may be unfinished. */
  get areAwaited(): boolean {
    return this.#awaited > 0;
  }

  /** Makes the pipeline, unless that is done. */
  prepare(): GPUComputePipeline {
    return (this.#pipeline ??= this.#gpu.createComputePipeline({
      label: "count submits",
      layout: "auto",
      compute: { module: this.#gpu.createShaderModule({ code }), entryPoint: "main" },
    }));
  }

  /** Called last in the submit's one pass. */
  count(pass: GPUComputePassEncoder): void {
    pass.setPipeline(this.prepare());
    pass.setBindGroup(0, this.#useCounter().group);
    pass.dispatchWorkgroups(1);
    this.#isCounted = true;
  }

  /**
   * Puts this submit's receipt behind the `size` bytes of a read-back, if it has no place yet and fits there, since a
   * second mapping costs a short run a tenth of its time. Gives the buffer's mapped bytes.
   */
  share(buffer: GPUBuffer, size: number): Promise<ArrayBuffer> | undefined {
    const start = roundUp(size, 8);
    if (this.#open || start + RECEIPT_BYTES > buffer.size) return undefined;
    const receipt = this.#begin(buffer, start);
    const mapping = receipt.bytes.then(() => receipt.mapped as ArrayBuffer);
    // Its reader may come late or never, and the submit reports a failure too.
    mapping.catch(() => undefined);
    return mapping;
  }

  /** Sends a buffer's first bytes back with this submit's count, if there is room for them. */
  carry(encoder: GPUCommandEncoder, from: GPUBuffer, size: number): Promise<number[]> | undefined {
    const receipt = this.#receipt();
    const start = receipt.size;
    const padded = roundUp(size, 4);
    if (start + padded > RECEIPT_BYTES) return undefined;
    encoder.copyBufferToBuffer(from, 0, receipt.buffer, receipt.start + start, padded);
    receipt.size += padded;
    return receipt.bytes.then((bytes) => bytes.slice(start, start + size));
  }

  /** Submits commands that end in a pass. The next receipt answers for them. */
  submitUnconfirmed(encoder: GPUCommandEncoder): void {
    this.#isCounted = false;
    this.#submits++;
    this.#gpu.queue.submit([encoder.finish()]);
  }

  /**
   * Submits the commands. Resolves when they are done, and rejects if they were not. Mappings arrive in the order
   * asked, so those that `afterSubmit` asks for are back before a result is, and the next run can reuse their buffers.
   */
  submit(encoder: GPUCommandEncoder, afterSubmit: readonly (() => void)[] = []): Promise<unknown> {
    if (!this.#isCounted) {
      const pass = encoder.beginComputePass();
      this.count(pass);
      pass.end();
    }
    const receipt = this.#receipt();
    const { buffer, start, bytes, settle } = receipt;
    this.#open = undefined;
    encoder.copyBufferToBuffer(this.#useCounter().buffer, 0, buffer, start, COUNT_BYTES);
    this.submitUnconfirmed(encoder);
    for (const action of afterSubmit) action();
    settle(this.#read(receipt, this.#submits, this.#latest));
    this.#submits = 0;
    this.#awaited++;
    const arrived = () => this.#awaited--;
    this.#latest = bytes.then(arrived, arrived);
    this.#poller.watch(this.#latest);
    return bytes;
  }

  #useCounter(): Counter {
    if (!this.#counter) {
      const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC;
      const buffer = this.#gpu.createBuffer({ size: COUNT_BYTES, usage, mappedAtCreation: true });
      new Int32Array(buffer.getMappedRange())[0] = this.#latestCount + this.#unaccounted;
      buffer.unmap();
      const entries = [{ binding: 0, resource: { buffer } }];
      const group = this.#gpu.createBindGroup({ layout: this.prepare().getBindGroupLayout(0), entries });
      this.#counter = { buffer, group, isStale: false };
      keepSweeping(this.#sweep);
    }
    this.#counter.isStale = false;
    return this.#counter;
  }

  readonly #sweep = () => {
    if (this.#counter?.isStale && this.#awaited === 0) {
      this.#counter.buffer.destroy();
      this.#counter = undefined;
    }
    if (this.#counter) this.#counter.isStale = true;
    return this.#counter !== undefined;
  };

  #receipt(): Receipt {
    if (this.#open) return this.#open;
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    return this.#begin(this.pool.take(RECEIPT_BYTES) ?? this.#gpu.createBuffer({ size: RECEIPT_BYTES, usage }), 0);
  }

  #begin(buffer: GPUBuffer, start: number): Receipt {
    let settle!: Receipt["settle"];
    const bytes = new Promise<number[]>((resolve) => (settle = resolve));
    return (this.#open = { buffer, start, size: COUNT_BYTES, bytes, settle });
  }

  async #read(receipt: Receipt, submits: number, earlier: Promise<unknown>): Promise<number[]> {
    const { buffer, start, size } = receipt;
    await buffer.mapAsync(GPUMapMode.READ, 0, start + size);
    // One range for both readers: for each, WebKit blocks until its GPU process has sent a copy of the buffer.
    const mapped = (receipt.mapped = buffer.getMappedRange(0, start + size));
    const count = new DataView(mapped).getInt32(start, true);
    // Not `slice`: after large results, even the smallest new ArrayBuffer has V8 collect garbage in the middle of a read.
    const bytes = Array.from(new Uint8Array(mapped, start));
    if (start === 0) {
      buffer.unmap();
      this.pool.put(buffer);
    }
    await earlier;
    const counted = (count - this.#latestCount) | 0;
    const expected = submits + this.#unaccounted;
    const isFresh = counted > 0 && counted <= expected;
    this.#unaccounted = isFresh ? 0 : expected - 1;
    if (isFresh) this.#latestCount = count;
    // Finds out how many did run, so that the next run is not blamed for them.
    if (!isFresh && submits > 1) this.submit(this.#gpu.createCommandEncoder()).catch(() => undefined);
    if (counted !== expected) throw new DroppedWork();
    return bytes;
  }
}
