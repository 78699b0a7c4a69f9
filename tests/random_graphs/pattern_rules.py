"""Rules for the arrangements of several nodes that the compiler looks for, which single rules would seldom draw."""

import math

import numpy as np
from drawn_graph import Value
from graph_builder import BOOL, INT64, Builder, each, need, static, with_dim
from summing_rules import WITH_AXES, sum_of_products


def _projected(g: Builder, x: Value, weights: Value) -> Value:
    return sum_of_products(g, "MatMul", x, weights, None, static(x.shape[-1]), (*x.shape[:-1], weights.shape[1]))


def _part(g: Builder, x: Value, axis: int, length: int) -> Value:
    start = g.choice([0, g.randint(0, static(x.shape[axis]) - length)])
    return g.apply(
        "Slice", x, *map(g.ints, (start, start + length, axis)), shape=with_dim(x.shape, axis, g.dim(length))
    )


def _dequantised(g: Builder, rows: int, columns: int) -> Value:
    block = g.choice([0, 4, 16, 32])
    sizes = [math.ceil(rows / block), columns] if block else [columns]
    codes = g.weight(np.dtype(g.choice(["int8", "uint8"])), [rows, columns])
    scales = g.constant((2.0 ** -g.arrays.integers(2, 5, sizes)).astype(np.float32), 1 / 16)
    return g.apply(
        "DequantizeLinear",
        codes,
        scales,
        g.weight(codes.dtype, sizes),
        dtype=scales.dtype,
        bound=18 * scales.bound,
        grid=scales.grid,
        axis=0 if block else 1,
        block_size=block,
    )


def sibling_projections(g: Builder) -> None:
    x = g.pick("f", WITH_AXES)
    inner, quantises = static(x.shape[-1]), g.choice([0, 0, 0.5, 1]) if x.dtype == np.float32 else 0

    def projection(columns: int) -> Value:
        weights = _dequantised(g, inner, columns) if g.chance(quantises) else g.weight(x.dtype, [inner, columns], inner)
        return _projected(g, x, weights)

    if g.chance(0.3):
        gate, scaled = map(projection, [4 * g.size()] * 2)
        g.apply("Mul", gate, scaled, bound=gate.bound * scaled.bound, grid=gate.grid * scaled.grid, bilinear=True)
        return
    for _ in range(g.randint(2, 4)):
        projection(g.size() * g.choice([4, 4, 4, 1]))


def shared_weights(g: Builder) -> None:
    """One table, read whole or in part by products and lookups."""
    x = g.pick("f", WITH_AXES)
    inner, columns, is_transposed = static(x.shape[-1]), g.size(0.8), g.chance(0.6)
    rows = inner + g.choice([0, 0, 0, 3])
    table = g.weight(x.dtype, [columns, rows] if is_transposed else [rows, columns], inner)
    for _ in range(g.randint(1, 3)):
        weights = g.apply("Transpose", table, shape=table.shape[::-1]) if is_transposed else table
        weights = _part(g, _part(g, weights, 0, inner), 1, g.choice([columns, g.randint(1, columns)]))
        _projected(g, x if g.chance(0.5) else g.feed(x.dtype, x.shape), weights)
    if g.chance(0.6):
        indices = g.feed(INT64, (g.any_dim(),), (0, static(table.shape[0]) - 1))
        g.apply("Gather", table, indices, shape=with_dim(table.shape, 0, *indices.shape))


def dense_convolution(g: Builder) -> None:
    """With 3x3 taps and a stride of 1, and often after an upsampling."""
    x = g.pick("f", [4])
    if g.chance(0.5):
        shape = (*x.shape[:2], *(each(lambda n: 2 * n, dim) for dim in x.shape[2:]))
        x = g.apply("Resize", x, None, g.constant(np.array([1, 1, 2, 2], np.float32)), shape=shape)
    channels, filters = static(x.shape[1]), g.size()
    pads = g.choice([[1] * 4, [0] * 4, [g.randrange(3) for _ in range(4)]])
    sizes = [tuple(n + sum(pads[axis::2]) - 2 for n in x.shape[2 + axis]) for axis in range(2)]
    need(min(map(min, sizes)) > 0)
    weights = g.weight(x.dtype, [filters, channels, 3, 3], 9 * channels)
    sum_of_products(g, "Conv", x, weights, None, 9 * channels, (x.shape[0], g.dim(filters), *sizes), pads=pads)


def group_norm(g: Builder) -> None:
    """As exporters decompose it."""
    x = g.pick("f", [3, 4])
    channels = static(x.shape[1])
    groups = g.choice([n for n in range(1, channels + 1) if channels % n == 0])
    members = each(lambda *sizes: math.prod(sizes) // groups, *x.shape[1:])
    rows = g.apply("Reshape", x, g.ints(0, groups, -1), shape=(x.shape[0], g.dim(groups), members))
    weights = (g.weight(x.dtype, [groups]) for _ in range(2))
    rows = g.apply("InstanceNormalization", rows, *weights, bound=8 * x.bound + 8, grid=0, gain=8, epsilon=0.5)
    sizes = g.apply("Shape", x, shape=g.dims(x.rank), dtype=INT64, bound=1e5, grid=1)
    g.apply("Reshape", rows, sizes, shape=x.shape)


def masked_attention(g: Builder) -> None:
    """Over a cache that grows, with keys that heads may share."""
    query = g.pick("f", [4])
    batch, heads, rows, depth = query.shape
    shared = g.choice([heads, g.dim(1)])
    past = g.any_dim()
    length = each(lambda a, b: a + b, past, rows)

    def cache() -> Value:
        parts = g.feed(query.dtype, (batch, shared, past, depth)), g.partner(query.dtype, (batch, shared, rows, depth))
        bound, grid = max(part.bound for part in parts), min(part.grid for part in parts)
        return g.apply("Concat", *parts, shape=(batch, shared, length, depth), bound=bound, grid=grid, axis=2)

    keys = g.apply("Transpose", cache(), shape=(batch, shared, depth, length), perm=[0, 1, 3, 2])
    scores = sum_of_products(g, "MatMul", query, keys, None, max(depth), (batch, heads, rows, length))
    if g.chance(0.5):
        visible = g.feed(BOOL, g.broadcasting(scores.shape))
    else:
        sizes = g.apply("Shape", scores, shape=g.dims(2), dtype=INT64, bound=1e5, grid=1, start=2)
        visible = g.apply("Expand", g.number(BOOL, 1), sizes, shape=(rows, length))
        visible = g.apply("Trilu", visible, g.number(INT64, g.randint(-1, max(past))), upper=int(g.chance(0.2)))
    floor = g.number(query.dtype, -64)
    scores = g.apply(
        "Where", visible, scores, floor, shape=scores.shape, dtype=scores.dtype, bound=scores.bound + 64, grid=0
    )
    shares = g.apply("Softmax", scores, bound=1, grid=0, gain=2, axis=-1)
    sum_of_products(g, "MatMul", shares, cache(), None, max(length), query.shape)


WEIGHTS = {sibling_projections: 2, shared_weights: 2, dense_convolution: 3, group_norm: 2, masked_attention: 2}
