// What weights.test.js uses inside the page. The model is that of weights_models.py.
import { collectGarbage } from "../support/page.js";

const SIDE = 96;
const weightAt = (row, column) => (row * SIDE + column) % 11;
const matrix = (element) => Float32Array.from({ length: SIDE * SIDE }, (_, i) => element((i / SIDE) | 0, i % SIDE));

/** Whether each of the model's branches is right, for a `session` of Kiln's API or of ONNX Runtime's. */
export async function isRight({ Tensor }, session) {
  const flag = (value) => new Tensor("bool", Uint8Array.of(value), []);
  const read = (tensor) => tensor.read?.() ?? tensor.data;
  const right = [];
  for (const [packs, copies] of ["10", "00", "01", "10"].map((flags) => Array.from(flags, Number))) {
    const ones = matrix((row, column) => Number(row === column));
    const x = new Tensor("float32", ones, [SIDE, SIDE]);
    const { y, z } = await session.run({ x, packs: flag(packs), copies: flag(copies) });
    const expected = matrix((row, column) => (packs ? weightAt(column, row) : weightAt(row, column)));
    right.push(String(await read(y)) === String(expected) && (await read(z)).every((value, i) => value === -(i % 512)));
  }
  return right.every(Boolean);
}

/** How many of the weakly held objects outlive some garbage collections. */
export async function survivors(references) {
  // Firefox's collection for tests leaves even a Blob that nothing has ever referred to.
  const counts = (object) => object && !(globalThis.TestUtils && object instanceof Blob);
  const alive = () => references.filter((reference) => counts(reference.deref())).length;
  // A Blob lives as long as a read of it, which may outlast the load.
  for (let i = 0; i < 50 && alive() > 0; i++) {
    await new Promise((resolve) => setTimeout(resolve, 10 * i));
    await collectGarbage();
  }
  return alive();
}
