import { about, messageOf, printable } from "../base/errors.js";
import { keepSweeping } from "../base/sweeps.js";
import { compile } from "../host/served.js";

/** An address in the module's memory. */
export type Pointer = number;

/** The functions of web/wasm/*.cpp, which document them. */
interface Exports {
  scratch(size: number): Pointer;
  warmUp(): number;
  addFeature(nameSize: number): void;
  openDevice(
    nameSize: number,
    software: boolean,
    maxBindingBytes: number,
    maxBufferBytes: number,
    maxBindings: number,
    maxWorkgroupBytes: number,
    maxThreads: number,
    matrixSide: number,
    subgroupSize: number,
  ): void;
  fixDimension(nameSize: number, size: number): void;
  describeImage(nameSize: number): void;
  addState(size: number): void;
  describeOperator(typeSize: number): void;
  addOperatorAttribute(nameSize: number, value: number): void;
  addOperatorInput(nameSize: number, dtype: number): void;
  addOperatorOutput(nameSize: number): void;
  namePrecision(nameSize: number): void;
  nameDeviceProfile(nameSize: number): void;
  switchTuningOff(): void;
  refuseGpu(reasonSize: number): void;
  newLoad(backends: number, allowHost: boolean, threads: number, seed: number, verifies: boolean): void;
  startLoad(source: number): Pointer;
  stateOf(run: Pointer): number;
  startStateStatus(run: Pointer): Pointer;
  settleState(session: Pointer, state: number, isSound: boolean): void;
  resetState(session: Pointer): void;
  backendOf(run: Pointer): number;
  hasCompiled(run: Pointer): number;
  forgetSizes(session: Pointer): void;
  sweep(): number;
  startRun(session: Pointer, inputs: number, outputs: number): Pointer;
  startStatus(tensor: Pointer): Pointer;
  hasBackgroundWork(session: Pointer): number;
  startBackgroundWork(session: Pointer): Pointer;
  advance(job: Pointer): number;
  restart(job: Pointer): void;
  takeSession(job: Pointer): Pointer;
  closeFiles(session: Pointer): void;
  takeOutputs(job: Pointer): Pointer;
  report(session: Pointer, sources: boolean): void;
  inferOutputs(session: Pointer): void;
  hostTensor(dtype: number, rank: number, size: number): Pointer;
  stringTensor(rank: number, count: number): Pointer;
  stringsOf(tensor: Pointer): void;
  allocateTensor(dtype: number, rank: number, onCpu: boolean): Pointer;
  wrapBuffer(dtype: number, rank: number, buffer: number, size: number): Pointer;
  bufferOf(tensor: Pointer, piece: number): number;
  cpuBufferOf(tensor: Pointer): number;
  dataOf(tensor: Pointer): Pointer;
  newTrial(frames: number, seed: number, runs: number, tolerance: number): void;
  addTrialInput(frame: number, nameSize: number, tensor: Pointer): void;
  addTrialState(size: number): void;
  startVerify(session: Pointer): Pointer;
  startProfile(session: Pointer): Pointer;
  startBenchmark(session: Pointer, check: boolean, deviceMs: number, createMs: number): Pointer;
  startTune(session: Pointer, budgetMs: number): Pointer;
  takeCheck(job: Pointer): void;
  recallWinners(storeSize: number): void;
  addWinnersTo(storeSize: number): void;
  describeDecoder(kvCache: number): void;
  newDecoder(session: Pointer, encoder: Pointer, embeddings: Pointer): Pointer;
  contextLength(decoder: Pointer): number;
  newConversation(decoder: Pointer): Pointer;
  forkConversation(conversation: Pointer): Pointer;
  rewind(conversation: Pointer, length: number): void;
  forgetCache(conversation: Pointer): void;
  reusedBy(conversation: Pointer): number;
  tokensOf(conversation: Pointer): Pointer;
  newGeneration(conversation: Pointer, isConstrained: boolean): Pointer;
  stageOf(generation: Pointer): number;
  startStage(generation: Pointer, session: Pointer, maskWords: number): Pointer;
  takeStage(job: Pointer): Pointer;
  dropDecoder(decoder: Pointer): void;
  dropConversation(conversation: Pointer): void;
  dropGeneration(generation: Pointer): void;
  startOutline(): Pointer;
  stepOutline(outline: Pointer): Pointer;
  dropOutline(outline: Pointer): void;
  dropJob(job: Pointer): void;
  dropSession(session: Pointer): void;
  dropTensor(tensor: Pointer): void;
}

interface Instance extends Exports {
  memory: WebAssembly.Memory;
  _initialize(): void;
  raise(messageSize: number): void;
}

/** Functions of web/wasm/imports.h. */
export type Imports = Record<string, (...args: number[]) => unknown>;

const decoder = new TextDecoder();
const encoder = new TextEncoder();
let compiled: Promise<WebAssembly.Module> | undefined;

/** Fetches and compiles the module once, or again after a failure. */
function compileCore(): Promise<WebAssembly.Module> {
  return (compiled ??= compile("kiln").catch((error: unknown) => {
    compiled = undefined;
    throw error;
  }));
}

