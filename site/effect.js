// Works out from a model's inputs and outputs how to feed it frames and how to show its results.
import { argMax, draw, Session, suppress, Tensor, toPixels, topK } from "./kiln/index.js";

/** The longer side that a model with a `downsample_ratio` should work at. */
const MATTING_SIDE = 512;

/** Colours the classes of a segmentation. */
let palette;

const isImage = ({ shape }) =>
  shape?.length >= 3 && shape.length <= 4 && [shape.at(-3), shape.at(-1)].some(({ size }) => [1, 3, 4].includes(size));

/** Pairs outputs with inputs by name, as in r1o and r1i, or state_out and state_in. */
function stateOf({ inputs, outputs }) {
  const pairs = outputs.map(({ name }) => [name, name.replace(/o$/, "i").replace(/out$/, "in")]);
  return Object.fromEntries(pairs.filter(([from, to]) => from !== to && inputs.some(({ name }) => name === to)));
}

/** Draws the outputs, and gives the boxes or classes that they hold. `keep` disposes of a tensor after the frame. */
async function present(canvas, frame, outputs, keep) {
  const all = Object.values(outputs);
  const boxes = all.find(({ shape }) => shape.length === 3 && shape[2] === 4 && shape[0] === 1);
  const scores = boxes && all.find((other) => other !== boxes && other.shape[1] === boxes.shape[1]);
  if (scores) {
    const best = keep(await suppress(boxes, scores, { background: scores.shape[2] > 1 ? 0 : -1, maxOverlap: 0.3 }));
    const [rows] = await Promise.all([best.read(), draw(canvas, frame)]);
    const found = Array.from({ length: best.shape[0] }, (_, i) => rows.subarray(6 * i, 6 * i + 6));
    return { boxes: found.filter((box) => box[5] >= 0) };
  }
  const maps = all.filter(({ shape }) => shape.length >= 3);
  const hasChannels = (...counts) =>
    maps.find(({ shape }) => counts.includes(shape.at(-3)) || counts.includes(shape.at(-1)));
  const [alpha, image] = [hasChannels(1), hasChannels(3, 4)];
  if (alpha) return draw(canvas, frame, { alpha });
  if (image) return draw(canvas, image);
  if (maps.length > 0) {
    palette ??= await Session.load("models/palette.onnx");
    return draw(canvas, keep((await palette.run({ classes: keep(await argMax(maps[0], -3)) })).image));
  }
  const { values, indices } = await topK(all[0], Math.min(all[0].shape.at(-1), 5));
  const [numbers, best] = await Promise.all([keep(indices).read(), keep(values).read("float32"), draw(canvas, frame)]);
  return { classes: Array.from(numbers, (number, i) => [number, best[i]]) };
}

/** `range` holds the image options of the model's input. */
export async function loadEffect(model, range) {
  // The reference back end compiles nothing, so it is the quick way to see a model's interface.
  const declared = await Session.load(model, { backend: "reference" });
  declared.release();
  const state = stateOf(declared);
  const inputs = declared.inputs.filter(({ name }) => !Object.values(state).includes(name));
  const input = inputs.find(isImage);
  if (!input) throw new Error("This model has no input that looks like an image with 1, 3 or 4 channels.");
  const hasRatio = inputs.some(({ name }) => name === "downsample_ratio");
  const session = await Session.load(model, { images: { [input.name]: input.dtype === "uint8" ? {} : range }, state });
  let size;

  async function show(canvas, source) {
    const kept = [];
    const keep = (tensor) => (kept.push(tensor), tensor);
    try {
      const frame = keep(await toPixels(source));
      if (size !== String(frame.shape)) session.reset();
      size = String(frame.shape);
      const ratio = new Tensor("float32", Float32Array.of(Math.min(MATTING_SIDE / Math.max(...frame.shape), 1)));
      const outputs = await session.run({ [input.name]: frame, ...(hasRatio && { downsample_ratio: ratio }) });
      kept.push(...Object.values(outputs));
      return await present(canvas, frame, outputs, keep);
    } finally {
      for (const tensor of kept) tensor.dispose();
    }
  }
  return { show, release: () => session.release() };
}
