import { passed } from "../base/errors.js";
import { unlessAborted } from "../base/scheduling.js";
import type { Core, Pointer } from "../bridge/core.js";
import { type FileOptions, type FileSource, ModelFiles } from "../files/model_files.js";
import { Batch } from "../gpu/commands.js";
import { defaultDevice, NO_GPU } from "../gpu/default_device.js";
import { CoreSession } from "./core_session.js";
import { Engine } from "./engine.js";
import { type Backend, type BackendOptions, BACKENDS, loadOnFirst } from "./fallback.js";

export interface LoadOptions extends BackendOptions, FileOptions {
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
}

/** What the layers above add to a load. */
export interface LoadHooks {
  /** Checks further options, and returns the call that hands them to the core. */
  configure?(): (core: Core) => void;
  /** Throws if the session will not do. */
  accept?(session: CoreSession): Promise<void>;
  readonly verify?: { readonly tolerance?: number } | undefined;
}

export function load(model: FileSource, options: LoadOptions, hooks: LoadHooks = {}): Promise<CoreSession> {
  return ModelFiles.during(model, options, (files) =>
    loadOnFirst(options, async (backend, failures) => {
      const session = await loadOn(backend, files, options, hooks);
      session.guard(options, failures, hooks.verify);
      return session;
    }),
  );
}

async function loadOn(
  backend: Backend,
  files: ModelFiles,
  options: LoadOptions,
  hooks: LoadHooks,
): Promise<CoreSession> {
  const onGpu = backend === "gpu";
  const { signal, allowHost = true, threads = 0, seed } = options;
  if (seed !== undefined && seed !== seed >>> 0) {
    throw new RangeError(`seed: expected a whole number from 0 to ${2 ** 32 - 1}, got ${seed}`);
  }
  const dimensions = Object.entries(options.dimensions ?? {});
  for (const [name, size] of dimensions) {
    if (!Number.isSafeInteger(size) || size < 0) {
      throw new RangeError(`dimension "${name}": expected a whole number from 0 up, got ${size}`);
    }
  }
  const configure = hooks.configure?.();
  const device = Promise.resolve(options.device ?? defaultDevice());
  const opening = (onGpu ? device : device.catch(() => NO_GPU)).then((gpu) => Engine.on(gpu));
  const starting = backend === "cpu" ? opening.then(({ cpu }) => cpu.open(threads)) : "";
  const [engine, threadsReason] = await unlessAborted(Promise.all([opening, starting, files.readable]), signal);
  const { core } = engine;
  const batch = new Batch(true);
  let session: CoreSession | undefined;
  try {
    const start = () => {
      for (const [name, size] of dimensions) core.call("fixDimension", core.putText(name), size);
      configure?.(core);
      return core.call(
        "startLoad",
        engine.sources.open(files),
        allowHost,
        BACKENDS.indexOf(backend),
        threads,
        seed ?? -1,
      );
    };
    const finish = (job: Pointer) => new CoreSession(engine, core.call("takeSession", job), threadsReason);
    session = await engine.drive({ batch: onGpu ? batch : undefined, signal, start, finish });
    await Promise.all([passed(batch.check), files.arrival()]);
    if (onGpu) session.health.dependOn(engine.device.commands.loading.check);
    await hooks.accept?.(session);
    await engine.sources.close(core, session.pointer);
    await files.succeed(options.onWarning ?? console.warn);
    return session;
  } catch (error) {
    session?.release();
    if (await batch.check) engine.retire();
    throw error;
  }
}
