"""Sizes and types that reach each stretch, remainder and format of the CPU's routines, on each instruction set."""

import sys
from pathlib import Path

import byte_cases
import numpy as np
import pytest
from casekit import Case, Draw, attributes, f32, i64, kiln_test, onnx_reference
from onnx_cases import write_data

draw = Draw()
normal = draw.normal
CASES = dict(byte_cases.CASES)

# Rows left over from a block, columns from a panel, and sums longer than a stretch or than the panels that are held.
for m, k, n in [(1, 17000, 35), (2, 70, 300), (7, 1100, 17), (13, 5, 530), (50, 2300, 260), (400, 33, 4)]:
    x, w = normal(m, k), normal(k, n) / k**0.5
    CASES[f"product-{m}"] = Case("y = MatMul(x, w)", {"x": x}, weights={"w": w})
    CASES[f"product-{m}-of-inputs"] = Case("t = Tanh(x) y = Gemm<transB=1>(t, w)", {"x": x, "w": w.T.copy()})
    CASES[f"product-{m}-float16"] = Case(
        "y = MatMul(x, w)", {"x": x.astype(np.float16)}, weights={"w": w.astype(np.float16)}
    )

for name, channels, filters, window in [
    ("planes", 3, (21, 3, 5, 5), attributes(pads=[2, 2, 2, 2], strides=[2, 2])),
    ("many-taps", 2, (5, 2, 15, 15), attributes(pads=[7, 7, 7, 7])),
    ("deep", 130, (20, 130, 3, 3), attributes(pads=[1, 2, 0, 1], dilations=[2, 1])),
    ("grouped", 12, (18, 4, 3, 3), attributes(pads=[1, 1, 1, 1], group=3)),
    ("depthwise", 300, (300, 1, 5, 5), attributes(pads=[2, 2, 2, 2], group=300)),
]:
    weights = {"v": normal(channels, channels, 1, 1) / channels**0.5, "w": normal(*filters) / 20}
    image = {"x": normal(2, channels, 19, 23)}
    CASES[f"convolution-{name}"] = Case(f"y = Conv{window}(x, w)", image, weights={"w": weights["w"]})
    CASES[f"convolution-{name}-inside"] = Case(
        f"c = Conv(x, v) d = Conv{window}(c, w) y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(d)",
        image,
        weights=weights,
    )

CASES["large-concat-before-convolution"] = Case(
    "s = Sigmoid(x) c = Concat<axis=1>(s, z, x) y = Conv<pads=[1,1,1,1]>(c, w)",
    {"x": normal(1, 5, 40, 41), "z": normal(1, 3, 40, 41)},
    weights={"w": normal(6, 13, 3, 3) / 9},
)
CASES["tied-embedding"] = Case(
    "e = Gather(w, i) t = Transpose(w) y = MatMul(e, t)", {"i": i64(0, 17, 4100)}, weights={"w": normal(4101, 64) / 8}
)
CASES["one-weight-in-two-slices"] = Case(
    "a, b = Split(w, parts) y = Gemm<transB=1>(x, a) z = Gemm<transB=1>(v, b)",
    {"x": normal(3, 320), "v": normal(5, 320)},
    weights={"w": normal(960, 320) / 16, "parts": i64(320, 640)},
    outputs="y, z",
)

for rows in (1, 2, 20):
    for dtype in (np.int8, np.uint8):
        codes = draw.integers(0, 256, 300, 40, dtype=dtype)
        CASES[f"dequantised-{rows}-{dtype.__name__}"] = Case(
            "w = DequantizeLinear(q, scale, zero) y = MatMul(x, w)",
            {"x": normal(rows, 300)},
            weights={"q": codes, "scale": draw.uniform(1, 2, 40) / 999, "zero": draw.integers(0, 99, 40, dtype=dtype)},
        )
    CASES[f"dequantised-{rows}-int4"] = Case(
        "n = Cast<to=22>(q) w = DequantizeLinear<axis=0, block_size=24>(n, scale) y = MatMul(x, w)",
        {"x": normal(rows, 1680)},
        weights={"q": draw.integers(-8, 8, 1680, 22, dtype=np.int8), "scale": draw.uniform(1, 2, 70, 22) / 99},
        oracle=onnx_reference,
    )
    CASES[f"blocks-{rows}"] = Case(
        "y = com.microsoft.MatMulNBits<K=2200, N=50, bits=4, block_size=16>(x, q, scale)",
        {"x": normal(rows, 2200)},
        weights={"q": draw.integers(0, 256, 50, 138, 8, dtype=np.uint8), "scale": draw.uniform(1, 2, 50 * 138) / 99},
    )
    CASES[f"code-book-{rows}"] = Case(
        "y = com.microsoft.MatMulBnb4<K=1216, N=50, block_size=64, quant_type=1>(x, q, scale)",
        {"x": normal(rows, 1216)},
        weights={"q": draw.integers(0, 256, 50 * 608, dtype=np.uint8), "scale": draw.uniform(1, 2, 50 * 19) / 9},
    )

