"""Writes float16 products, convolutions and attentions of sizes that fit no subgroup matrix: `matrix_cases.py OUT`."""

import sys
from pathlib import Path

import numpy as np
from casekit import Case, Draw, i32

draw = Draw()


def half(*shape, scale=1.0):
    return (draw.normal(*shape) * scale).astype(np.float16)


def attention(heads, queries, keys, size, values):
    tensors = {"q": half(heads, queries, size, scale=size**-0.5), "k": half(heads, keys, size)}
    return Case(
        "t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) l = Add(s, bias) p = Softmax(l) y = MatMul(p, v)",
        tensors | {"v": half(heads, keys, values), "bias": half(queries, keys)},
    )


CASES = {
    "product": Case("p = MatMul(x, w) y = Relu(p)", {"x": half(2, 37, 70)}, weights={"w": half(70, 45, scale=0.1)}),
    "large-tile": Case("y = MatMul(x, w)", {"x": half(100, 518)}, weights={"w": half(518, 150, scale=0.04)}),
    "widest-tile": Case("y = MatMul(x, w)", {"x": half(110, 514)}, weights={"w": half(514, 254, scale=0.04)}),
    "split-sum": Case("y = MatMul(x, w)", {"x": half(9, 1030)}, weights={"w": half(1030, 36, scale=0.03)}),
    "sum-past-float16": Case(
        "p = MatMul(x, w) y = Mul(p, small)",
        {"x": np.full((5, 128), 200, np.float16)},
        weights={"w": np.full((128, 32), 100, np.float16), "small": np.float16(2**-12)},
    ),
    "convolution": Case(
        "y = Conv<pads=[1,0,1,2], strides=[2,1]>(x, w, b)",
        {"x": half(1, 19, 13, 11)},
        weights={"w": half(34, 19, 3, 3, scale=0.1), "b": half(34)},
    ),
    "attention": attention(3, 70, 131, 64, 64),
    "odd-attention": attention(2, 33, 50, 22, 70),
    "split-attention": attention(1, 9, 700, 40, 40),
    "causal-attention": Case(
        "y, pk, pv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(q, k, v, , , last, total)",
        {"q": half(1, 150, 128), "k": half(1, 150, 64), "v": half(1, 150, 64)},
        weights={"last": i32(149), "total": i32(150)},
        outputs="y, pk, pv",
    ),
}

if __name__ == "__main__":
    for name, case in CASES.items():
        case.save(Path(sys.argv[1], name))
