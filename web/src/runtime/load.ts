import { ErrorSet, messageOf, passed } from "../base/errors.js";
import { unlessAborted } from "../base/scheduling.js";
import { type Backend, BACKENDS } from "../bridge/backend.js";
import type { Pointer } from "../bridge/core.js";
import { endWarmUp } from "../bridge/warm_up.js";
import { checkThreads } from "../cpu/device.js";
import type { ModelFiles } from "../files/model_files.js";
import { Batch } from "../gpu/commands.js";
import { defaultDevice, NO_GPU } from "../gpu/default_device.js";
import { CoreSession } from "./core_session.js";
import { Engine } from "./engine.js";
import type { RunInputs } from "./storage.js";

export interface LoadOptions {
  /** "gpu" by default. */
  readonly backend?: Backend;
  /** Tried in turn where `backend` cannot be opened, cannot compile the model or fails `verify`. */
  readonly fallbacks?: readonly Backend[];
  /** Told once that the session has fallen back. By default that goes to the console. */
  readonly onWarning?: (message: string) => void;
  /** Abandons the loading. */
  readonly signal?: AbortSignal;
  /** For each output that is state, the input that it becomes in the next run. Runs then neither take nor give it. */
  readonly state?: Readonly<Record<string, string>>;
  /** Sizes for named dynamic dimensions. A model whose input shapes are all known compiles at load. */
  readonly dimensions?: Readonly<Record<string, number>>;
  /** With false, a node that would have to be computed on the CPU is an error. */
  readonly allowHost?: boolean;
  /** The application's own device, in place of `defaultDevice()`. */
  readonly device?: GPUDevice | Promise<GPUDevice>;
  /** The most threads for the "cpu" back end. By default one for each core, up to 8. */
  readonly threads?: number;
  /** Sessions with the same seed draw the same random numbers, run for run. By default it comes from the system. */
  readonly seed?: number;
  /** The family of GPUs to compile for, such as "adreno". Any of them runs on any GPU. By default the adapter's own. */
  readonly deviceProfile?: string;
  /** With false, it neither starts with what tuning has found on earlier visits, nor tunes by itself in idle time. */
  readonly tune?: boolean;
  /** With "float16", a GPU may round the float32 factors of products to that. `verify` tells what it costs. */
  readonly precision?: "model" | "float16";
}

export interface Model {
  /** Absent for a model that `describe` gives whole. */
  readonly files?: ModelFiles;
  /** Whether `describe` gives a trial to verify the model on. */
  readonly verifies?: boolean;
  /** Tells the core the rest of what its next load needs. */
  describe(inputs: RunInputs): void;
}

let loadsStarted = 0;

function checkOptions({ backend, fallbacks = [], dimensions = {}, seed, threads = 0 }: LoadOptions): void {
  for (const name of [backend ?? "gpu", ...fallbacks]) {
    if (!BACKENDS.includes(name))
      throw new TypeError(`expected the back end "gpu", "cpu" or "reference", got "${name}"`);
  }
  if (seed !== undefined && seed !== seed >>> 0) {
    throw new RangeError(`seed: expected a whole number from 0 to ${2 ** 32 - 1}, got ${seed}`);
  }
  for (const [name, size] of Object.entries(dimensions)) {
    if (!Number.isSafeInteger(size) || size < 0) {
      throw new RangeError(`dimension "${name}": expected a whole number from 0 up, got ${size}`);
    }
  }
  if (backend === "cpu") checkThreads(threads);
}

/**
 * The core chooses the back end, verifies and falls back. But only the page hears that WebGPU is missing or has failed,
 * and a failure spoils the engine. The load then starts on a new one, whose core is refused the GPU with `gpuFailure`.
 */
