"""Seeded 8-bit products and convolutions that reach each stretch, remainder and form of the routines for them."""

import numpy as np
from casekit import Case, Draw, attributes, f32, i64, onnx_reference

draw = Draw()
CASES = {}


def codes(dtype, *shape):
    """A third are the type's extremes, on which a saturating dot product would fail."""
    least = np.iinfo(dtype).min
    return np.clip(draw.integers(least - 64, least + 320, *shape), least, least + 255).astype(dtype)


def any_codes(*shape):
    return codes(draw.pick(np.uint8, np.int8), *shape)


def split(tensors, constants):
    """Into inputs and weights."""
    return ({n: a for n, a in tensors.items() if (n in constants) == wanted} for wanted in (False, True))


def product(m, k, n, constants):
    a, b = any_codes(*draw.pick((), (2,)), m, k), any_codes(k, n)
    zeros = {"az": codes(a.dtype, *draw.pick((), (m,))), "bz": codes(b.dtype, *draw.pick((), (n,)))}
    expected = (a.astype(np.int32) - zeros["az"].reshape(-1, 1)) @ (b.astype(np.int32) - zeros["bz"])
    inputs, weights = split({"a": a, "b": b} | zeros, constants)
    return Case("y = MatMulInteger(a, b, az, bz)", inputs, weights=weights, expect=[expected])


for m, k, n in [
    (1, 5000, 35),
    (2, 70, 300),
    (7, 1025, 17),
    (13, 5, 530),
    (50, 2300, 260),
    (400, 33, 4),
    (3, 9000, 270),
]:
    for constants in ("b", "bz"), ("b", "az"), ():
        CASES[f"bytes-{m}-with-{'-'.join(constants)}"] = product(m, k, n, constants)

for least in (0, -128):
    for dtype in (np.uint8, np.int8):
        a, b = np.full((8, 3001), 255 + least, np.int8 if least else np.uint8), codes(dtype, 3001, 20)
        CASES[f"bytes-without-zeros-{a.dtype}-{b.dtype}"] = Case(
            "y = MatMulInteger(a, b)", {"a": a}, weights={"b": b}, expect=[a.astype(np.int32) @ b.astype(np.int32)]
        )


def convolved(x, w, pad, stride, groups):
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups))
    return np.concatenate([np.einsum("ncyxij,mcij->nmyx", image, filters) for image, filters in parts], 1)


for name, channels, filters, pad, stride in [
    ("three-channels", 3, (21, 3, 5, 5), 2, 2),
    ("one-channel", 1, (9, 1, 3, 6), 1, 1),
    ("many-taps", 2, (5, 2, 15, 15), 7, 1),
    ("deep", 130, (20, 130, 3, 3), 1, 1),
    ("pointwise", 1100, (18, 1100, 1, 1), 0, 2),
    ("grouped", 12, (18, 4, 3, 3), 1, 1),
    ("depthwise", 40, (40, 1, 5, 5), 2, 1),
]:
    groups = channels // filters[1]
    window = attributes(pads=[pad] * 4, strides=[stride] * 2, group=groups)
    # The image lies in planes, or with its channels last, where it is read in place.
    for order in (0, 1, 2, 3), (0, 2, 3, 1):
        x, w = any_codes(2, channels, 9, 11), any_codes(*filters)
        xz, wz = codes(x.dtype), codes(w.dtype, filters[0])
        sums = convolved(x.astype(np.int32) - xz, w.astype(np.int32) - wz.reshape(-1, 1, 1, 1), pad, stride, groups)
        planes = f"p = Transpose{attributes(perm=np.argsort(order).tolist())}(x)"
        inputs, weights = split({"x": x.transpose(order), "w": w, "xz": xz, "wz": wz}, ("w", "wz", draw.pick("xz", "")))
        CASES[f"bytes-{name}-{order[1]}"] = Case(
            f"{planes} y = ConvInteger{window}(p, w, xz, wz)", inputs, weights=weights, expect=[sums]
        )
        scales = {"xs": np.float32(0.25), "ws": draw.uniform(1, 2, filters[0]) / 99}
        CASES[f"qdq-{name}-{order[1]}"] = Case(
            f"""{planes} a = DequantizeLinear(p, xs, xz) b = DequantizeLinear<axis=0>(w, ws, wz) y = Conv{window}(a, b)""",
            inputs,
            weights=weights | scales,
            expect=[(sums * (scales["xs"] * scales["ws"]).reshape(-1, 1, 1)).astype(np.float32)],
        )

# A scale that varies along the sum cannot wait until after it.
CASES["qdq-scaled-by-step"] = Case(
    "a = DequantizeLinear(x, xs) b = DequantizeLinear<axis=0>(w, ws) y = MatMul(a, b)",
    {"x": any_codes(5, 40)},
    weights={"w": codes(np.int8, 40, 33), "xs": np.float32(0.1), "ws": draw.uniform(1, 2, 40)},
)
# Its sums would not fit an int32.
CASES["qdq-beyond-int32"] = Case(
    "a = DequantizeLinear(x, s) b = DequantizeLinear(w, s) y = MatMul(a, b)",
    {"x": np.full((3, 40000), 255, np.uint8)},
    weights={"w": np.full((40000, 5), 255, np.uint8), "s": np.float32(1)},
    expect=[np.full((3, 5), 40000 * 255**2, np.float32)],
)

tokens, table = i64(0, 17, 4100), codes(np.uint8, 4101, 66)
CASES["bytes-tied-embedding"] = Case(
    "e = Gather(w, i) t = Transpose(w) y = MatMulInteger(e, t, z, z)",
    {"i": tokens},
    weights={"w": table, "z": np.uint8(120)},
    expect=[(table[tokens].astype(np.int32) - 120) @ (table.T.astype(np.int32) - 120)],
)
a, siblings = any_codes(5, 90), {name: codes(np.uint8, 90, 48) for name in "bcd"}
CASES["bytes-joined-projections"] = Case(
    "s = Identity(a) y = MatMulInteger(s, b, , bz) z = MatMulInteger(s, c, , cz) v = MatMulInteger(s, d, , dz)",
    {"a": a},
    weights=siblings | {"bz": np.uint8(0), "cz": np.uint8(7), "dz": np.uint8(255)},
    outputs="y, z, v",
    expect=[a.astype(np.int32) @ (w.astype(np.int32) - zero) for w, zero in zip(siblings.values(), (0, 7, 255))],
)

halves = np.concatenate([np.arange(-300, 300, 0.25), f32(1e30, -1e30, np.inf, -np.inf)]).astype(np.float32)
for zero in np.uint8(0), np.uint8(131), np.int8(-128), np.int8(5):
    for scale in np.float32(0.5), np.float32(1.5):
        limits = np.iinfo(zero.dtype)
        CASES[f"quantise-{zero}-{scale}"] = Case(
            "y = QuantizeLinear(x, scale, zero)",
            {"x": halves, "zero": zero},
            weights={"scale": scale},
            expect=[np.clip(np.rint(halves / scale) + zero, limits.min, limits.max).astype(zero.dtype)],
        )
CASES["quantise-dynamically"] = Case(
    "t = Transpose(x) y, s, z = DynamicQuantizeLinear(t)",
    {"x": draw.normal(70, 9, 130)},
    outputs="y, s, z",
    oracle=onnx_reference,
)
