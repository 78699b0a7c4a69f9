import type { Core } from "../bridge/core.js";
import { about } from "../base/errors.js";

/** How an input or output relates to pixels. The model's value is `(byte * scale - mean) / deviation`. */
export interface ImageOptions {
  readonly order?: "rgb" | "bgr";
  /** By default, as the shape suggests. */
  readonly layout?: "auto" | "channels-first" | "channels-last";
  /** By default 1 for a model's integers, and otherwise 1/255. */
  readonly scale?: number;
  /** One for all colours, or three in the model's order. */
  readonly mean?: number | readonly number[];
  readonly deviation?: number | readonly number[];
  /** For an input of another aspect ratio than the model's. */
  readonly fit?: "stretch" | "crop" | "letterbox";
  /** The byte in a letterbox's bars. */
  readonly padding?: number;
  /** The size to resize an input to where the model leaves it open; by default the image's own. */
  readonly width?: number;
  readonly height?: number;
}

function choice(name: string, value: string | undefined, choices: string[]): number {
  const position = value === undefined ? 0 : choices.indexOf(value);
  if (position < 0) throw new RangeError(`${name}: expected one of "${choices.join('", "')}", got "${String(value)}"`);
  return position;
}

/** NaN stands for one that is left out. */
function number(name: string, value: number | undefined, isValid = Number.isFinite): number {
  if (value !== undefined && !isValid(value)) throw new RangeError(`${name}: ${value} is not allowed`);
  return value ?? NaN;
}

function colours(name: string, value: number | readonly number[]): readonly number[] {
  const three = typeof value === "number" ? [value, value, value] : [...value];
  if (three.length !== 3) throw new RangeError(`${name}: expected one number or three, got ${three.length}`);
  return three.map((one) => number(name, one));
}

/** In the order in which `describeImage` reads them. */
function numbersOf(options: ImageOptions): number[] {
  const { order, layout, fit, scale, padding = 0, width, height, mean = 0, deviation = 1, ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown) throw new TypeError(`there is no option "${unknown}"`);
  return [
    choice("order", order, ["rgb", "bgr"]),
    choice("layout", layout, ["auto", "channels-first", "channels-last"]),
    choice("fit", fit, ["stretch", "crop", "letterbox"]),
    number("scale", scale),
    number("padding", padding),
    number("width", width, Number.isSafeInteger),
    number("height", height, Number.isSafeInteger),
    ...colours("mean", mean),
    ...colours("deviation", deviation),
  ];
}

/** Checks the options, and returns the call that hands them to the core for its next load. */
export function imageSettings(images: Readonly<Record<string, ImageOptions>> = {}): (core: Core) => void {
  const settings = Object.entries(images).map(([name, options]) => {
    try {
      return { name: new TextEncoder().encode(name), numbers: numbersOf(options) };
    } catch (error) {
      throw about(`image "${name}"`, error);
    }
  });
  return (core) => {
    for (const { name, numbers } of settings) {
      core.putShape(numbers, name);
      core.call("describeImage", name.length);
    }
  };
}
