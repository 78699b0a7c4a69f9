// Works out from the shapes of an image model's outputs what they are, and shows them. Each reader gives what it has
// found, or nothing if the outputs are not of its kind.
import { paint } from "../canvas.js";
import { argMax, Session, suppress, topK } from "../kiln/index.js";
import { backend } from "../shell.js";
import { typeOf } from "../types.js";

/** By how much a map's proportions may differ from those of the model's input. */
const MOST_STRETCH = 2;
/** Corners beyond this are in pixels of the model's input, and others in fractions of it. */
const MOST_FRACTION = 2;

/** Colours the classes of a segmentation. */
let palette;

async function readBoxes(tensors, { canvas, frame, sides: [height, width], keep }) {
  const corners = tensors.find(({ shape }) => shape.length === 3 && shape[0] === 1 && shape[2] === 4);
  const scores = corners && tensors.find((other) => other !== corners && other.shape[1] === corners.shape[1]);
  if (!scores) return undefined;
  const best = keep(await suppress(corners, scores, { background: scores.shape[2] > 1 ? 0 : -1, maxOverlap: 0.3 }));
  const [rows] = await Promise.all([best.read(), paint(canvas, frame)]);
  const boxes = Array.from({ length: best.shape[0] }, (_, i) => rows.subarray(6 * i, 6 * i + 6))
    .filter((row) => row[5] >= 0)
    .map((row) => row.subarray(0, 4))
    .map((box) => (Math.max(...box) > MOST_FRACTION ? box.map((at, i) => at / (i % 2 ? height : width)) : box));
  return { kind: boxes.length === 1 ? "1 box" : `${boxes.length} boxes`, boxes };
}

/** Where a tensor has its channels, if two of its axes have about the proportions of `sides`. */
function asMap(tensor, [height, width]) {
  const { shape } = tensor;
  if (shape.length !== 3 && !(shape.length === 4 && shape[0] === 1)) return [];
  const layouts = [-3, -1].map((axis) => {
    const [rows, columns] = shape.slice(-3).toSpliced(axis, 1);
    const ratio = (rows * width) / (columns * height);
    const stretch = Math.min(rows, columns) > 1 ? Math.max(ratio, 1 / ratio) : Infinity;
    return { tensor, axis, channels: shape.at(axis), stretch };
  });
  const [best] = layouts.filter(({ stretch }) => stretch <= MOST_STRETCH).sort((a, b) => a.stretch - b.stretch);
  return best ?? [];
}

async function readMap(tensors, { canvas, frame, sides, keep }) {
  const maps = tensors.flatMap((tensor) => asMap(tensor, sides));
  const withChannels = (...counts) => maps.find(({ channels }) => counts.includes(channels))?.tensor;
  const [alpha, image] = [withChannels(1), withChannels(3, 4)];
  if (alpha) return paint(canvas, frame, { alpha }).then(() => ({ kind: "a mask" }));
  if (image) return paint(canvas, image).then(() => ({ kind: "a picture" }));
  if (maps[0]?.tensor.shape.length !== 4) return undefined;
  palette ??= await Session.load("models/palette.onnx", { backend: await backend });
  const classes = keep(await argMax(maps[0].tensor, maps[0].axis));
  await paint(canvas, keep((await palette.run({ classes })).image));
  return { kind: "a segmentation" };
}

async function readClasses([scores], { canvas, frame, keep }) {
  const isList = [2, 4].includes(scores.shape.length) && scores.shape.toSpliced(1, 1).every((size) => size === 1);
  if (!isList) return undefined;
  const { values, indices } = await topK(scores, Math.min(scores.shape[1], 5), 1);
  const [numbers, best] = await Promise.all([keep(indices).read(), keep(values).read("float32"), paint(canvas, frame)]);
  return { kind: "classes", classes: Array.from(numbers, (number, i) => [number, best[i]]) };
}

/**
 * Draws the outputs, and gives their `kind` and any `boxes` or `classes`. In `scene`, `sides` are the height and width
 * of the model's input, and `keep` disposes of a tensor after the frame.
 */
export async function showOutputs(outputs, scene) {
  for (const read of [readBoxes, readMap, readClasses]) {
    const found = await read(Object.values(outputs), scene);
    if (found) return found;
  }
  const got = Object.entries(outputs).map(([name, tensor]) => `${name} ${typeOf(tensor)}`);
  throw new Error(
    `This page cannot read these outputs: ${got.join(", ")}. It reads a picture, a mask or a map of classes in the ` +
      "input's proportions; corners of boxes [1,n,4] with their scores; or scores of classes [1,n].",
  );
}
