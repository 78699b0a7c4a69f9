"""Rules for operators that combine many elements: reductions, normalisations, products and windows."""

import math
from typing import Any

import numpy as np
from drawn_graph import Dim, Shape, Step, Value
from graph_builder import INT64, Builder, most_elements, need, static, with_dim

WITH_AXES = (1, 2, 2, 3, 3, 4, 4, 5)
IMAGES = (3, 4, 4, 4, 4, 4, 5)
MAX_PRODUCTS = 3_000_000


def reduce(g: Builder) -> None:
    x = g.pick("fi", WITH_AXES)
    need(x.dtype.itemsize > 2 or x.is_real)
    axes, keep = g.sample(range(x.rank), g.choice([1, g.randint(1, x.rank)])), g.randrange(2)
    shape = tuple(g.dim(1) if axis in axes else dim for axis, dim in enumerate(x.shape) if keep or axis not in axes)
    count = most_elements(tuple(x.shape[axis] for axis in axes))
    options: dict[str, dict[str, Any]] = {"Sum": {"bound": x.bound * count, "gain": count}, "Max": {}, "Min": {}}
    if x.is_real:
        options["Mean"] = {"grid": 0}
        options["L2"] = {"bound": x.bound * count, "grid": 0, "gain": math.sqrt(count)}
        options["LogSumExp"] = {"bound": x.bound + 12, "grid": 0}
    name = g.choice(list(options))
    g.apply(
        f"Reduce{name}",
        x,
        g.ints(*(g.spelled(axis, x.rank) for axis in axes)),
        shape=shape,
        keepdims=keep,
        **options[name],
    )


def rank_elements(g: Builder) -> None:
    x = g.pick("fi", WITH_AXES, exact=True)
    axis = g.axis(x)
    if g.chance(0.5):
        shape = with_dim(x.shape, axis, g.dim(1))
        g.apply(
            g.choice(["ArgMax", "ArgMin"]),
            x,
            shape=shape,
            dtype=INT64,
            bound=max(x.shape[axis]),
            axis=axis,
            select_last_index=g.randrange(2),
        )
        return
    count = g.randint(1, min(x.shape[axis]))
    shape = with_dim(x.shape, axis, g.dim(count))
    outputs = g.value(x.dtype, shape, x.bound, x.grid), g.value(INT64, shape, max(x.shape[axis]), 1)
    g.add(Step("TopK", (x, g.ints(count)), outputs, {"axis": axis, "largest": g.randrange(2)}))


def cumulative_sum(g: Builder) -> None:
    x = g.pick("fi", WITH_AXES)
    need(x.dtype.itemsize > 2 or x.is_real)
    axis = g.axis(x)
    count = max(x.shape[axis])
    g.apply(
        "CumSum",
        x,
        g.number(INT64, axis),
        bound=x.bound * count,
        gain=count,
        exclusive=g.randrange(2),
        reverse=g.randrange(2),
    )


def softmax(g: Builder) -> None:
    x = g.pick("f", WITH_AXES)
    op_type = g.choice(["Softmax", "Softmax", "LogSoftmax"])
    g.apply(
        op_type,
        x,
        bound=1 if op_type == "Softmax" else 2 * x.bound + 12,
        grid=0,
        gain=2,
        axis=g.choice([-1, g.axis(x)]),
    )


def normalize(g: Builder) -> None:
    """A large epsilon keeps a small variance from magnifying errors."""
    x = g.pick("f", range(2, 6))
    op_type = g.choice(["Layer", "Batch", "Batch"] + ["Instance"] * (x.rank > 2))
    size = static(x.shape[-1 if op_type == "Layer" else 1])
    weights = [g.weight(x.dtype, [size]) for _ in range(3 if op_type == "Batch" else 2)]
    if op_type == "Batch":
        weights.append(g.constant(g.arrays.integers(1, 5, size).astype(x.dtype)))
    g.apply(
        f"{op_type}Normalization",
        x,
        *weights,
        bound=8 * x.bound + 8,
        grid=0,
        gain=2 if op_type == "Batch" else 8,
        epsilon=0.5,
    )


