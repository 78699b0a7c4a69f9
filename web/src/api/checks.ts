import { about, ErrorSet, passed } from "../base/errors.js";
import type { Pointer } from "../bridge/core.js";
import type { Report } from "../bridge/report.js";
import { Batch } from "../gpu/commands.js";
import type { CoreSession } from "../runtime/core_session.js";
import type { RunInputs } from "../runtime/storage.js";
import { Tensor } from "./tensor.js";

/** What a model is verified, profiled or benchmarked on. */
export interface Trial {
  /** The inputs of successive runs, over and over. Those left out are seeded, and change from run to run. */
  readonly frames?: readonly Readonly<Record<string, Tensor>>[];
  /** For each output that is fed back, the input that it becomes. */
  readonly state?: Readonly<Record<string, string>>;
  readonly seed?: number;
  /** By default 3 to verify, or one for each frame if that is more; and 20 to time. */
  readonly runs?: number;
  /** The largest error that passes. By default 0.003, or 0.02 where the GPU holds results in 16 bits or fewer. */
  readonly tolerance?: number;
  readonly signal?: AbortSignal;
}

/** What {@link Session.verify} finds: kiln::Verification, whose header documents each member. An infinite error is null. */
export interface Verification {
  readonly passed: boolean;
  readonly frames: number;
  readonly tolerance: number;
  readonly outputs: readonly {
    readonly name: string;
    readonly type: string;
    readonly frame: number;
    readonly error: number | null;
    readonly nans: number;
    readonly infinities: number;
    readonly constant: boolean;
  }[];
  readonly divergence: {
    readonly cause: "wrong-kernel" | "float16-overflow" | "not-reproduced";
    readonly frame: number;
    readonly node: string;
    readonly inputs: readonly string[];
    readonly outputs: readonly string[];
  } | null;
  readonly summary: string;
}

/** @inline */
type Total = { readonly name: string } & Readonly<Record<"calls" | "ms" | "share", number>>;

/** What {@link Session.profile} finds: kiln::Profile, whose header documents each member. */
export interface Profile {
  readonly report: Report;
  readonly timestamps: boolean;
  readonly coarse: boolean;
  readonly kernels: readonly Readonly<Record<"ms" | "gflop_per_s" | "gb_per_s", number>>[];
  readonly total_ms: number;
  readonly by_operators: readonly Total[];
  readonly by_kind: readonly Total[];
  readonly compile_ms: readonly number[];
  readonly transfers: readonly {
    readonly name: string;
    readonly upload: boolean;
    readonly bytes: number;
    readonly ms: number;
  }[];
  /** As JSON, a file that Perfetto opens. */
  readonly trace: object;
}

/** @internal Hands the core a trial, for its next load or check. */
export function describeTrial(trial: Trial, run: RunInputs): void {
  const { core } = run.engine;
  const { frames = [], state = {}, seed = 0, runs, tolerance } = trial;
  for (const [name, value] of Object.entries({ seed, runs, tolerance })) {
    if (value !== undefined && !(value >= 0))
      throw new RangeError(`${name}: expected a number from 0 up, got ${value}`);
  }
  core.call("newTrial", frames.length, seed, runs ?? -1, tolerance ?? -1);
  for (const [output, input] of Object.entries(state)) core.call("addTrialState", core.putText(`${output}\0${input}`));
  frames.forEach((inputs, frame) => {
    for (const [name, tensor] of Object.entries(inputs)) {
      try {
        if (!(tensor instanceof Tensor)) throw new TypeError("expected a Tensor");
        const pointer = tensor.storage.bind(run);
        core.call("addTrialInput", frame, core.putText(name), pointer);
      } catch (error) {
        throw about(`input "${name}"`, error);
      }
    }
  });
}

/** @internal Takes one of the core's checks to its end, and gives its JSON, parsed. */
export async function check(session: CoreSession, trial: Trial, begin: () => Pointer): Promise<unknown> {
  const { engine } = session;
  const { core } = engine;
  const run: RunInputs = { engine, temporaries: [], errors: new ErrorSet(), foreign: false, memory: "core" };
  const batch = new Batch();
  const start = () => {
    try {
      describeTrial(trial, run);
      return begin();
    } finally {
      for (const tensor of run.temporaries) core.drop("dropTensor", tensor);
    }
  };
  const finish = (job: Pointer) => {
    core.call("takeCheck", job);
    return core.reply;
  };
  try {
    const json = await engine.drive({ batch, inputs: run.errors, signal: trial.signal, start, finish });
    await passed(batch.check);
    return JSON.parse(json);
  } finally {
    if (await batch.check) engine.retire();
  }
}

/** A session on the GPU is compared with the CPU back end. */
async function openCpu({ backend, engine }: CoreSession): Promise<void> {
  if (backend === "gpu") await engine.cpu.open();
}

/** @internal */
export async function verify(session: CoreSession, trial: Trial): Promise<Verification> {
  await openCpu(session);
  return (await check(session, trial, () => session.engine.core.call("startVerify", session.pointer))) as Verification;
}

/** @internal */
export async function profile(session: CoreSession, trial: Trial): Promise<Profile> {
  const begin = () => session.engine.core.call("startProfile", session.pointer);
  const [result, trace] = (await check(session, trial, begin)) as [Profile, object];
  return { ...result, trace };
}

/** @internal The core's part of `benchmark`. */
export async function time(
  session: CoreSession,
  trial: Trial,
  checks: boolean,
  deviceMs: number,
  createMs: number,
): Promise<unknown> {
  if (checks) await openCpu(session);
  return check(session, trial, () =>
    session.engine.core.call("startBenchmark", session.pointer, checks, deviceMs, createMs),
  );
}
