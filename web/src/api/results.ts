// The usual work after a model, on the GPU. Each function takes its tensors as they are at the call.
import type { DType } from "../base/dtype.js";
import { deviceOf, type Operator, runOperator } from "../media/operator.js";
import type { ImageSource } from "../media/source.js";
import { toPixels, unwrapped } from "./images.js";
import { Tensor } from "./tensor.js";

/** The options of {@link suppress}. */
export interface SuppressOptions {
  /** Only boxes that score above it count. By default 0.5. */
  readonly minScore?: number;
  /** A box goes if its intersection over union with a better one of its class is above it. By default 0.5. */
  readonly maxOverlap?: number;
  /** The rows of the result. By default 100. */
  readonly limit?: number;
  /** A class to ignore. */
  readonly background?: number;
  /** Whether the boxes are centre x, centre y, width and height, in place of left, top, right and bottom. */
  readonly centred?: boolean;
}

function whole(name: string, value: number, least = -Infinity): number {
  if (Number.isSafeInteger(value) && value >= least) return value;
  throw new RangeError(`${name}: expected a whole number${least > -Infinity ? ` from ${least} up` : ""}, got ${value}`);
}

function scalar(name: string, value: number): Tensor {
  if (typeof value !== "number" || Number.isNaN(value)) throw new RangeError(`${name}: expected a number`);
  return new Tensor("float32", Float32Array.of(value));
}

async function apply(operator: Omit<Operator, "inputs"> & { inputs: Record<string, Tensor> }): Promise<Tensor[]> {
  const inputs = Object.entries(operator.inputs).map(([name, value]) => {
    if (!(value instanceof Tensor)) throw new TypeError(`${name}: expected a Tensor`);
    return [name, value.storage] as const;
  });
  const outputs = await runOperator({ ...operator, inputs: Object.fromEntries(inputs) });
  return outputs.map((output) => new Tensor(output.dtype, output));
}

/** The `k` largest along an axis, from the largest down, and where they are. */
export async function topK<T extends DType>(
  tensor: Tensor<T>,
  k: number,
  axis = -1,
): Promise<{ values: Tensor<T>; indices: Tensor<"int64"> }> {
  const [values, indices] = await apply({
    type: "TopK",
    attributes: { axis: whole("axis", axis) },
    inputs: { tensor, k: new Tensor("int64", BigInt64Array.of(BigInt(whole("k", k, 0)))) },
    outputs: ["values", "indices"],
  });
  return { values: values as Tensor<T>, indices: indices as Tensor<"int64"> };
}

/** Where the first largest element along an axis is. The result lacks that axis. */
export async function argMax(tensor: Tensor, axis = -1): Promise<Tensor<"int64">> {
  const attributes = { axis: whole("axis", axis), keepdims: 0 };
  return (await apply({ type: "ArgMax", attributes, inputs: { tensor } }))[0] as Tensor<"int64">;
}

/**
 * Non-maximum suppression of boxes [1,count,4] with scores [1,count,classes] or [1,count]; a box has its best class.
 * Gives [limit,6]: left, top, right, bottom, score and class, from the best down. Rows left over have the class -1.
 */
export async function suppress(
  boxes: Tensor,
  scores: Tensor,
  options: SuppressOptions = {},
): Promise<Tensor<"float32">> {
  const { minScore = 0.5, maxOverlap = 0.5, limit = 100, background = -1, centred = false } = options;
  const [best] = await apply({
    type: "kiln.BestBoxes",
    attributes: {
      limit: whole("limit", limit, 1),
      background: whole("background", background),
      center_point_box: Number(centred),
    },
    inputs: { boxes, scores, maxOverlap: scalar("maxOverlap", maxOverlap), minScore: scalar("minScore", minScore) },
  });
  return best as Tensor<"float32">;
}

/**
 * Cuts a box out of an image for each row of `boxes`, which starts with left, top, right and bottom as fractions of the
 * image, and resizes it. Gives pixels, uint8[rows,height,width,4].
 */
export async function crop(
  image: Tensor | ImageSource,
  boxes: Tensor,
  { width, height }: { readonly width: number; readonly height: number },
): Promise<Tensor<"uint8">> {
  const attributes = { width: whole("width", width, 1), height: whole("height", height, 1) };
  if (!(boxes instanceof Tensor)) throw new TypeError("boxes: expected a Tensor");
  const held = boxes.held();
  let pixels;
  try {
    pixels = await toPixels(image, { device: deviceOf(unwrapped(image), boxes.storage) });
    const [crops] = await apply({ type: "kiln.CropPixels", attributes, inputs: { pixels, boxes: held } });
    return crops as Tensor<"uint8">;
  } finally {
    pixels?.dispose();
    held.dispose();
  }
}