def normalize_by_hand(g: Builder) -> None:
    """As exporters decompose it, over any axis."""
    x = g.pick("f", WITH_AXES)
    axis = g.choice([x.rank - 1, g.axis(x)])

    def mean(value: Value) -> Value:
        return g.apply("ReduceMean", value, g.ints(axis), shape=with_dim(x.shape, axis, g.dim(1)), grid=0)

    centred = g.apply("Sub", x, mean(x), bound=2 * x.bound, grid=0) if g.chance(0.6) else x
    squares = g.apply("Mul", centred, centred, bound=centred.bound**2, grid=0, bilinear=True)
    spread = g.apply("Sqrt", g.apply("Add", mean(squares), g.number(x.dtype, 1), bound=squares.bound + 1))
    g.apply("Div", centred, spread, grid=0, gain=min(max(centred.bound, 1), math.sqrt(max(x.shape[axis]))))


def sum_of_products(
    g: Builder, op_type: str, x: Value, y: Value, bias: Value | None, terms: int, shape: Shape, **attributes: Any
) -> Value:
    need(most_elements(shape) * terms <= MAX_PRODUCTS)
    bound, grid = (
        x.bound * y.bound * terms + (bias.bound if bias else 0),
        min(x.grid * y.grid, bias.grid if bias else 1),
    )
    if g.expects_winograd and op_type == "Conv" and y.shape[2:] == g.dims(3, 3):
        # Its transforms round even where the plain sum would not.
        grid = 0
    return g.apply(
        op_type,
        x,
        y,
        *([bias] if bias else []),
        shape=shape,
        bound=bound,
        grid=grid,
        gain=terms,
        bilinear=True,
        **attributes,
    )


def matmul(g: Builder) -> None:
    x = g.pick("fi", WITH_AXES)
    need(x.is_real or x.dtype.itemsize > 2)
    inner, columns = x.shape[-1], g.dim(g.size(0.6))
    if len(set(inner)) == 1 and g.chance(0.6):
        y = g.weight(x.dtype, [inner[0], columns[0]], inner[0])
    else:
        columns = g.any_dim()
        y = g.partner(x.dtype, (*g.broadcasting(x.shape[:-2]), inner, columns))
    sum_of_products(g, "MatMul", x, y, None, max(inner), (*x.shape[:-1], columns))


def gemm(g: Builder) -> None:
    x = g.pick("f", [2])
    flip_x, flip_y, columns = g.randrange(2), g.randrange(2), g.size(0.6)
    rows, inner = x.shape[::-1] if flip_x else x.shape
    y = g.weight(x.dtype, [columns, static(inner)] if flip_y else [static(inner), columns], inner[0])
    sum_of_products(
        g, "Gemm", x, y, g.weight(x.dtype, [columns]), inner[0], (rows, g.dim(columns)), transA=flip_x, transB=flip_y
    )


def integer_matmul(g: Builder) -> None:
    x = g.pick("iu", range(2, 5))
    need(x.dtype.itemsize == 1)
    inner, columns = static(x.shape[-1]), g.size(0.6)
    y = g.weight(np.dtype(g.choice(["int8", "uint8"])), [inner, columns])
    zeros = g.number(x.dtype, g.randrange(5)), g.number(y.dtype, g.randrange(5))
    g.apply(
        "MatMulInteger",
        x,
        y,
        *zeros,
        shape=(*x.shape[:-1], g.dim(columns)),
        dtype=np.dtype(np.int32),
        bound=(x.bound + 5) * 14 * inner,
    )


