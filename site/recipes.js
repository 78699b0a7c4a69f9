// Makes seeded weights and inputs, bit for bit as Recipe in tools/site_workloads.py does.
import { ARRAYS } from "./bench/common.js";

/** The `i`th of a seed's numbers, from 0 to below 1. */
export function randomUnit(i, seed) {
  let bits = Math.imul((i + (seed << 24)) ^ seed, 0x9e3779b1);
  bits = Math.imul(bits ^ (bits >>> 15), 0x85ebca6b);
  return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
}

function fill(values, { type, limit, seed }) {
  for (let i = 0; i < values.length; i++) {
    const unit = randomUnit(i, seed);
    if (type === "float32") values[i] = (2 * unit - 1) * limit;
    else values[i] = type === "int64" ? BigInt(Math.floor(unit * limit)) : unit * limit;
  }
}

/** The numbers of each recipe, one after the other. */
export function make(recipes) {
  const bytesOf = ({ type, count }) => count * ARRAYS[type].BYTES_PER_ELEMENT;
  const file = new ArrayBuffer(recipes.reduce((sum, recipe) => sum + bytesOf(recipe), 0));
  let offset = 0;
  for (const recipe of recipes) {
    fill(new ARRAYS[recipe.type](file, offset, recipe.count), recipe);
    offset += bytesOf(recipe);
  }
  return file;
}
