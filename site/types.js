/** Writes the type of a tensor, or of what a model declares, as "float32[batch,3,?]". */
export function typeOf({ dtype, shape }) {
  const sizes = shape?.map((axis) => (typeof axis === "number" ? axis : (axis.size ?? (axis.name || "?"))));
  return `${dtype ?? "tensor"}[${sizes ?? "..."}]`;
}
