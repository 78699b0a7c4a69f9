"""Products, reductions, normalisations, recurrent layers and signals, in forms that ONNX's suite leaves out."""

import itertools

import numpy as np
from casekit import SLOW_ON_GPU, Case, Draw, attributes, check_cases, f32, i32, i64, onnx_reference

draw = Draw()
normal = draw.normal
CASES = {}
x = {"x": normal(2, 4, 3, 6)}

for i, shapes in enumerate([[(5,), (5,)], [(5,), (2, 5, 3)], [(2, 3, 5), (5,)], [(2, 1, 3, 5), (4, 5, 2)]]):
    CASES[f"MatMul-{i}"] = Case("y = MatMul(a, b)", {"a": normal(*shapes[0]), "b": normal(*shapes[1])})
CASES["MatMul-int64"] = Case("y = MatMul(a, a)", {"a": draw.integers(-(2**25), 2**25, 3, 3)})
for flags in itertools.product((0, 1), repeat=4):
    given = attributes(alpha=0.5, **dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags)))
    CASES[f"FusedMatMul-{''.join(map(str, flags))}"] = Case(
        f"y = com.microsoft.FusedMatMul{given}(a, b)", {"a": normal(3, 3, 3, 3), "b": normal(3, 3, 3, 3)}
    )
CASES["FusedGemm"] = Case(
    'y = com.microsoft.FusedGemm<transB=1, activation="LeakyRelu", activation_alpha=0.3>(a, b, c)',
    {"a": normal(3, 5), "b": normal(4, 5), "c": normal(4)},
)
for i, (equation, *shapes) in enumerate(
    [
        ("bhwc,hkc->bhwk", (2, 3, 4, 5), (3, 6, 5)),
        ("...ij,...jk", (2, 1, 3, 4), (1, 5, 4, 2)),
        ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
        ("ii", (4, 4)),
        ("Ba,c", (2, 3), (4,)),
        ("iij,j->i", (3, 3, 2), (2,)),
        ("a...b->b...", (2, 3, 4, 5)),
        (",i", (), (3,)),
    ]
):
    inputs = {f"x{n}": normal(*shape) for n, shape in enumerate(shapes)}
    expected = np.einsum(equation, *inputs.values())
    CASES[f"Einsum-{i}"] = Case(f'y = Einsum<equation="{equation}">({", ".join(inputs)})', inputs, expect=[expected])
CASES["Det"] = Case(
    "y = Det(x)", {"x": np.stack([normal(6, 6), np.eye(6, dtype=np.float32)[::-1], np.ones((6, 6), np.float32)])}
)

for name in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"):
    CASES[f"Reduce{name}-11"] = Case(f"y = Reduce{name}<axes=[-1,1], keepdims=0>(x)", x, opset=11)
for name in ("Sum", "Mean", "Max", "Prod", "L1"):
    CASES[f"Reduce{name}-int32"] = Case(
        f"y = Reduce{name}(x, a)", {"x": draw.integers(-9, 9, 4, 5, dtype=np.int32)}, weights={"a": i64(1)}
    )
for name in ("Softmax", "LogSoftmax", "Hardmax"):
    CASES[f"{name}-11"] = Case(f"y = {name}<axis=2>(x)", x, opset=11)
CASES["Clip-6"] = Case("y = Clip<min=-0.5>(x)", x, opset=7)
CASES["Dropout-7"] = Case("y = Dropout<ratio=0.3>(x)", x, opset=7)
CASES["LRN-wide"] = Case("y = LRN<size=7, alpha=0.5, beta=0.6, bias=2.0>(x)", x)
per_feature = {name: draw.uniform(0.5, 2, 4, 3, 6) for name in "sbmv"}
CASES["BatchNormalization-7"] = Case(
    "y = BatchNormalization<spatial=0>(x, s, b, m, v)", x, weights=per_feature, opset=7
)

bias = {"b": normal(6)}
for name, inputs in [
    ("Gelu", "x"),
    ("BiasGelu", "x, b"),
    ("FastGelu", "x"),
    ("FastGelu", "x, b"),
    ("QuickGelu<alpha=1.5>", "x"),
]:
    CASES[f"{name.split('<')[0]}-{len(inputs)}"] = Case(f"y = com.microsoft.{name}({inputs})", x, weights=bias)