export async function load(model: Model, options: LoadOptions, gpuFailure?: string): Promise<CoreSession> {
  checkOptions(options);
  const { backend = "gpu", fallbacks = [], signal, threads } = options;
  const backends = [backend, ...fallbacks];
  const needsGpu = backends.every((name) => name === "gpu");
  const opening = Promise.resolve(options.device ?? defaultDevice())
    .catch((error: unknown) => {
      if (needsGpu) throw error;
      gpuFailure ??= messageOf(error);
      return NO_GPU;
    })
    .then((gpu) => Engine.on(gpu));
  // Its module comes beside the model. The core asks again, and hears of any failure.
  if (backend === "cpu") opening.then(({ cpu }) => cpu.open(threads)).catch(() => undefined);
  const [engine] = await unlessAborted(Promise.all([opening, model.files?.readable]), signal);

  endWarmUp();
  const usesGpu = backends.includes("gpu") && gpuFailure === undefined;
  // A verification must know that the GPU has run its work.
  const batch = usesGpu || model.verifies ? new Batch(!model.verifies) : undefined;
  try {
    return await loadOn(engine, batch, model, options, gpuFailure);
  } catch (error) {
    const hasFailed = await batch?.check;
    if (hasFailed) engine.retire();
    const isSpoilt = hasFailed ?? engine.device.commands.loss ?? engine.core.crash;
    if (!usesGpu || !isSpoilt || needsGpu || signal?.aborted) throw error;
    return load(model, options, messageOf(error));
  }
}

function startLoad(inputs: RunInputs, model: Model, options: LoadOptions, gpuFailure: string | undefined): Pointer {
  const { core, sources } = inputs.engine;
  const {
    backend = "gpu",
    fallbacks = [],
    allowHost = true,
    threads = 0,
    seed = -1,
    dimensions = {},
    state = {},
  } = options;
  try {
    core.putPointers([backend, ...fallbacks].map((name) => BACKENDS.indexOf(name)));
    core.call("newLoad", 1 + fallbacks.length, allowHost, threads, seed, model.verifies ?? false);
    for (const [name, size] of Object.entries(dimensions)) core.call("fixDimension", core.putText(name), size);
    for (const [output, input] of Object.entries(state)) core.call("addState", core.putText(`${output}\0${input}`));
    if (options.tune === false) core.call("switchTuningOff");
    if (options.precision) core.call("namePrecision", core.putText(options.precision));
    if (options.deviceProfile) core.call("nameDeviceProfile", core.putText(options.deviceProfile));
    if (gpuFailure !== undefined) core.call("refuseGpu", core.putFailure(gpuFailure));
    model.describe(inputs);
    return core.call("startLoad", model.files ? sources.open(model.files) : 0);
  } finally {
    for (const tensor of inputs.temporaries) core.drop("dropTensor", tensor);
  }
}

async function loadOn(
  engine: Engine,
  batch: Batch | undefined,
  model: Model,
  options: LoadOptions,
  gpuFailure: string | undefined,
): Promise<CoreSession> {
  const { core, cpu, device, sources } = engine;
  const { onWarning = console.warn, signal, state = {}, threads = 0 } = options;
  const inputs: RunInputs = { engine, temporaries: [], errors: new ErrorSet(), foreign: false, memory: "core" };
  const { session, warning } = await engine.drive({
    batch,
    inputs: inputs.errors,
    signal,
    // Models that took turns would all reach their shaders late, and leave the driver's threads idle until then.
    // Nothing waits for a verification, which is long, and an operator, which is short, waits for nothing.
    rank: model.files && !model.verifies ? loadsStarted++ : undefined,
    start: () => startLoad(inputs, model, options, gpuFailure),
    finish: (job) => ({
      warning: core.takeWarning(),
      session: new CoreSession(engine, core.call("takeSession", job), { onWarning, state, threads }),
    }),
  });
  try {
    await Promise.all([batch && passed(batch.check), model.files?.arrival()]);
    if (session.backend === "gpu") session.health.dependOn(device.commands.loading.check);
    if (session.backend === "cpu") session.threadsReason = await cpu.open(threads);
    await sources.close(core, session.pointer);
    await model.files?.succeed(onWarning);
    if (warning) onWarning(warning);
    return session;
  } catch (error) {
    session.release();
    throw error;
  }
}
