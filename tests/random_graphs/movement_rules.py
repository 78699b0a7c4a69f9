"""Rules for operators that move elements about."""

import math

import numpy as np
from drawn_graph import Step
from graph_builder import INT64, Builder, each, need, static, with_dim

WITH_AXES = (1, 2, 2, 3, 3, 4, 4, 5)


def transpose(g: Builder) -> None:
    x = g.pick(ranks=range(2, 6), empty=True)
    order = g.sample(range(x.rank), x.rank)
    g.apply("Transpose", x, shape=tuple(x.shape[axis] for axis in order), perm=order)


def merge_axes(g: Builder) -> None:
    x = g.pick(ranks=range(2, 6))
    axis = g.randrange(x.rank - 1)
    shape = (*x.shape[:axis], each(lambda a, b: a * b, *x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
    head, tail = (
        g.apply("Shape", x, shape=g.dims(end - start), dtype=INT64, bound=1e5, start=start, end=end)
        for start, end in ((0, axis), (axis + 2, x.rank))
    )
    target = g.apply("Concat", head, g.ints(-1), tail, shape=g.dims(len(shape)), axis=0)
    del g.pool[-3:]
    g.apply("Reshape", x, target, shape=shape)


def refactor_axes(g: Builder) -> None:
    """Keeps the leading axes, and deals the elements of the others out anew."""
    x = g.pick(ranks=WITH_AXES)
    kept = g.randrange(min(x.rank, 4))
    count = each(lambda *sizes: math.prod(sizes), *x.shape[kept:])
    common = math.gcd(*count)
    factor = g.choice([n for n in range(1, min(common, 300) + 1) if common % n == 0])
    parts = g.sample([(factor, g.dim(factor)), (-1, each(lambda n: n // factor, count))], 2)
    g.apply(
        "Reshape", x, g.ints(*[0] * kept, *(n for n, _ in parts)), shape=(*x.shape[:kept], *(dim for _, dim in parts))
    )


def unit_axes(g: Builder) -> None:
    x = g.pick(empty=True)
    if units := [axis for axis, dim in enumerate(x.shape) if dim == g.dim(1)]:
        axis = g.choice(units)
        g.apply("Squeeze", x, g.ints(g.spelled(axis, x.rank)), shape=with_dim(x.shape, axis))
    else:
        need(x.rank < 5)
        axis = g.randint(0, x.rank)
        g.apply("Unsqueeze", x, g.ints(g.spelled(axis, x.rank + 1)), shape=(*x.shape[:axis], g.dim(1), *x.shape[axis:]))


def slice_axis(g: Builder) -> None:
    x = g.pick(ranks=WITH_AXES)
    axis, step = g.axis(x), g.choice([1, 1, 1, 2, 3, -1, -2])
    start = g.randint(-min(x.shape[axis]), min(x.shape[axis]) - 1) if g.chance(0.5) else (0 if step > 0 else -1)
    end = g.choice([g.randint(-4, max(x.shape[axis])), 2**63 - 1 if step > 0 else -(2**63)])
    dim = each(lambda n: len(range(n)[start:end:step]), x.shape[axis])
    need(min(dim) > 0 or g.chance(0.1))
    g.apply("Slice", x, *map(g.ints, (start, end, g.spelled(axis, x.rank), step)), shape=with_dim(x.shape, axis, dim))


def pad(g: Builder) -> None:
    x = g.pick("fiu", WITH_AXES)
    mode = g.choice(["constant", "constant", "reflect", "edge", "wrap"])
    before, after = (
        [min(g.choice([0, 0, 1, 2, 3]), 3 if mode == "constant" else min(dim) - 1) for dim in x.shape] for _ in range(2)
    )
    shape = tuple(tuple(n + low + high for n in dim) for dim, low, high in zip(x.shape, before, after))
    fill = g.number(x.dtype, g.choice([0, 1]))
    g.apply("Pad", x, g.ints(*before, *after), fill, shape=shape, bound=max(x.bound, 1), grid=min(x.grid, 1), mode=mode)


def concat(g: Builder) -> None:
    x = g.pick(ranks=WITH_AXES, empty=True)
    axis = g.axis(x)
    fitting = [
        v
        for v in g.pool
        if v.dtype == x.dtype and v.rank == x.rank and with_dim(v.shape, axis) == with_dim(x.shape, axis)
    ]
    parts = [x]
    for _ in range(g.choice([1, 1, 1, 2, 3, 9])):
        parts.append(
            g.choice(fitting) if fitting and g.chance(0.7) else g.partner(x.dtype, with_dim(x.shape, axis, g.any_dim()))
        )
    g.shuffle(parts)
    length = each(lambda *sizes: sum(sizes), *(part.shape[axis] for part in parts))
    g.apply(
        "Concat",
        *parts,
        shape=with_dim(x.shape, axis, length),
        bound=max(part.bound for part in parts),
        grid=min(part.grid for part in parts),
        axis=g.spelled(axis, x.rank),
    )


def split(g: Builder) -> None:
    x = g.pick(ranks=WITH_AXES)
    axis = g.axis(x)
    need(min(x.shape[axis]) > 1)
    halves = each(lambda n: n - n // 2, x.shape[axis]), each(lambda n: n // 2, x.shape[axis])
    outputs = tuple(g.value(x.dtype, with_dim(x.shape, axis, half), x.bound, x.grid) for half in halves)
    g.add(Step("Split", (x,), outputs, {"axis": axis, "num_outputs": 2}))


def gather(g: Builder) -> None:
    x = g.pick(ranks=range(1, 5))
    axis, dtype = g.axis(x), np.dtype(g.choice(["int64", "int32"]))
    span = -min(x.shape[axis]), min(x.shape[axis]) - 1
    if g.chance(0.3):
        indices = g.feed(dtype, with_dim(x.shape, axis, g.any_dim()), span)
        g.apply("GatherElements", x, indices, shape=indices.shape, axis=axis)
        return
    if g.chance(0.5):
        indices = g.feed(dtype, g.any_shape(g.randint(0, 2)), span)
    else:
        indices = g.constant(np.asarray(g.arrays.integers(*span, g.choice([(), (g.size(),)]), endpoint=True), dtype))
    g.apply("Gather", x, indices, shape=with_dim(x.shape, axis, *indices.shape), axis=g.spelled(axis, x.rank))


def scatter(g: Builder) -> None:
    x = g.pick("fi", range(1, 5))
    axis, count = g.axis(x), g.size(0.1)
    shape = with_dim(x.shape, axis, g.dim(count))
    indices, updates = g.feed(INT64, shape, (-min(x.shape[axis]), min(x.shape[axis]) - 1)), g.partner(x.dtype, shape)
    reduction = g.choice(["none", "add", "max", "min"])
    g.apply(
        "ScatterElements",
        x,
        indices,
        updates,
        bound=x.bound + count * updates.bound,
        grid=min(x.grid, updates.grid),
        gain=count,
        axis=axis,
        reduction=reduction,
    )


def repeat(g: Builder) -> None:
    x = g.pick(ranks=WITH_AXES, empty=True)
    if g.chance(0.5):
        counts = [g.choice([1, 1, 2, 3]) for _ in x.shape]
        g.apply(
            "Tile",
            x,
            g.ints(*counts),
            shape=tuple(tuple(n * count for n in dim) for dim, count in zip(x.shape, counts)),
        )
    else:
        counts = [g.size() if dim == g.dim(1) else 1 for dim in x.shape]
        g.apply(
            "Expand",
            x,
            g.ints(*counts),
            shape=tuple(g.dim(count) if count > 1 else dim for dim, count in zip(x.shape, counts)),
        )


def depth_to_space(g: Builder) -> None:
    x = g.pick("f", [4])
    batch, channels, height, width = x.shape
    need(static(channels) % 4 == 0)
    shape = batch, g.dim(channels[0] // 4), *(each(lambda n: 2 * n, dim) for dim in (height, width))
    g.apply("DepthToSpace", x, shape=shape, blocksize=2, mode=g.choice(["DCR", "CRD"]))


def triangle(g: Builder) -> None:
    g.apply("Trilu", g.pick("fi", range(2, 6)), g.number(INT64, g.randint(-2, 2)), upper=g.randrange(2))


def resize(g: Builder) -> None:
    x = g.pick("f", [4])
    scales = [1, 1, *(g.choice([0.5, 1.5, 2, 2, 3]) for _ in range(2))]
    shape = tuple(tuple(int(n * scale) for n in dim) for dim, scale in zip(x.shape, scales))
    need(min(map(min, shape)) > 0)
    mode = g.choice(["nearest", "nearest", "linear", "linear", "cubic"])
    coordinates = g.choice(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    inputs = x, None, g.constant(np.array(scales, np.float32))
    if mode == "nearest":
        rounding = g.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
        g.apply("Resize", *inputs, shape=shape, coordinate_transformation_mode=coordinates, nearest_mode=rounding)
    else:
        # A coordinate's rounding error grows with the image.
        gain = 2 + max(map(max, x.shape[2:])) / 8
        g.apply(
            "Resize",
            *inputs,
            shape=shape,
            bound=2 * x.bound,
            grid=0,
            gain=gain,
            mode=mode,
            coordinate_transformation_mode=coordinates,
        )


WEIGHTS = {
    transpose: 5,
    merge_axes: 2,
    refactor_axes: 3,
    unit_axes: 2,
    slice_axis: 4,
    pad: 3,
    concat: 6,
    split: 2,
    gather: 3,
    scatter: 1,
    repeat: 2,
    depth_to_space: 2,
    triangle: 1,
    resize: 4,
}
