"""Of several updates to one place the last wins, as on ONNX Runtime's CPU. Distinct indices pay nothing for that."""

import numpy as np
import pytest
from casekit import Case, Draw, check_cases, f32, i64
from onnx_cases import kiln

draw = Draw()
normal = draw.normal
REPEATED = {}

for seed in range(12):
    shape = draw.sizes(1, 5, 1 + seed % 4)
    dtype = draw.pick(np.float32, np.float16, np.int64, np.uint8, np.bool_)
    x = draw.integers(0, 2 if dtype == np.bool_ else 99, *shape, dtype=dtype)
    depth = int(draw.integers(1, len(shape) + 1))
    count = draw.sizes(1, 40, draw.pick(1, 2))
    tuples = np.stack([draw.integers(-size, size, *count) for size in shape[:depth]], -1)
    updates = draw.integers(0, 2 if dtype == np.bool_ else 99, *count, *shape[depth:], dtype=dtype)
    # Every other case has its indices as weights, which the compiler looks through.
    inputs, weights = ({"i": tuples}, {}) if seed % 2 else ({}, {"i": tuples})
    REPEATED[f"tuples-{seed}"] = Case("y = ScatterND(x, i, u)", {"x": x, "u": updates} | inputs, weights=weights)
    axis = depth - 1
    sizes = [300 if other == axis else int(draw.integers(1, size + 1)) for other, size in enumerate(shape)]
    positions = {"i": draw.integers(-shape[axis], shape[axis], *sizes)}
    inputs, weights = (positions, {}) if seed % 2 else ({}, positions)
    updates = draw.integers(0, 2 if dtype == np.bool_ else 99, *sizes, dtype=dtype)
    REPEATED[f"elements-{seed}"] = Case(
        f"y = ScatterElements<axis={axis}>(x, i, u)", {"x": x, "u": updates} | inputs, weights=weights
    )

REPEATED["long-rows"] = Case(
    "y = ScatterND(x, i, u)", {"x": normal(50, 260), "i": draw.integers(0, 50, 900, 1), "u": normal(900, 260)}
)
REPEATED["all-to-one-place"] = Case(
    "y = Scatter(x, i, u)", {"x": normal(3), "i": np.ones(200_000, np.int64), "u": normal(200_000)}, opset=10
)
REPEATED["negative-twin"] = Case(
    "y = ScatterElements(x, i, u)", {"x": normal(300), "u": normal(600)}, weights={"i": np.arange(-300, 300)[::-1]}
)
NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "last": i64(-1)}
REPEATED["range-that-wraps"] = Case(
    "r = Range(zero, count, one) i = Add(r, start) y = ScatterElements(x, i, u)",
    {"x": normal(300), "u": normal(500), "start": np.int64(-250)},
    weights=NUMBERS | {"count": np.int64(500)},
)
REPEATED["unpool"] = Case(
    "y = MaxUnpool<kernel_shape=[2], strides=[2]>(x, i)",
    {"x": normal(1, 2, 40_000), "i": draw.integers(0, 9, 1, 2, 40_000)},
)


def cache_update(positions, tokens):
    """`cache[:, :, positions] = new`, as PyTorch exports it. `positions` defines `p`."""
    return Case(
        f"""{positions} s = Shape<end=3>(u) h = Range(zero, heads, one) hr = Reshape(h, column)
        be = Expand(zero, s) he = Expand(hr, s) pe = Expand(p, s)
        bu = Unsqueeze(be, last) hu = Unsqueeze(he, last) pu = Unsqueeze(pe, last)
        i = Concat<axis=-1>(bu, hu, pu) y = ScatterND(x, i, u)""",
        {"x": normal(1, 4, 90, 8), "u": normal(1, 4, tokens, 8), "at": i64(7)},
        weights=NUMBERS | {"heads": np.int64(4), "column": i64(-1, 1), "count": np.int64(tokens)},
    )


FROM_THE_PAST = "start = Squeeze(at) end = Add(start, count) p = Range(start, end, one)"
DISTINCT = {
    "one-token": cache_update("p = Identity(at)", 1),
    "offset-prompt": cache_update("r = Range(zero, count, one) p = Add(r, at)", 70),
    "short-range": cache_update(FROM_THE_PAST, 3),
    "long-range": cache_update(FROM_THE_PAST, 70),
    "one-row": Case("y = ScatterND(x, i, u)", {"x": normal(9, 8), "i": i64(3)[None], "u": normal(1, 8)}),
    "one-element-a-row": Case(
        "y = ScatterElements<axis=1>(x, i, u)", {"x": normal(9, 8), "i": draw.integers(0, 8, 9, 1), "u": normal(9, 1)}
    ),
    "permutation": Case(
        "y = ScatterND(x, i, u)",
        {"x": normal(90, 70), "u": normal(6000)},
        weights={"i": np.stack(np.unravel_index(draw.rng.permutation(6300)[:6000], (90, 70)), -1)},
    ),
    "top-k": Case(
        "u, i = TopK(s, k) y = ScatterElements<axis=1>(x, i, u)",
        {"x": normal(5, 9), "s": normal(5, 9)},
        weights={"k": i64(3)},
    ),
    "one-value": Case(
        "s = Shape(i) u = Expand(v, s) y = ScatterElements(x, i, u)",
        {"x": normal(9), "i": draw.integers(0, 9, 80), "v": f32(3)},
    ),
}


@pytest.mark.parametrize("name", DISTINCT)
def test_distinct_indices_are_written_directly(name, tmp_path):
    case = DISTINCT[name]
    case.save(tmp_path)
    plan = kiln("inspect", tmp_path / "model.onnx", "--after=fold_parts", *case.input_flags(tmp_path))
    # One kernel copies the tensor, and one writes the updates.
    names = [line for line in plan.splitlines() if "(width" in line]
    assert sum("Scatter" in name and "IndexCheck" not in name for name in names) == 2


test_case = check_cases(REPEATED | DISTINCT)
