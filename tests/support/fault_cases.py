"""Small models of the kinds that GPU runtimes get wrong: `python tests/support/fault_cases.py OUT`."""

import sys
from pathlib import Path

import numpy as np
from casekit import Case, Draw, f32, i64

draw, h = Draw(), np.float16
normal, uniform = draw.normal, draw.uniform
CASES: dict[str, Case] = {}

# Channel counts that fit no vector width.
for channels in (5, 6, 171):
    weights = {"w": normal(16, channels, 3, 3) / 8}
    CASES[f"conv-{channels}-channels"] = Case(
        "y = Conv<pads=[1,1,1,1]>(x, w)", {"x": normal(1, channels, 16, 16)}, weights=weights
    )
CASES["conv-transpose-7-channels"] = Case(
    "y = ConvTranspose(x, w)", {"x": normal(1, 7, 4, 4)}, weights={"w": normal(7, 1, 2, 2)}
)
CASES["depthwise-padded-dilated"] = Case(
    "y = Conv<group=10, pads=[2,1,0,3], dilations=[2,3]>(x, w, b)",
    {"x": normal(2, 10, 9, 11)},
    weights={"w": normal(10, 1, 3, 3), "b": normal(10)},
)

# Float16 data whose sums, squares or positions do not fit float16.
outlier = normal(1, 8, 768)
outlier[0, :, 5] = 800
CASES["f16-decomposed-layer-norm"] = Case(
    "m = ReduceMean(x, last) d = Sub(x, m) s = Pow(d, two) v = ReduceMean(s, last) e = Add(v, eps) r = Sqrt(e) y = Div(d, r)",
    {"x": outlier.astype(h)},
    weights={"last": i64(-1), "two": h([2]), "eps": h([1e-5])},
)
CASES["f16-instance-norm-large-image"] = Case(
    "y = InstanceNormalization(x, s, b)",
    {"x": uniform(1, 3, 1, 4, 256, 256).astype(h)},
    weights={"s": np.ones(4, h), "b": np.zeros(4, h)},
)
CASES["f16-matmul-long-sum"] = Case(
    "y = MatMul(x, w)",
    {"x": np.full((16, 2048), 200, h)},
    weights={"w": np.repeat(h([1, -0.96875]), 1024)[:, None].repeat(16, 1)},
)
CASES["f16-conv-transpose-long-signal"] = Case(
    "y = ConvTranspose<strides=[2]>(x, w)",
    {"x": normal(1, 4, 3000).astype(h)},
    weights={"w": normal(4, 4, 4).astype(h)},
)

# Arguments outside the range in which shader built-ins are accurate or defined.
CASES["tanh-gelu-large"] = Case(
    'y = Tanh(x) z = Gelu<approximate="tanh">(x)', {"x": f32(-1000, -89, -13.5, 0, 13.5, 44, 1000)}, outputs="y, z"
)
CASES["softmax-masked-row"] = Case("y = Softmax(x)", {"x": np.full((2, 4), np.finfo(np.float32).min)})
CASES["pow-negative-base"] = Case("y = Pow(x, e)", {"x": f32(-2000, -2, 0, 7)[:, None], "e": f32(0, 2, 3)})
CASES["pow-then-truncate"] = Case(
    "r = Pow(x, e) y = Cast<to=7>(r)", {"x": f32(576, 49, 1024, 196)}, weights={"e": f32(0.5)}
)

# Rounding of coordinates and window counts.
CASES["pool-ceil-mode"] = Case(
    "y = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)",
    {"x": normal(1, 3, 135, 241)},
)
CASES["resize-nearest-times-300"] = Case(
    'y = Resize<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", s)',
    {"x": np.arange(72, dtype=np.float32)[None, None]},
    weights={"s": f32(1, 1, 300)},
)
CASES["conv-same-padding-strided"] = Case(
    'y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w)', {"x": normal(1, 4, 8, 7)}, weights={"w": normal(4, 4, 3, 3)}
)

# Device limits, empty tensors and wide or narrow integers.
parts = {f"x{i}": normal(1, 1, 16) for i in range(32)}
CASES["concat-32-inputs"] = Case(f"y = Concat<axis=1>({', '.join(parts)})", parts)
CASES["matmul-batch-70000"] = Case("y = MatMul(a, b)", {"a": normal(70000, 2, 2), "b": normal(70000, 2, 2)})
CASES["empty-where"] = Case("y = Where(c, a, b)", {"c": np.zeros((0, 4), bool), "a": normal(0, 4), "b": normal(1, 4)})
CASES["int64-past-32-bits"] = Case("s = Add(a, b) y = Mul(s, b)", {"a": i64(-1, 2**31, 2**40 + 1), "b": i64(3, 5, 7)})
CASES["dequantize-uint8-odd-shape"] = Case(
    "y = DequantizeLinear(x, s, z)",
    {"x": (np.arange(21) * 12).astype(np.uint8).reshape(3, 7)},
    weights={"s": np.array(0.5, np.float32), "z": np.array(128, np.uint8)},
)

# State that a runtime keeps between nodes or between runs.
CASES["same-shape-different-activation"] = Case(
    "a = Conv(x, v) b = Relu(a) c = Conv(b, w) y = Sigmoid(c)",
    {"x": normal(1, 4, 8, 8)},
    weights={"v": normal(4, 4, 1, 1), "w": normal(4, 4, 1, 1)},
)
CASES["sizes-change-between-runs"] = Case(
    "p = Relu(a) y = Mul(p, a) q = Relu(b) z = Mul(q, b)",
    *({"a": normal(*a), "b": normal(*b)} for a, b in [((4, 6), (4, 6)), ((3, 5), (9, 16)), ((20, 1), (0, 2))]),
    outputs="y, z",
)

if __name__ == "__main__":
    for name, case in CASES.items():
        case.save(Path(sys.argv[1]) / name)