/** One instance of the WebAssembly module. */
export class Core {
  /** Set by a trap, after which the instance's memory cannot be trusted. */
  crash: Error | undefined;
  /** The text that the latest call returned. */
  reply = "";
  #warning: string | undefined;
  #rejection: string | undefined;
  /** The latest message that the host threw into the core. */
  #raised = "";
  #instance!: Instance;

  /** An instance that `hasNoDevice` may lack imports, and stops if it calls one of those. */
  async instantiate(imports: Imports, cpuImports: Imports, { hasNoDevice = false } = {}): Promise<void> {
    const kiln: Imports = {
      reply: (text, size) => (this.reply = this.text(text, size)),
      warn: (text, size) => (this.#warning = printable(this.text(text, size), this.#raised)),
      reject: (text, size) => (this.#rejection = this.text(text, size)),
    };
    for (const [name, body] of Object.entries(imports)) kiln[name] = this.#raising(body);
    const cpu = Object.fromEntries(Object.entries(cpuImports).map(([name, body]) => [name, this.#raising(body)]));
    const system: Imports = { random_get: (start, size) => void crypto.getRandomValues(this.bytes(start, size)) };
    // The C library refers to more of a system, which the core never uses, except to abort.
    const absent: ProxyHandler<Imports> = {
      get: (present, name: string) =>
        present[name] ??
        (() => {
          throw new Error(`it called ${name}`);
        }),
    };
    const instance = await WebAssembly.instantiate(await compileCore(), {
      kiln: hasNoDevice ? new Proxy(kiln, absent) : kiln,
      cpu: hasNoDevice ? new Proxy(cpu, absent) : cpu,
      env: { emscripten_notify_memory_growth: () => undefined },
      wasi_snapshot_preview1: new Proxy(system, absent),
    });
    this.#instance = instance.exports as unknown as Instance;
    this.#instance._initialize();
  }

  /** Calls an export, and throws its error. */
  call<Name extends keyof Exports>(name: Name, ...args: Parameters<Exports[Name]>): ReturnType<Exports[Name]> {
    if (this.crash) throw this.crash;
    let result;
    try {
      result = Reflect.apply(this.#instance[name], undefined, args) as ReturnType<Exports[Name]>;
    } catch (error) {
      throw (this.crash = about("Kiln's core stopped, and its sessions must be created again", error));
    }
    const rejection = this.#rejection;
    this.#rejection = undefined;
    if (rejection !== undefined) throw new Error(printable(rejection, this.#raised));
    return result;
  }

  /** What a session has warned of in the latest call. */
  takeWarning(): string | undefined {
    const warning = this.#warning;
    this.#warning = undefined;
    return warning;
  }

  drop(name: keyof Exports & `drop${string}`, object: Pointer): void {
    if (!this.crash) this.call(name, object);
    this.sweepSoon();
  }

  /** After a call that may have left buffers idle. */
  sweepSoon(): void {
    keepSweeping(this.#sweep);
  }

  readonly #sweep = () => !this.crash && this.call("sweep") !== 0;

  /** Valid, like every view of it, only until the next call: the memory may grow. */
  get memory(): ArrayBuffer {
    return this.#instance.memory.buffer;
  }

  bytes(start: Pointer, size: number): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.memory, start, size);
  }

  text(start: Pointer, size: number): string {
    return decoder.decode(this.bytes(start, size));
  }

  /** Gives the doubles from `start` on, one at each call. */
  numbersAt(start: Pointer): () => number {
    const numbers = new DataView(this.memory);
    return () => numbers.getFloat64((start += 8) - 8, true);
  }

  /** The doubles that follow their count. */
  listAt(start: Pointer): number[] {
    const next = this.numbersAt(start);
    return Array.from({ length: next() }, next);
  }

  /** Puts text in the scratch area, and returns its size. */
  putText(text: string): number {
    const bytes = encoder.encode(text);
    this.bytes(this.call("scratch", bytes.length), bytes.length).set(bytes);
    return bytes.length;
  }

  /** As `putText`, for an error of the host's own, whose line breaks are kept where the core quotes it. */
  putFailure(message: string): number {
    return this.putText((this.#raised = message));
  }

  putPointers(pointers: ArrayLike<Pointer>): void {
    const start = this.call("scratch", 4 * pointers.length);
    new Uint32Array(this.memory, start, pointers.length).set(pointers);
  }

  /** Puts a shape in the scratch area, with `data` after it. */
  putShape(shape: readonly number[], data?: Uint8Array): void {
    const start = this.call("scratch", 8 * shape.length + (data?.length ?? 0));
    new Float64Array(this.memory, start, shape.length).set(shape);
    if (data) this.bytes(start + 8 * shape.length, data.length).set(data);
  }

  /** Turns what `body` throws into a C++ exception. */
  #raising(body: Imports[string]): Imports[string] {
    return (...args) => {
      try {
        return body(...args);
      } catch (error) {
        this.#instance.raise(this.putFailure(messageOf(error)));
        throw error;
      }
    };
  }
}
