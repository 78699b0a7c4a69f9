"""Operators that move, select and sort elements, with sizes that change between runs."""

import numpy as np
from casekit import Case, Draw, attributes, check_cases, f32, i32, i64, onnx_reference

draw = Draw()
normal = draw.normal
CASES = {}
RUNS = [{"x": normal(*shape)} for shape in [(4, 6, 5), (6, 4, 3), (2, 2, 9), (4, 6, 1)]]
x = RUNS[0]

for i in range(20):
    bounds = [draw.pick(*range(-7, 8), 2**63 - 1, -(2**63), 2**31) for _ in range(4)]
    steps = i64(draw.pick(1, 1, 2, -1, -3), draw.pick(1, 3, -1, -2))
    # ONNX Runtime reads the largest end as "to the edge" for a backward step too, against the standard.
    ends = np.where((steps < 0) & (i64(*bounds[2:]) > 7), 7, i64(*bounds[2:]))
    weights = {"s": i64(*bounds[:2]), "e": ends, "a": i64(-1, draw.pick(0, 1)), "d": steps}
    CASES[f"Slice-{i}"] = Case("y = Slice(x, s, e, a, d)", *RUNS, weights=weights)
CASES["Slice-9"] = Case("y = Slice<starts=[1,-3], ends=[1000,-1], axes=[0,2]>(x)", *RUNS, opset=9)

CASES["Concat-of-an-empty-part"] = Case("y = Concat<axis=1>(e, x, e)", *({"e": normal(4, 0, n)} | x for n in (5, 0, 2)))

for i, shape in enumerate([(-1,), (0, -1), (2, -1, 2), (-1, 0, 0), (0, 2, -1, 1), (1, 1, -1, 4), (0, 0, 0, 1)]):
    CASES[f"Reshape-{i}"] = Case("y = Reshape(x, s)", *RUNS, weights={"s": i64(*shape)})
for i in range(10):
    factors = draw.sizes(1, 4, 6)
    before, after = ([int(np.prod(part)) for part in np.split(factors, sorted(draw.sizes(0, 6, 3)))] for _ in range(2))
    CASES[f"Reshape-regrouped-{i}"] = Case("y = Reshape(x, s)", {"x": normal(*before)}, weights={"s": i64(*after)})

for mode in ("constant", "reflect", "edge", "wrap"):
    body = f'y = Pad<mode="{mode}">(x, p, v)'
    CASES[f"Pad-{mode}"] = Case(body, *RUNS[:2], weights={"p": i64(0, 2, 1, 3, 0, 2), "v": np.float32(7)})
    CASES[f"Pad-{mode}-crops"] = Case(body, *RUNS[:2], weights={"p": i64(-1, 2, 0, 1, -1, -1), "v": np.float32(7)})
    if mode != "constant":
        wide = {"p": i64(0, 0, 11, 0, 13, 7), "v": np.float32(0)}
        CASES[f"Pad-{mode}-wide"] = Case(body, *RUNS[:3], weights=wide, oracle=onnx_reference)
CASES["Pad-2"] = Case("y = Pad<pads=[0,1,0,2,0,1], value=1.5>(x)", *RUNS, opset=7)

