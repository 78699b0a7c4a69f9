// Works out from a model's inputs how to feed it frames.
import { capture } from "../canvas.js";
import { Session, Tensor } from "../kiln/index.js";
import { showOutputs } from "./outputs.js";
import { backend } from "../shell.js";
import { typeOf } from "../types.js";

/** The longer side that a model with a `downsample_ratio` should work at. */
const MATTING_SIDE = 512;

/** The height and width that an input declares, if it looks like an image. */
function sidesOf({ shape }) {
  const sizes = shape?.map(({ size }) => size);
  if (![3, 4].includes(sizes?.length)) return undefined;
  if ([1, 3, 4].includes(sizes.at(-3))) return sizes.slice(-2);
  if ([1, 3, 4].includes(sizes.at(-1))) return sizes.slice(-3, -1);
}

/** Pairs outputs with inputs by name, as in r1o and r1i, or state_out and state_in. */
function stateOf({ inputs, outputs }) {
  const pairs = outputs.map(({ name }) => [name, name.replace(/o$/, "i").replace(/out$/, "in")]);
  return Object.fromEntries(pairs.filter(([from, to]) => from !== to && inputs.some(({ name }) => name === to)));
}

async function openSession(file, range, signal) {
  // The reference back end compiles nothing, so it is the quick way to see a model's interface.
  const declared = await Session.load(file, { backend: "reference", signal });
  declared.release();
  const state = stateOf(declared);
  const inputs = declared.inputs.filter(({ name }) => !Object.values(state).includes(name));
  const input = inputs.find(sidesOf);
  const hasRatio = inputs.some(({ name }) => name === "downsample_ratio");
  if (!input || inputs.length > (hasRatio ? 2 : 1)) {
    const got = inputs.map((one) => `${one.name} ${typeOf(one)}`).join(", ") || "none";
    throw new Error(`expected one input, an image with 1, 3 or 4 channels; got ${got}`);
  }
  const images = { [input.name]: input.dtype === "uint8" ? {} : range };
  return { input, hasRatio, session: await Session.load(file, { backend: await backend, images, state, signal }) };
}

/** Without a `model` it is the built-in edge filter. `range` holds the image options of the model's input. */
export async function loadEffect(model, range, signal) {
  const { input, hasRatio, session } = await openSession(model ?? "models/edges.onnx", range, signal).catch((error) => {
    throw new Error(`Cannot use ${model?.name ?? "the edge filter"}: ${error.message}`, { cause: error });
  });
  let size;

  async function show(canvas, picture, signal) {
    const kept = [];
    const keep = (tensor) => (kept.push(tensor), tensor);
    try {
      const frame = keep(await capture(picture));
      if (size !== String(frame.shape)) session.reset();
      size = String(frame.shape);
      const ratio = new Tensor("float32", Float32Array.of(Math.min(MATTING_SIDE / Math.max(...frame.shape), 1)));
      const inputs = { [input.name]: frame, ...(hasRatio && { downsample_ratio: ratio }) };
      const outputs = await session.run(inputs, { signal });
      kept.push(...Object.values(outputs));
      const sides = sidesOf(input).map((side, axis) => side ?? frame.shape[1 + axis]);
      return await showOutputs(outputs, { canvas, frame, sides, keep });
    } finally {
      for (const tensor of kept) tensor.dispose();
    }
  }
  return { model, range, show, release: () => session.release() };
}