def attention(g: Builder) -> None:
    query = g.pick("f", [3, 4])
    *batch, rows, depth = query.shape
    length = g.any_dim()
    need(min(length) > 0)
    keys, values = g.partner(query.dtype, (*batch, depth, length)), g.partner(query.dtype, (*batch, length, depth))
    scores = sum_of_products(g, "MatMul", query, keys, None, max(depth), (*batch, rows, length))
    scores = g.apply("Mul", scores, g.number(query.dtype, 0.25), grid=scores.grid / 4, bilinear=True)
    if g.chance(0.5):
        bias = g.partner(query.dtype, g.broadcasting(scores.shape))
        scores = g.apply("Add", scores, bias, bound=scores.bound + bias.bound, grid=min(scores.grid, bias.grid))
    shares = g.apply("Softmax", scores, bound=1, grid=0, gain=2, axis=-1)
    sum_of_products(g, "MatMul", shares, values, None, max(length), query.shape)


def _window(g: Builder, rank: int) -> dict[str, list[int]]:
    size = g.choice([1, 1, 2, 3, 3, 3, 5, 7] if rank < 3 else [1, 2, 3])
    kernel = [size if g.chance(0.8) else g.randint(1, 4) for _ in range(rank)]
    return {
        "kernel_shape": kernel,
        "strides": [g.choice([1, 1, 1, 2, 2, 3])] * rank if g.chance(0.8) else [g.randint(1, 3) for _ in kernel],
        "dilations": [g.choice([1, 1, 1, 2])] * rank,
        "pads": [size // 2 if g.chance(0.7) else g.randrange(size) for size in 2 * kernel],
    }


def _windows_along(sizes: Shape, window: dict[str, list[int]], transposed: bool = False) -> list[Dim]:
    dims = []
    for axis, dim in enumerate(sizes):
        stride, padding = window["strides"][axis], sum(window["pads"][axis :: len(sizes)])
        span = (window["kernel_shape"][axis] - 1) * window["dilations"][axis] + 1 - padding
        dims.append(tuple((n - 1) * stride + span if transposed else (n - span) // stride + 1 for n in dim))
        need(min(dims[-1]) > 0)
    return dims


def convolution(g: Builder) -> None:
    x = g.pick("f", IMAGES)
    channels, transposed = static(x.shape[1]), g.chance(0.15)
    groups = g.choice([1, 1, 1, channels, g.choice([n for n in range(1, channels + 1) if channels % n == 0])])
    filters = groups * (g.size(0.5) if groups == 1 else g.choice([1, 1, 1, 2, 3]))
    window: dict[str, Any] = _window(g, x.rank - 2)
    terms = channels // groups * math.prod(window["kernel_shape"])
    leading = [channels, filters // groups] if transposed else [filters, channels // groups]
    weights = g.weight(x.dtype, leading + window["kernel_shape"], terms)
    bias = g.weight(x.dtype, [filters]) if g.chance(0.7) else None
    shape = x.shape[0], g.dim(filters), *_windows_along(x.shape[2:], window, transposed)
    sum_of_products(
        g, "ConvTranspose" if transposed else "Conv", x, weights, bias, terms, shape, group=groups, **window
    )


def pool(g: Builder) -> None:
    x = g.pick("f", IMAGES)
    averages = g.chance(0.5)
    name, grid = ("AveragePool", 0.0) if averages else ("MaxPool", x.grid)
    if g.chance(0.25):
        g.apply(f"Global{name}", x, shape=x.shape[:2] + g.dims(*[1] * (x.rank - 2)), grid=grid)
        return
    window: dict[str, Any] = _window(g, x.rank - 2)
    # A dilated window could miss a small image altogether.
    need(window["dilations"][0] <= min(map(min, x.shape[2:])))
    shape = (*x.shape[:2], *_windows_along(x.shape[2:], window))
    if averages:
        window["count_include_pad"] = g.randrange(2)
    g.apply(name, x, shape=shape, grid=grid, **window)


WEIGHTS = {
    reduce: 6,
    rank_elements: 2,
    cumulative_sum: 1,
    softmax: 2,
    normalize: 4,
    normalize_by_hand: 1,
    matmul: 6,
    gemm: 2,
    integer_matmul: 2,
    attention: 1,
    convolution: 20,
    pool: 6,
}
