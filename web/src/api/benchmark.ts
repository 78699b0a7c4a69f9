import { time, type Trial, type Verification } from "./checks.js";
import { Engine } from "../runtime/engine.js";
import { defaultDevice } from "../gpu/default_device.js";
import type { Report } from "../bridge/report.js";
import { Session, type SessionOptions } from "./session.js";
import type { FileSource } from "../files/model_files.js";
import type { Tensor } from "./tensor.js";

/** @inline */
type Tensors = Record<string, Tensor>;
/** @inline */
type Phase = "device" | "create" | "first_run" | "cold_start" | "median" | "p95" | "submit";
/** @inline */
type Times = Record<`${Phase}_ms` | "runs", number> & Record<"preprocess_ms" | "postprocess_ms", number | null>;

/** The options of {@link benchmark}. */
export interface BenchmarkOptions {
  readonly session?: SessionOptions;
  readonly trial?: Trial;
  /** With false, outputs are not compared with the CPU. */
  readonly check?: boolean;
  /** With true, the session starts with what tuning has found. It never tunes while it is timed. */
  readonly tuned?: boolean;
  /** The page's own steps, which are timed apart. What `preprocess` gives takes the place of the trial's frames. */
  readonly preprocess?: (session: Session) => Tensors | Promise<Tensors>;
  /** Gets the outputs for the first frame, which must then hold every input. */
  readonly postprocess?: (outputs: Tensors) => unknown;
}

/** What {@link benchmark} finds: kiln::Benchmark, whose header documents each member. */
export interface Benchmark {
  readonly report: Report;
  readonly check: Verification | null;
  readonly times: Readonly<Times> | null;
  readonly fingerprint: string;
  readonly first_ever: boolean | null;
}

const HISTORY = "kiln-benchmarked";

async function timed<T>(action: () => T): Promise<[Awaited<T>, number]> {
  const start = performance.now();
  return [await action(), performance.now() - start];
}

/** Whether the fingerprint is new to this origin. Node and some private windows cannot know. */
async function record(fingerprint: string): Promise<boolean | null> {
  try {
    const [history, key] = [await caches.open(HISTORY), `/${HISTORY}/${fingerprint}`];
    if (await history.match(key)) return false;
    await history.put(key, new Response());
    return true;
  } catch {
    return null;
  }
}

async function timePostprocess(
  session: Session,
  inputs: Tensors,
  step: (outputs: Tensors) => unknown,
): Promise<number> {
  const outputs = await session.run(inputs);
  try {
    await Promise.all(Object.values(outputs).map((output) => output.read()));
    return (await timed(() => step(outputs)))[1];
  } finally {
    for (const output of Object.values(outputs)) output.dispose();
  }
}

/** Loads a model, and times that and its runs. Give it bytes, or the download counts as creating the session. */
export async function benchmark(model: FileSource, options: BenchmarkOptions = {}): Promise<Benchmark> {
  const { preprocess, postprocess, check = true, tuned = false } = options;
  // A device that does not open is the session's to report, or to fall back from.
  const opening = async () => Engine.on(await (options.session?.device ?? defaultDevice()));
  const [, deviceMs] = await timed(() => opening().catch(() => undefined));
  const [session, createMs] = await timed(() => Session.load(model, { ...options.session, tune: tuned }));
  try {
    const [inputs, preprocess_ms] = preprocess ? await timed(() => preprocess(session)) : [undefined, null];
    const trial = { ...options.trial, ...(inputs && { frames: [inputs] }) };
    const result = (await time(session.core, trial, check, deviceMs, createMs)) as Benchmark;
    const postprocess_ms =
      postprocess && result.times ? await timePostprocess(session, trial.frames?.[0] ?? {}, postprocess) : null;
    return {
      ...result,
      times: result.times && { ...result.times, preprocess_ms, postprocess_ms },
      first_ever: result.report.adapter && (await record(result.fingerprint)),
    };
  } finally {
    session.release();
  }
}
