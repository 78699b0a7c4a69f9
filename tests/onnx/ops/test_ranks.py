"""Operators on tensors of the highest rank."""

import numpy as np
from casekit import Case, Draw, attributes, check_cases, f32, i64

draw = Draw()
RANK = 32


def shape(rank=RANK, **sizes):
    """Ones, but for axes such as `a3=2`, and for a few at both ends and in the middle."""
    given = {0: 2, 1: 2, rank // 2: 2, rank - 2: 3, rank - 1: 4} | {int(key[1:]): size for key, size in sizes.items()}
    return [given.get(axis, 1) for axis in range(rank)]


X = draw.normal(*shape())
SPATIAL = [1] * (RANK - 4)
EVERY_AXIS = np.arange(RANK)


def on_x(body, **options):
    return Case(body, {"x": X}, **options)


CASES = {
    "chain": on_x("a = Mul(x, x) b = Softmax<axis=16>(a) y = Add(b, x)"),
    "rank_24": Case("a = Relu(x) y = Softmax(a)", {"x": draw.normal(*shape(24))}),
    "many_axes": Case("y = ReduceSum(x)", {"x": draw.normal(*[2, 1] * 14, 1, 1, 1, 3)}),
    "transpose": on_x("y = Transpose(x)"),
    "reduce_all": on_x("y = ReduceLogSumExp(x)"),
    "reduce_some": on_x("y = ReduceMean<keepdims=0>(x, a)", weights={"a": EVERY_AXIS[1:-1]}),
    "arg_max": on_x("y = ArgMax<axis=-2>(x)"),
    "layer_norm": on_x("y = LayerNormalization<axis=1>(x, s)", weights={"s": draw.normal(*shape()[1:])}),
    "instance_norm": on_x("y = InstanceNormalization(x, s, s)", weights={"s": f32(1, 2)}),
    "group_norm": on_x("y = GroupNormalization<num_groups=1>(x, s, s)", weights={"s": f32(1, 2)}),
    "mat_mul": on_x("y = MatMul(x, w)", weights={"w": draw.normal(4, 5)}),
    "attention": on_x(
        f"t = Transpose{attributes(perm=[*range(30), 31, 30])}(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)"
    ),
    "einsum": on_x('y = Einsum<equation="...ij,...ij->i">(x, x)', expect=[(X * X).reshape(-1, 3, 4).sum((0, 2))]),
    "conv": on_x("y = Conv(x, w)", weights={"w": draw.normal(3, 2, *SPATIAL, 2, 2)}),
    "conv_transpose": on_x("y = ConvTranspose(x, w)", weights={"w": draw.normal(2, 3, *SPATIAL, 2, 2)}),
    "max_pool": on_x(
        f"y = MaxPool{attributes(kernel_shape=[*SPATIAL, 1, 2])}(x)", expect=[np.maximum(X[..., :-1], X[..., 1:])]
    ),
    "global_pool": on_x("y = GlobalAveragePool(x)", expect=[X.mean(tuple(range(2, RANK)), keepdims=True)]),
    "cum_sum": on_x("y = CumSum(x, a)", weights={"a": np.int64(-2)}),
    "top_k": on_x("y, i = TopK(x, k)", weights={"k": i64(2)}, outputs="y, i"),
    "concat": on_x("a, b = Split<axis=-1, num_outputs=2>(x) y = Concat<axis=16>(b, a)"),
    "tile": on_x("y = Tile(x, r)", weights={"r": i64(*shape(a0=1, a1=1, a30=1, a31=2))}),
    "pad": on_x("y = Pad(x, p)", weights={"p": i64(*[0] * 29, 1, 1, 1, *[0] * 31, 2)}),
    "resize": on_x("y = Resize(x, , s)", weights={"s": f32(*[1] * 31, 2)}, expect=[X.repeat(2, -1)]),
    "gather_elements": Case("y = GatherElements<axis=-1>(x, i)", {"x": X, "i": draw.integers(0, 4, *shape())}),
    "scatter_elements": Case(
        'y = ScatterElements<axis=-1, reduction="add">(x, i, x)', {"x": X, "i": draw.integers(0, 4, *shape())}
    ),
    "scatter_overwriting": Case("y = ScatterElements<axis=-1>(x, i, x)", {"x": X, "i": draw.integers(0, 4, *shape())}),
    "scatter_nd": Case("y = ScatterND(x, i, u)", {"x": X, "i": i64(1).reshape(1, 1), "u": X[:1]}),
    "non_zero": on_x("a = Relu(x) y = NonZero(a)"),
    "one_hot": Case(
        "y = OneHot(i, d, v)", {"i": draw.integers(0, 3, *shape(31))}, weights={"d": i64(3), "v": f32(0, 1)}
    ),
}

test_ranks = check_cases(CASES)