for name, (body, weights) in {
    "Tile": ("y = Tile(x, r)", {"r": i64(2, 1, 3)}),
    "Expand": ("s = Shape(x) y = Expand(v, s)", {"v": f32(3)}),
    "ConstantOfShape": ("s = Shape<start=1>(x) y = ConstantOfShape<value=int32[1]{5}>(s)", {}),
    "Range": ("n = Size(x) y = Range(a, n, d)", {"a": np.int64(7), "d": np.int64(3)}),
    "Range-of-reals": ("n = Size(x) f = Cast<to=1>(n) y = Range(a, f, d)", {"a": np.float32(0), "d": np.float32(2)}),
    "Range-of-fractions": (
        "n = Size(x) f = Cast<to=1>(n) y = Range(f, a, d)",
        {"a": np.float32(0), "d": np.float32(-2.5)},
    ),
    "Trilu": ("y = Trilu<upper=0>(x, k)", {"k": np.int64(-1)}),
    "Gather": ("y = Gather<axis=-2>(x, i)", {"i": i32(1, -1, 0, -2).reshape(2, 2)}),
    "GatherND": ("y = GatherND(x, i)", {"i": i64(1, -1, 0, -2).reshape(2, 2)}),
    "GatherElements": ("y = GatherElements<axis=1>(x, i)", {"i": i64(1, -1, 0, -2, 0, 1).reshape(2, 3, 1)}),
    "ScatterND": (
        'y = ScatterND<reduction="add">(x, i, u)',
        {"i": i64(1, 1, 0, -1, -2, 0, 1, 1, 0).reshape(3, 3), "u": normal(3)},
    ),
    "CenterCropPad": ("y = CenterCropPad(x, s)", {"s": i64(3, 5, 4)}),
    "NonZero": ("r = Relu(x) y = NonZero(r)", {}),
    "Compress": ("y = Compress<axis=-2>(x, c)", {"c": np.array([False, True])}),
    "Sequence": (
        "s = SplitToSequence<axis=1, keepdims=0>(x) t = SequenceErase(s) y = ConcatFromSequence<axis=-1, new_axis=1>(t)",
        {},
    ),
}.items():
    CASES[name] = Case(body, *RUNS, weights=weights)

# Any of the updates to one place may win, but not a blend of their bits.
for dtype in (np.uint8, np.int16, np.float16, np.float32):
    rivals = {"x": np.ones(1 << 15, dtype), "i": np.arange(256) // 4, "u": np.tile([1, 2], 128).astype(dtype)}
    CASES[f"ScatterElements-repeated-{dtype.__name__}"] = Case(
        "s = ScatterElements(x, i, u) f = Cast<to=1>(s) m = ReduceMax<keepdims=0>(f) y = LessOrEqual(m, two)",
        rivals,
        weights={"two": np.float32(2)},
        expect=[np.True_],
    )

CASES["Split-11"] = Case("y, z = Split<axis=1, split=[2,4]>(x)", x, outputs="y, z", opset=11)
CASES["Split-uneven"] = Case("y, z = Split<axis=2, num_outputs=2>(x)", *RUNS[:3], outputs="y, z")
CASES["Squeeze-11"] = Case("u = Unsqueeze<axes=[-1,0]>(x) y = Squeeze<axes=[0]>(u)", *RUNS, opset=11)
CASES["OneHot-real-depth"] = Case(
    "y = OneHot<axis=0>(i, d, v)", {"i": i64(0, -1, 7, 2)}, weights={"d": f32(4), "v": f32(-1, 2)}
)
CASES["ReverseSequence"] = Case("y = ReverseSequence(x, n)", {**x, "n": i64(4, 1, 0, 2, 3, 4)})

ties = [{"x": draw.integers(0, 3, *shape).astype(np.float32)} for shape in [(9, 2, 2), (300, 2, 2)]]
for largest in (0, 1):
    CASES[f"TopK-{largest}"] = Case(
        f"y, i = TopK<axis=0, largest={largest}>(x, k)", *ties, weights={"k": i64(7)}, outputs="y, i"
    )
CASES["TopK-1"] = Case("y, i = TopK<k=2, axis=1>(x)", x, outputs="y, i", opset=9)
for axis in (None, 0):
    for ordered in (0, 1):
        body = f"y, i, v, c = Unique{attributes(axis=axis, sorted=ordered)}(x)"
        CASES[f"Unique-{axis}-{ordered}"] = Case(body, *ties, outputs="y, i, v, c")

for centred in (0, 1):
    CASES[f"NonMaxSuppression-{centred}"] = Case(
        f"y = NonMaxSuppression<center_point_box={centred}>(b, s, most, overlap, score)",
        *(
            {"b": draw.uniform(0, 1, 2, count, 4), "s": draw.uniform(0, top, 2, 3, count)}
            for count, top in [(40, 1), (300, 1), (9, 0.1)]
        ),
        weights={"most": i64(15), "overlap": f32(0.3), "score": f32(0.4)},
    )

test_case = check_cases(CASES)
