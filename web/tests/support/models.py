"""Writes the models of the browser tests: `python models.py OUT`."""

import sys
from pathlib import Path

import media_models
import numpy as np
import onnx
import onnx.parser
from diffusion import write_diffusion
from onnx import numpy_helper


def powers(count):
    """Each output is a higher power of its own input, and so has a longer shader."""
    inputs = ", ".join(f"float[{4 * i + 4}] p{i}_0" for i in range(count))
    outputs = ", ".join(f"float[?] p{i}_{i + 1}" for i in range(count))
    nodes = " ".join(f"p{i}_{k + 1} = Mul(p{i}_{k}, p{i}_0)" for i in range(count) for k in range(i + 1))
    return f"({inputs}) => ({outputs}) {{ {nodes} }}"


GRAPHS = {
    "running_sum": "(float[1] x, float[1] state) => (float[1] next, float[1] sum) { next = Add(state, x) sum = Abs(next) }",
    "double": "(float[n] x) => (float[n] y) { y = Add(x, x) }",
    "sum_and_product": "(float[rows, 2] a, float[rows, 2] b) => (float[rows, 2] sum, float[rows, 2] product)"
    "{ sum = Add(a, b) product = Mul(a, b) }",
    "accumulate": "(float[4] x, float[4] state) => (float[4] next) <float half = {0.5}>"
    "{ decayed = Mul(state, half) next = Add(decayed, x) }",
    "append": "(float[1, 2] x, float[length, 2] past) => (float[?, 2] present) { present = Concat<axis = 0>(past, x) }",
    "append_to_rows": "(float[2, 1] x, float[2, length] past) => (float[2, ?] present)"
    "{ present = Concat<axis = 1>(past, x) }",
    "bytes": "(uint8[n] x) => (uint8[n] y, int8[n] signed) { y = Add(x, x) signed = Cast<to = 3>(x) }",
    "half": "(float16[n] x) => (float16[n] y) { y = Mul(x, x) }",
    "reshape": "(float[6] x, int64[2] shape) => (float[?, ?] y, int64[2] dims) { r = Reshape(x, shape) y = Neg(r) dims = Shape(r) }",
    "non_zero": "(float[n] x) => (int64[1, ?] where) { positive = Relu(x) where = NonZero(positive) }",
    "float64": "(double[2] x) => (double[2] y) { y = Sqrt(x) }",
    "recurrent": "(float[4] x, float[4] state) => (float[4] next) { [root] r = Sqrt(state) next = Add(r, x) }",
    "loop": '(float[2] x, int64 count) => (float[2] y) { y = Loop(count, "", x)'
    "<body = b (int64 i, bool go, float[2] v) => (bool go, float[2] w) { w = Neg(v) }> }",
    "lookup": "(int64[n] i) => (float[n] y) <float[3] table = {10, 20, 30}> { [lookup] y = Gather(table, i) }",
    "tally": "(int64[1] i, float[1] state) => (float[1] next, float[1] total) <float[3] table = {10, 20, 30}>"
    "{ [lookup] y = Gather(table, i) next = Add(state, y) total = Relu(next) }",
    "heavy": "(float[n, 1] x, float[m] steps) => (float[n, 1] y) <int64[1] axis = {1}>"
    "{ sums = Add(x, steps) y = ReduceMax(sums, axis) }",
    "random": "(float[4] x) => (float[4] y, float[4] seeded)"
    "{ y = RandomNormalLike(x) seeded = RandomNormalLike<seed = 1.0>(x) }",
    "spread": "(float[1] x) => (float[1] small, float[2000000] large) <int64[1] size = {2000000}>"
    "{ small = Neg(x) large = Expand(small, size) }",
    "deep": "(float[4, 4] x) => (float[4, 4] y) { v0 = Identity(x) "
    + "".join(f"v{i + 1} = MatMul(v{i}, x) " for i in range(30))
    + "y = Identity(v30) }",
    "product": "(float[n, 128] x, float[128, 128] w) => (float[n, 128] y) { y = MatMul(x, w) }",
    "running_totals": "(float[n, 1] x, float[1, n] w) => (float[n] y) <int64 along = {1}, int64[1] axes = {1}>"
    "{ square = Mul(x, w) totals = CumSum(square, along) y = ReduceMax<keepdims = 0>(totals, axes) }",
    "square": "(float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }",
    "grow": "(float[n] x) => (float[n] y) { [grow] y = Exp(x) }",
    "unknown": "(float[2] x) => (float[2] y) { y = Frobnicate(x) }",
    "weighted": "(float[1] x) => (float[?] y) { y = Add(x, ramp) }",
    "powers": powers(20),
    "by_rate": "(float[2] x, int64 rate) => (float[2] y) { divisor = Cast<to = 1>(rate) y = Div(x, divisor) }",
    # Its next token is the sum of all so far and of the encoder's output, modulo 16.
    "summing_decoder": "(int64[1, new] input_ids, float[1, past] past_sums, float[1, 1] encoder_hidden_states)"
    "=> (float[1, new, 16] logits, float[1, all] present_sums) <int64 along = {1}, int64[1] axes = {1},"
    "int64[1] last = {2}, float sixteen = {16}, float[16] ids = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}>"
    "{ values = Gather(ids, input_ids) present_sums = Concat<axis = 1>(past_sums, values)"
    "earlier = ReduceSum(past_sums, axes) own = CumSum(values, along) sums = Sum(earlier, own, encoder_hidden_states)"
    "next = Mod<fmod = 1>(sums, sixteen) column = Unsqueeze(next, last) gaps = Sub(column, ids) far = Abs(gaps)"
    "logits = Neg(far) }",
    "negating_encoder": "(float[1, 1] x) => (float[1, 1] last_hidden_state) { last_hidden_state = Neg(x) }",
    "undeclared": "(float[n, 3] x) => (float[] wide, float[] tall, float[a, b] named, float[] few, float[] same)"
    "<int64[1] zero = {0}, int64[1] ten = {10}> { wide = Concat<axis = 1>(x, x) tall = Concat<axis = 0>(x, x)"
    "named = Neg(wide) few = Slice(x, zero, ten) same = Identity(x) }",
}
# More than the upload ring holds at once, and no multiple of its pieces.
RAMP = np.arange(5_000_003, dtype=np.float32)


def main():
    folder = Path(sys.argv[1])
    write_diffusion(folder)
    for name, graph in (GRAPHS | media_models.GRAPHS).items():
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {name} {graph}')
        if name == "weighted":
            model.graph.initializer.append(numpy_helper.from_array(RAMP, "ramp"))
        onnx.save(model, folder / f"{name}.onnx")
    onnx.save(
        onnx.load(folder / "weighted.onnx"), folder / "external.onnx", save_as_external_data=True, location="ramp.bin"
    )
    media_models.write_media(folder)


if __name__ == "__main__":
    main()
