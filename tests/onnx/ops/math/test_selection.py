"""TopK and NonMaxSuppression, at lengths on either side of those where their kernels change course."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from casekit import Array, Arrays, Case, Draw, check_cases, f32, i64, kiln_test

draw = Draw()
CASES: dict[str, Case] = {}


def top_k(*runs: tuple[Array, int], axis: int = -1, largest: int = 1) -> Case:
    """By NumPy, since ONNX Runtime has no order for NaN and lacks some types."""

    def oracle(_: onnx.ModelProto, feeds: Sequence[Arrays]) -> list[list[Array]]:
        results = []
        for feed in feeds:
            x = feed["x"]
            ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
            order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(feed["k"][0]), axis)
            results.append([np.take_along_axis(x, order, axis), order.astype(np.int64)])
        return results

    body = f"y, i = TopK<axis={axis}, largest={largest}>(x, k)"
    return Case(body, *({"x": x, "k": i64(k)} for x, k in runs), outputs="y, i", oracle=oracle)


def tied(*shape: int) -> Array:
    return draw.integers(-40, 40, *shape, dtype=np.float32)


def among(dtype: Any, values: Sequence[float], *shape: int) -> Array:
    return np.array(values, dtype)[draw.integers(0, len(values), *shape)]


CASES["short-rows"] = top_k((tied(70, 33), 5), (tied(3, 600), 600), (tied(5, 1024), 1), (tied(2, 9), 0))
CASES["long-rows"] = top_k((draw.normal(2, 20001), 50), (tied(2, 8193), 512), (tied(2, 1025), 2))
CASES["each-better-than-the-last"] = top_k((np.arange(9000, dtype=np.float32), 300))
CASES["merged"] = top_k((tied(2, 2500), 2500), (tied(2, 3073), 513), largest=0)
CASES["down-columns"] = top_k((tied(1100, 3), 4), axis=0, largest=0)
SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -1.5]
for largest in (0, 1):
    CASES[f"special-{largest}"] = top_k((among(np.float32, SPECIAL, 2, 40), 37), largest=largest)
CASES["float64"] = top_k((among(np.float64, [*SPECIAL, 1 + 1e-12, 1, 1e300], 2, 40), 37))
# Pieces are padded with the key that sorts last.
CASES["only-the-last-key"] = top_k((np.full(8195, np.iinfo(np.int32).min, np.int32), 9))
CASES["int64"] = top_k((among(np.int64, [-(2**63), 2**63 - 1, 2**32, -(2**32), 2**31, -1, 0], 1100), 500))
CASES["uint64"] = top_k((among(np.uint64, [2**64 - 1, 2**63, 2**32, 1, 0], 30), 29), largest=0)
CASES["uint32"] = top_k((among(np.uint32, [2**32 - 1, 2**31, 2**31 - 1, 0], 30), 29))


def detections(pictures: int, classes: int, count: int, field: float) -> Arrays:
    """The smaller the field, the more boxes overlap. Scores tie."""
    corners = draw.uniform(0, field, pictures, count, 2)
    boxes = np.concatenate([corners, corners + draw.uniform(1, 2, pictures, count, 2)], 2)
    return {"b": boxes, "s": draw.integers(0, 200, pictures, classes, count, dtype=np.float32) / 200}


def suppression(*runs: Arrays, most: int, score: float) -> Case:
    weights = {"most": i64(most), "overlap": f32(0.3), "score": f32(score)}
    return Case("y = NonMaxSuppression(b, s, most, overlap, score)", *runs, weights=weights)


CASES["few-pass"] = suppression(detections(2, 7, 1300, 5), detections(3, 5, 30, 5), most=10, score=0.98)
CASES["all-pass"] = suppression(*(detections(1, 2, 1700, field) for field in (2, 25)), most=2**62, score=-1)
CASES["limit-in-a-later-batch"] = suppression(detections(1, 1, 1024, 60), most=530, score=-1)
CASES["one-box-or-none"] = suppression(detections(1, 3, 1, 1), detections(1, 3, 0, 1), most=5, score=-1)
CASES["none-wanted"] = suppression(detections(1, 2, 9, 1), most=0, score=-1)

test_results = check_cases(CASES)


def test_rows_may_span_bindings(tmp_path):
    for name in ("all-pass", "long-rows"):
        CASES[name].save(tmp_path / name)
    outcomes = kiln_test([tmp_path], "gpu", "--binding-limit", "16384")
    assert [outcome.verdict for outcome in outcomes.values()] == ["ok", "ok"], outcomes