wide = draw.integers(-(2**20), 2**20, 9, 70, dtype=np.int32)
CASES["wide-integers"] = Case("t = Transpose(x) y = MatMul(x, t)", {"x": wide}, expect=[wide @ wide.T])

ATTENTION = "t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)"
for queries, keys, head, channels in [(4, 700, 9, 70), (101, 530, 17, 5), (60, 600, 1000, 1000), (5, 9, 1030, 3)]:
    run = {"q": normal(2, queries, head) * 3 / head**0.5, "k": normal(2, keys, head), "v": normal(2, keys, channels)}
    CASES[f"attention-{queries}"] = Case(ATTENTION, run)

CASES["attention-with-its-weights"] = Case(ATTENTION, {name: normal(2, 30, 20) for name in "qkv"}, outputs="y, p")

# So few results that the terms are shared out in parts, of which the last is not whole.
for name, shape, axes in (
    ("columns", (2, 4100, 33), (1,)),
    ("row", (2, 140001), (1,)),
    ("all", (70, 30, 130), (0, 1, 2)),
):
    CASES[f"long-reduction-of-{name}"] = Case(
        "y = ReduceMean(x, a) z = ReduceMin(x, a) n = Neg(x) v = ReduceMax(n, a)",
        {"x": draw.uniform(1, 2, *shape)},
        weights={"a": i64(*axes)},
        outputs="y, z, v",
    )

CASES["long-scan"] = Case("y = CumSum(x, a)", {"x": draw.integers(-9, 9, 3, 5000)}, weights={"a": np.int64(1)})
corners = draw.uniform(0, 30, 1, 2500, 2)
CASES["many-boxes"] = Case(
    "y = NonMaxSuppression(boxes, scores, limit, overlap)",
    {"boxes": np.concatenate([corners, corners + 3], -1), "scores": draw.uniform(0, 1, 1, 2, 2500)},
    weights={"limit": i64(150), "overlap": f32(0.3)},
)

# Held to float64's own precision.
x, w = draw.rng.standard_normal((2, 30, 90)), draw.rng.standard_normal((2, 30, 90))
shares = np.exp(x @ w.swapaxes(1, 2) / 9)
DOUBLES = {
    "float64-attention": Case(
        ATTENTION, {"q": x / 9, "k": w}, weights={"v": w}, expect=[shares / shares.sum(-1, keepdims=True) @ w]
    ),
    "float64-chain": Case(
        "s = Sin(x) e = Exp(s) m = ReduceMean(e, a) c = CumSum(m, b) y = Mul(c, scale)",
        {"x": x},
        weights={"a": i64(1), "b": np.int64(2), "scale": np.float64(1 + 1e-10)},
        expect=[np.exp(np.sin(x)).mean(1, keepdims=True).cumsum(2) * (1 + 1e-10)],
    ),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    root = tmp_path_factory.mktemp("routines")
    for name, case in (CASES | DOUBLES).items():
        case.save(root / name)
        case.save(root / f"{name}.dynamic", dynamic=True)
    for name, case in DOUBLES.items():
        for saved in (name, f"{name}.dynamic"):
            write_data(root / saved, [case.runs[0].values()], case.results(), 1e-12, 1e-13)
    return root


# Only the products of bytes differ with VNNI.
@pytest.mark.parametrize("instructions", ["", "avx512", "avx2-vnni", "avx2", "baseline"])
def test_routines(instructions: str, folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("KILN_SIMD", instructions)
    names = byte_cases.CASES if instructions in ("avx512", "avx2-vnni") else CASES | DOUBLES
    outcomes = kiln_test([folder / f"{name}{sizes}" for name in names for sizes in ("", ".dynamic")], "cpu")
    assert len(outcomes) == 2 * len(names)
    assert not {
        name: outcome for name, outcome in outcomes.items() if outcome.verdict != "ok" or "host" in outcome.detail
    }


# For the same cases in a browser.
if __name__ == "__main__":
    for name, case in (CASES | DOUBLES).items():
        case.save(Path(sys.argv[1], name))