tokens = {"x": normal(2, 3, 6), "skip": normal(2, 3, 6)}
norm = {"g": normal(6), "e": normal(6), **bias}
for name, parameters in [("", "g"), ("", "g, e, b"), ("Simplified", "g"), ("Simplified", "g, b")]:
    for i, skip in enumerate([tokens["skip"], normal(3, 6)]):
        body = f'y, "", "", s = com.microsoft.Skip{name}LayerNormalization<epsilon=0.001>(x, skip, {parameters})'
        CASES[f"Skip{name}LayerNormalization-{len(parameters)}-{i}"] = Case(
            body, {**tokens, "skip": skip}, weights=norm, outputs="y, s"
        )
tables = {"words": normal(10, 6), "places": normal(5, 6), "parts": normal(2, 6), **norm}
ids = {
    "t": draw.integers(0, 10, 2, 3, dtype=np.int32),
    "s": i32(0, 0, 1, 0, 1, 1).reshape(2, 3),
    "m": i32(1, 1, 0, 1, 1, 1).reshape(2, 3),
    "p": i32(4, 2, 0)[None],
}
for i, inputs in enumerate(["t, s, words, places, parts, g, e, m", 't, "", words, places, "", g, e, "", p']):
    body = f"y, n, sum = com.microsoft.EmbedLayerNormalization({inputs})"
    CASES[f"EmbedLayerNormalization-{i}"] = Case(body, ids, weights=tables, outputs="y, n, sum")

# ONNX Runtime has no CPU kernel for these, so it runs their meaning in standard operators.
addends = {f"x{i}": normal(1 + i % 2, 3) for i in range(45)}
for name in ("Sum", "Mean", "Max"):
    CASES[f"{name}-of-45"] = Case(f"y = {name}({', '.join(addends)})", addends)
CASES["BiasAdd"] = Case("y = com.microsoft.BiasAdd(x, b, skip)", tokens, weights=bias, same_as="y = Sum(x, b, skip)")
CASES["BiasSplitGelu"] = Case(
    "y = com.microsoft.BiasSplitGelu(x, b)",
    tokens,
    weights=bias,
    same_as="s = Add(x, b) l, r = Split<axis=2, num_outputs=2>(s) g = Gelu(r) y = Mul(l, g)",
)
GROUP_NORM = (
    "t = Transpose<perm=[0,3,1,2]>(s) u = GroupNormalization<num_groups=2>(t, g, e) n = Transpose<perm=[0,2,3,1]>(u)"
)
CASES["GroupNorm"] = Case(
    "y = com.microsoft.GroupNorm<groups=2, activation=1>(s, g, e)",
    {"s": x["x"]},
    weights=norm,
    same_as=f"{GROUP_NORM} p = Sigmoid(n) y = Mul(n, p)",
)
CASES["GroupNorm-channels-first"] = Case(
    "y = com.microsoft.GroupNorm<groups=3, activation=0, channels_last=0>(x, g, e)",
    {"x": normal(2, 6, 3, 4)},
    weights=norm,
    same_as="y = GroupNormalization<num_groups=3>(x, g, e)",
)
CASES["SkipGroupNorm"] = Case(
    "n, s = com.microsoft.SkipGroupNorm<groups=2, activation=0>(x, g, e, skip, b)",
    {**x, "skip": normal(2, 6)},
    weights={**norm, "axes": i64(1, 2)},
    outputs="n, s",
    same_as=f"k = Unsqueeze(skip, axes) s = Sum(x, k, b) {GROUP_NORM}",
)

for (name, gates), direction in itertools.product(
    [("RNN", 1), ("GRU", 3), ("LSTM", 4)], ["forward", "reverse", "bidirectional"]
):
    count = 2 if direction == "bidirectional" else 1
    weights = {
        "w": normal(count, gates * 3, 5),
        "r": normal(count, gates * 3, 3),
        "b": normal(count, gates * 6),
        "p": normal(count, 9),
    }
    state = {"h": normal(count, 2, 3), "c": normal(count, 2, 3)}
    runs = [{"x": normal(4, 2, 5), "n": i32(2, 4), **state}, {"x": normal(3, 2, 5), "n": i32(3, 1), **state}]
    outputs, rest = ("y, z, u", ", c, p") if name == "LSTM" else ("y, z", "")
    plain = attributes(hidden_size=3, direction=direction)
    CASES[f"{name}-{direction}"] = Case(f"{outputs} = {name}{plain}(x, w, r)", *runs, weights=weights, outputs=outputs)
    special = {
        "RNN": {"activations": ["Relu", "Softsign"][:count]},
        "GRU": {
            "linear_before_reset": 1,
            "activations": ["HardSigmoid", "Tanh"] * count,
            "activation_alpha": [0.3, 0.1][:count],
            "activation_beta": [0.4, 0.6][:count],
        },
        "LSTM": {"input_forget": count - 1},
    }[name]
    body = f"{outputs} = {name}{attributes(hidden_size=3, direction=direction, clip=1.5, **special)}(x, w, r, b, n, h{rest})"
    CASES[f"{name}-{direction}-full"] = Case(body, *runs, weights=weights, outputs=outputs)

