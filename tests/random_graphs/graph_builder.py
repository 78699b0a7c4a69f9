"""The seeded choices that a graph is drawn with."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from drawn_graph import Array, Dim, DrawnGraph, Shape, Step, Value

REALS = [np.dtype(name) for name in ("float32", "float32", "float32", "float16")]
INTEGERS = [
    np.dtype(name)
    for name in ("int64", "int64", "int32", "int32", "uint8", "int8", "int16", "uint16", "uint32", "uint64")
]
BOOL = np.dtype(bool)
INT64 = np.dtype(np.int64)
ALL_TYPES = 6 * REALS + INTEGERS + [BOOL]

SMALL_SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8]
LARGE_SIZES = [9, 12, 13, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 100, 128, 129, 171, 257, 1025]
MAX_ELEMENTS = 60_000


class UnfitError(Exception):
    """The choices made so far do not suit the rule, and another is drawn."""


def need(condition: object) -> None:
    if not condition:
        raise UnfitError


def each(function: Callable[..., int], *dims: Dim) -> Dim:
    return tuple(map(function, *dims))


def with_dim(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """The axis replaced by any number of others."""
    return shape[:axis] + dims + shape[axis + 1 :]


def most_elements(shape: Shape) -> int:
    return max(map(math.prod, zip(*shape)), default=1)


def static(dim: Dim) -> int:
    need(len(set(dim)) == 1)
    return dim[0]


def _settled(dtype: np.dtype[Any], bound: float, grid: float) -> tuple[float, float]:
    """The bound and the grid once the type has rounded or wrapped the value."""
    if dtype == BOOL:
        return 1, 1
    if dtype.kind != "f":
        limit = float(np.iinfo(dtype).max) + 1
        return min(bound, limit), 1
    # Two bits of float32 are left for a kernel that rearranges a sum.
    steps, finest, largest = (2**11, 2.0**-14, 2.0**15) if dtype == np.float16 else (2**22, 2.0**-60, 2.0**60)
    return min(bound, 1e30), grid if grid >= finest and bound <= min(grid * steps, largest) else 0


class Builder(random.Random):
    def __init__(self, seed: int, expects_winograd: bool) -> None:
        super().__init__(seed)
        self.expects_winograd = expects_winograd
        self.arrays = np.random.default_rng(seed)
        self.graph = DrawnGraph(runs=tuple(range(self.choice([1, 1, 3]))))
        self.pool: list[Value] = []
        self._count = 0

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def dim(self, size: int) -> Dim:
        return (size,) * len(self.graph.runs)

    def dims(self, *sizes: int) -> Shape:
        return tuple(map(self.dim, sizes))

    def size(self, large: float = 0.35) -> int:
        return self.choice(LARGE_SIZES if self.chance(large) else SMALL_SIZES)

    def any_dim(self) -> Dim:
        if self.chance(0.6):
            return self.dim(self.size())
        return tuple(0 if self.chance(0.02) else self.size() for _ in self.graph.runs)

    def any_shape(self, rank: int) -> Shape:
        while most_elements(shape := tuple(self.any_dim() for _ in range(rank))) > MAX_ELEMENTS // 3:
            pass
        return shape

    def axis(self, value: Value) -> int:
        return self.randrange(value.rank)

    def spelled(self, axis: int, rank: int) -> int:
        """The axis, counted from either end."""
        return axis - rank if self.chance(0.3) else axis

    def pick(
        self,
        kinds: str = "fiub",
        ranks: Sequence[int] = (0, 1, 2, 2, 3, 3, 4, 4, 4, 5),
        *,
        exact: bool = False,
        empty: bool = False,
    ) -> Value:
        """Mostly the latest value that suits, which makes chains; else an earlier one, which makes diamonds."""

        def suits(value: Value) -> bool:
            return (
                value.dtype.kind in kinds
                and value.rank in ranks
                and (empty or not value.is_empty)
                and (value.grid > 0 or not exact)
            )

        if suitable := [value for value in self.pool if suits(value)]:
            return suitable[-1] if self.chance(0.7) else self.choice(suitable)
        need(not self.pool or self.chance(0.15))
        dtype = self.choice([dtype for dtype in ALL_TYPES if dtype.kind in kinds])
        value = self.feed(dtype, self.any_shape(self.choice(ranks)))
        need(suits(value))
        return value

    def partner(self, dtype: np.dtype[Any], shape: Shape) -> Value:
        """An earlier value, a weight or an input of this type and shape."""
        earlier = [value for value in self.pool if value.dtype == dtype and value.shape == shape]
        if earlier and self.chance(0.7):
            return self.choice(earlier)
        if all(len(set(dim)) == 1 for dim in shape) and self.chance(0.6):
            return self.weight(dtype, [dim[0] for dim in shape])
        return self.feed(dtype, shape)

    def broadcasting(self, shape: Shape) -> Shape:
        if self.chance(0.5):
            return shape
        return tuple(self.dim(1) if self.chance(0.5) else dim for dim in shape[self.randint(0, len(shape)) :])

    def feed(self, dtype: np.dtype[Any], shape: Shape, span: tuple[int, int] | None = None) -> Value:
        need(most_elements(shape) <= MAX_ELEMENTS)
        rough = self.chance(0.15)
        arrays = [self._data(dtype, [dim[run] for dim in shape], rough, span) for run in self.graph.runs]
        value = self._holding(arrays, shape, 0 if rough else 0.25)
        self.graph.feeds[value] = arrays
        return value

    def weight(self, dtype: np.dtype[Any], sizes: Sequence[int], terms: int = 1) -> Value:
        """Scaled so that a sum of that many products is about as large as its data."""
        need(math.prod(sizes) <= 4 * MAX_ELEMENTS)
        data = self._data(dtype, sizes, False, None)
        if dtype.kind != "f":
            return self.constant(data)
        scale = 2.0 ** -round(math.log2(terms) / 2)
        return self.constant((data * scale).astype(dtype), 0.25 * scale)

    def constant(self, data: Array, grid: float = 0.25) -> Value:
        value = self._holding([data], self.dims(*data.shape), grid)
        self.graph.weights[value] = data
        return value

    def number(self, dtype: np.dtype[Any], value: float) -> Value:
        return self.constant(np.array(value, dtype))

    def ints(self, *values: int) -> Value:
        return self.constant(np.array(values, np.int64))

    def value(self, dtype: np.dtype[Any], shape: Shape, bound: float, grid: float) -> Value:
        self._count += 1
        return Value(f"v{self._count}", dtype, shape, *_settled(dtype, bound, grid))

    def add(self, step: Step) -> Value:
        need(all(most_elements(value.shape) <= MAX_ELEMENTS for value in step.outputs))
        self.graph.steps.append(step)
        self.pool.extend(step.outputs)
        return step.outputs[0]

    def apply(
        self,
        op_type: str,
        first: Value,
        *others: Value | None,
        shape: Shape | None = None,
        dtype: np.dtype[Any] | None = None,
        bound: float | None = None,
        grid: float | None = None,
        gain: float = 1,
        bilinear: bool = False,
        **attributes: Any,
    ) -> Value:
        """What is not said of the result is as for the first input."""
        result = self.value(
            first.dtype if dtype is None else dtype,
            first.shape if shape is None else shape,
            first.bound if bound is None else bound,
            first.grid if grid is None else grid,
        )
        return self.add(Step(op_type, (first, *others), (result,), attributes, gain, bilinear))

    def _holding(self, arrays: list[Array], shape: Shape, grid: float) -> Value:
        bound = max(float(np.abs(array.astype(np.float64)).max(initial=0)) for array in arrays)
        return self.value(arrays[0].dtype, shape, bound, grid)

    def _data(self, dtype: np.dtype[Any], sizes: Sequence[int], rough: bool, span: tuple[int, int] | None) -> Array:
        """Rough data is off any grid, or fills the whole range of an integer type."""
        if dtype.kind == "f":
            return np.asarray(
                self.arrays.uniform(-2, 2, sizes) if rough else self.arrays.integers(-8, 9, sizes) / 4, dtype
            )
        if span is None and dtype == BOOL:
            span = 0, 1
        elif span is None:
            span = (np.iinfo(dtype).min, np.iinfo(dtype).max) if rough else (-9 if dtype.kind == "i" else 0, 9)
        return np.asarray(self.arrays.integers(*span, sizes, dtype, endpoint=True), dtype)
