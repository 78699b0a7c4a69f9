import { isPauseDue } from "../base/scheduling.js";

/** The functions of web/wasm/cpu/exports.cpp, which documents them. */
export interface Interpreter {
  _initialize(): void;
  _emscripten_stack_restore(top: number): void;
  start(): void;
  scratch(size: number): number;
  newStack(): number;
  createBuffer(size: number): number;
  destroyBuffer(buffer: number): void;
  dataOf(buffer: number): number;
  createProgram(size: number): number;
  destroyProgram(program: number): void;
  createGroup(count: number): number;
  destroyGroup(group: number): void;
  prepare(count: number, threads: number): void;
  onlyCopies(): number;
  run(call: number): void;
  runUntilPause(call: number, first: number): number;
  serve(thread: number): void;
}

/** A worker's first message, which it answers once it is ready. Thread 0 leads, and is then sent counts of calls. */
export interface WorkerSetup {
  readonly module: WebAssembly.Module;
  readonly memory: WebAssembly.Memory;
  readonly stack: number;
  readonly thread: number;
}

export async function instantiate(module: WebAssembly.Module, memory: WebAssembly.Memory): Promise<Interpreter> {
  const { exports } = await WebAssembly.instantiate(module, {
    env: { memory, emscripten_notify_memory_growth: () => undefined },
    kiln: { isPauseDue },
  });
  return exports as unknown as Interpreter;
}

/** Runs a call that has been prepared, and returns the nanoseconds that it took. */
export function timeCall(interpreter: Interpreter, call: number): number {
  const start = performance.now();
  interpreter.run(call);
  return (performance.now() - start) * 1e6;
}