for name, gates in (("GRU", 3), ("LSTM", 4)):
    CASES[f"{name}-lengths-that-share-a-plan"] = Case(
        f'y, z = {name}<hidden_size=3, direction="bidirectional">(x, w, r)',
        *({"x": normal(length, 2, 4)} for length in (18, 20, 17, 21)),
        weights={"w": normal(2, gates * 3, 4), "r": normal(2, gates * 3, 3)},
        outputs="y, z",
    )
CASES["LSTM-batch-first"] = Case(
    'y, z = LSTM<hidden_size=3, direction="bidirectional", layout=1>(x, w, r, b, "", h)',
    {"x": normal(3, 4, 5), "h": normal(3, 2, 3)},
    weights=weights,
    outputs="y, z",
    same_as="""t = Transpose<perm=[1,0,2]>(x) g = Transpose<perm=[1,0,2]>(h)
               u, v = LSTM<hidden_size=3, direction="bidirectional">(t, w, r, b, "", g)
               y = Transpose<perm=[2,0,1,3]>(u) z = Transpose<perm=[1,0,2]>(v)""",
)

for parts, inverse, one_sided, length in [(1, 0, 1, 9), (2, 0, 0, 5), (2, 1, 0, 12), (2, 1, 1, 13), (2, 1, 1, 6)]:
    CASES[f"DFT-{parts}-{inverse}-{one_sided}-{length}"] = Case(
        f"y = DFT<inverse={inverse}, onesided={one_sided}>(x, n, a)",
        {"x": normal(2, 7, 3, parts)},
        weights={"n": np.int64(length), "a": np.int64(1)},
        oracle=onnx_reference,
    )
signal = normal(2, 900, 1)
frames = np.lib.stride_tricks.sliding_window_view(signal[..., 0], 400, axis=1)[:, ::160]
spectra = np.fft.rfft(frames * np.hanning(401)[:-1])
CASES["STFT"] = Case(
    "w = HannWindow(n) y = STFT(x, hop, w)",
    {"x": signal},
    expect=[np.stack([spectra.real, spectra.imag], -1).astype(np.float32)],
    weights={"n": np.int64(400), "hop": np.int64(160)},
)
CASES["MelWeightMatrix"] = Case(
    "y = MelWeightMatrix(bands, n, rate, low, high)",
    weights={
        "bands": np.int64(40),
        "n": np.int64(400),
        "rate": np.int64(16000),
        "low": np.float32(20),
        "high": np.float32(7600),
    },
)
CASES["Scaler"] = Case("y = ai.onnx.ml.Scaler<offset=[1.0,2.0], scale=[0.5,3.0]>(x)", {"x": normal(3, 2)})
CASES["LabelEncoder"] = Case(
    "y = ai.onnx.ml.LabelEncoder<keys_int64s=[5,1], values_floats=[0.5,2.0], default_float=7.0>(x)", {"x": i64(1, 2, 5)}
)
for exponent in (0.5, 2, 3, -1):
    # The reciprocal shows the sign of a zero.
    CASES[f"Pow-{exponent}-at-the-edges"] = Case(
        "y = Pow(x, e) r = Reciprocal(y)",
        {"x": f32(-np.inf, -4, -0.0, 0, 4, np.inf, np.nan)},
        weights={"e": np.float32(exponent)},
        outputs="y, r",
    )
roots = np.arange(1, 2000, dtype=np.int32)
for name, inputs, weights in [("fixed", {}, {"e": f32(0.5)}), ("given", {"e": f32(0.5)}, {})]:
    CASES[f"Pow-of-squares-by-a-{name}-half"] = Case(
        "y = Pow(x, e)", {"x": roots * roots, **inputs}, weights=weights, expect=[roots]
    )

test_case = check_cases(CASES, SLOW_ON_GPU)
