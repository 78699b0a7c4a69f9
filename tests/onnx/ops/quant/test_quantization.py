"""Quantised operators against ONNX Runtime, and every code of the small float types against ml_dtypes."""

import itertools

import ml_dtypes
import numpy as np
from casekit import Case, Draw, attributes, check_cases, i64
from onnx import helper

draw = Draw()
normal, uniform = draw.normal, draw.uniform
CASES = {}


def u8(*shape):
    return draw.integers(0, 256, *shape, dtype=np.uint8)


def s8(*shape):
    """Small, since some CPUs saturate the sum of two products of bytes."""
    return draw.integers(-60, 60, *shape, dtype=np.int8)


for bits, (depth, block), zeros in itertools.product((2, 4, 8), [(96, 32), (40, 16)], ("none", "packed")):
    blocks = -(-depth // block)
    weights = {
        "w": u8(7, blocks, block * bits // 8),
        "s": normal(7 * blocks) / 2**bits,
        "z": u8(7 * -(-blocks * bits // 8)),
        "b": normal(7),
    }
    inputs = "x, w, s" + {"none": "", "packed": ', z, "", b'}[zeros]
    body = f"y = com.microsoft.MatMulNBits{attributes(K=depth, N=7, bits=bits, block_size=block)}({inputs})"
    CASES[f"MatMulNBits-{bits}-{depth}-{zeros}"] = Case(
        body, {"x": normal(1, 5, depth)}, {"x": normal(1, 1, depth)}, weights=weights
    )
N_BITS = "y = com.microsoft.MatMulNBits<K=64, N=6, bits=4, block_size=16>"
x, packed = normal(3, 64), {"w": u8(6, 4, 8), "s": normal(6, 4) / 16}
CASES["MatMulNBits-real-zeros"] = Case(f"{N_BITS}(x, w, s, z)", {"x": x}, weights={**packed, "z": uniform(5, 9, 6, 4)})
CASES["MatMulNBits-groups"] = Case(
    f'{N_BITS}(x, w, s, "", g)', {"x": x}, weights={**packed, "g": draw.integers(0, 4, 64, dtype=np.int32)}
)
CASES["MatMulNBits-weights-as-inputs"] = Case(f"{N_BITS}(x, w, s)", {"x": x, **packed})
CASES["MatMulNBits-f16"] = Case(
    f"{N_BITS}(x, w, s)", {"x": np.float16(x)}, weights={**packed, "s": np.float16(packed["s"])}
)
for kind in (0, 1):
    body = f"y = com.microsoft.MatMulBnb4<K=21, N=5, block_size=16, quant_type={kind}>(x, w, s)"
    CASES[f"MatMulBnb4-{kind}"] = Case(body, {"x": normal(3, 21)}, weights={"w": u8(53), "s": normal(7)})

CASES["MatMulBnb4-untransposed"] = Case(
    "y = com.microsoft.MatMulBnb4<K=21, N=5, block_size=16, quant_type=1, transB=0>(x, w, s)",
    {"x": normal(3, 5)},
    weights={"w": u8(53), "s": normal(7), "eye": np.eye(21, dtype=np.float32)},
    same_as="t = com.microsoft.MatMulBnb4<K=21, N=5, block_size=16, quant_type=1>(eye, w, s) y = Gemm<transB=1>(x, t)",
)

rows = {"i": i64(4, 0, -1, 2).reshape(2, 2)}
for bits, inputs in itertools.product((2, 4, 8), ("w, i, s", "w, i, s, z")):
    weights = {"w": u8(5, 6 * bits), "s": normal(5, 3), "z": u8(5, -(-3 * bits // 8))}
    body = f"y = com.microsoft.GatherBlockQuantized<bits={bits}, block_size=16>({inputs})"
    CASES[f"GatherBlockQuantized-{bits}-{len(inputs)}"] = Case(body, rows, weights=weights)
for dtype, low in [(ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)]:
    codes, zeros = (draw.integers(low, low + 16, *shape, dtype=dtype) for shape in [(20, 5), (2, 5)])
    CASES[f"GatherBlockQuantized-{dtype.__name__}"] = Case(
        "y = com.microsoft.GatherBlockQuantized<gather_axis=1, quantize_axis=0, block_size=16>(w, i, s, z)",
        rows,
        weights={"w": codes, "s": normal(2, 5), "z": zeros},
    )

matrix = {
    "w": s8(9, 5),
    "s": uniform(0.01, 0.02, 5),
    "z": s8(5),
    "b": normal(5),
    "xs": np.float32(0.03),
    "xz": np.uint8(120),
}
result = {"ys": np.float32(0.31), "yz": np.uint8(100)}
for name, body, x in [
    ("MatMulInteger", "y = MatMulInteger(x, w, xz, z)", u8(2, 3, 9)),
    ("QLinearMatMul", "y = QLinearMatMul(x, xs, xz, w, s, z, ys, yz)", u8(2, 3, 9)),
    ("MatMulIntegerToFloat", "y = com.microsoft.MatMulIntegerToFloat(x, w, xs, s, xz, z, b)", u8(2, 3, 9)),
    ("DynamicQuantizeMatMul", "y = com.microsoft.DynamicQuantizeMatMul(x, w, s, z, b)", normal(2, 3, 9)),
    ("QLinearAdd", "y = com.microsoft.QLinearAdd(x, xs, xz, x, ys, yz, ys, xz)", u8(3, 7)),
    ("QLinearMul", "y = com.microsoft.QLinearMul(x, xs, xz, x, xs, yz, ys, yz)", u8(3, 7)),
    ("QLinearSigmoid", "y = com.microsoft.QLinearSigmoid(x, ys, xz, xs, yz)", u8(3, 7)),
    ("QLinearConcat", "y = com.microsoft.QLinearConcat<axis=1>(ys, yz, x, xs, xz, x, ys, yz)", u8(3, 7)),
    (
        "QLinearGlobalAveragePool",
        "y = com.microsoft.QLinearGlobalAveragePool<channels_last=0>(x, ys, xz, xs, yz)",
        u8(2, 3, 5, 5),
    ),
    (
        "com.microsoft.QuantizeLinear",
        "q = com.microsoft.QuantizeLinear(x, xs, xz) y = com.microsoft.DequantizeLinear(q, xs, xz)",
        normal(3, 7),
    ),
]:
    CASES[name] = Case(body, {"x": x}, weights={**matrix, **result})
kernel = {
    **matrix,
    **result,
    "w": s8(6, 2, 3, 3),
    "s": uniform(0.01, 0.02, 6),
    "z": np.int8(3),
    "b": draw.integers(-999, 999, 6, dtype=np.int32),
}
WINDOW = "<group=2, pads=[1,0,2,1], strides=[2,1]>"
CASES["ConvInteger"] = Case(f"y = ConvInteger{WINDOW}(x, w, xz, z)", {"x": u8(1, 4, 6, 5)}, weights=kernel)
CASES["QLinearConv"] = Case(
    f"y = QLinearConv{WINDOW}(x, xs, xz, w, s, z, ys, yz, b)", {"x": u8(1, 4, 6, 5)}, weights=kernel
)
CASES["DynamicQuantizeLinear-zeros"] = Case(
    "y, s, z = DynamicQuantizeLinear(x)", {"x": np.zeros(5, np.float32)}, outputs="y, s, z"
)
CASES["QuantizeLinear-last-block-short"] = Case(
    "y = QuantizeLinear<axis=-1, block_size=4>(x, s, z)",
    {"x": normal(3, 10)},
    weights={"s": uniform(0.01, 0.1, 3, 3), "z": s8(3, 3)},
)

ONE_OPERAND = "(x, xs, xz, ys, yz)"
POOL = "kernel_shape=[3,2], strides=[2,1], pads=[1,0,1,1]"
for name, body in {
    "QLinearLeakyRelu": "QLinearLeakyRelu<alpha=0.27>",
    "QLinearAveragePool": f"QLinearAveragePool<{POOL}>",
    "QLinearAveragePool-counting-pads": f"QLinearAveragePool<{POOL}, count_include_pad=1>",
    "QLinearAveragePool-channels-last": f"QLinearAveragePool<{POOL}, channels_last=1>",
}.items():
    # No mean of these steps lies half way between two of the result's.
    steps = {**matrix, **result, "ys": np.float32(0.04137)}
    CASES[name] = Case(f"y = com.microsoft.{body}{ONE_OPERAND}", {"x": u8(2, 5, 6, 7)}, weights=steps)
for opset, (codes, zero) in itertools.product((11, 13), [(u8, np.uint8(0)), (s8, np.int8(-128))]):
    CASES[f"QLinearSoftmax-{opset}-{zero.dtype}"] = Case(
        f"y = com.microsoft.QLinearSoftmax<opset={opset}, axis=1>{ONE_OPERAND}",
        {"x": codes(2, 5, 3)},
        weights={"xs": np.float32(0.03), "xz": codes(), "ys": np.float32(1 / 256), "yz": zero},
    )
# ONNX Runtime's own kernel rounds the inverse of this scale down to 254.
CASES["QLinearSoftmax-any-scale"] = Case(
    f"y = com.microsoft.QLinearSoftmax<opset=13, axis=1>{ONE_OPERAND}",
    {"x": u8(9, 3)},
    weights={**matrix, "ys": np.float32(1 / 255), "yz": np.uint8(0)},
    same_as="r = DequantizeLinear(x, xs, xz) p = Softmax<axis=1>(r) y = QuantizeLinear(p, ys, yz)",
)
CASES["QLinearWhere"] = Case(
    "y = com.microsoft.QLinearWhere(c, x, xs, xz, other, ys, yz, ys, xz)",
    {"c": normal(3, 1) > 0, "x": u8(3, 7), "other": u8(7)},
    weights={**matrix, **result},
)
for turns_a, turns_b, rest in itertools.product((0, 1), (0, 1), ("", ", c", ", c, ys, yz")):
    CASES[f"QGemm-{turns_a}-{turns_b}-{len(rest)}"] = Case(
        f"y = com.microsoft.QGemm<transA={turns_a}, transB={turns_b}, alpha=0.75>(x, xs, xz, w, s, z{rest})",
        {"x": u8(9, 3) if turns_a else u8(3, 9)},
        weights={
            **matrix,
            **result,
            "w": matrix["w"].T if turns_b else matrix["w"],
            "c": draw.integers(-9999, 9999, 5, dtype=np.int32),
        },
    )
CASES["QGemm-sizes-disagree"] = Case(
    "y = com.microsoft.QGemm(x, xs, xz, w, s, z)", {"x": u8(3, 8)}, weights=matrix, error=r"QGemm.*\[3,8\].*\[9,5\]"
)

projection = {**matrix, "w": s8(8, 24), "b": normal(24), "s": uniform(0.001, 0.003, 24), "z": s8(24)}
CASES["QAttention-masked"] = Case(
    "y = com.microsoft.QAttention<num_heads=2>(x, w, b, xs, s, m, xz, z)",
    {"x": u8(2, 5, 8), "m": np.int32([5, 3])},
    weights=projection,
)
CASES["QAttention-with-past"] = Case(
    'y, present = com.microsoft.QAttention<num_heads=2, unidirectional=1>(x, w, b, xs, s, "", xz, z, past)',
    {"x": u8(1, 3, 8), "past": normal(2, 1, 2, 4, 4)},
    weights=projection,
    outputs="y, present",
)
tables = {"words": u8(11, 6), "places": u8(7, 6), "parts": u8(2, 6), "gamma": u8(6), "beta": u8(6)}
tables |= {f"s{i}": uniform(0.01, 0.03) for i in range(5)} | {f"z{i}": u8() for i in range(5)}
ids = {"t": draw.integers(0, 11, 2, 3, dtype=np.int32), "p": np.int32([[0, 1, 1]] * 2), "m": np.int32([[1, 1, 0]] * 2)}
for name, inputs in {
    "segments": "t, p, words, places, parts, gamma, beta, m, s0, s1, s2, s3, s4, z0, z1, z2, z3, z4",
    "plain": 't, "", words, places, "", gamma, beta, "", s0, s1, "", s3, s4, z0, z1, "", z3, z4',
}.items():
    body = f"y, n = com.microsoft.QEmbedLayerNormalization({inputs})"
    CASES[f"QEmbedLayerNormalization-{name}"] = Case(body, ids, weights=tables, outputs="y, n")

for name, scales in {"per-direction": (2,), "per-row": (2, 12)}.items():
    CASES[f"DynamicQuantizeLSTM-{name}"] = Case(
        'y, h, c = com.microsoft.DynamicQuantizeLSTM<hidden_size=3, direction="bidirectional">(x, w, r, b, "", "", "", "", ws, z, rs, z)',
        {"x": normal(4, 1, 5)},
        weights={
            "w": s8(2, 5, 12),
            "r": s8(2, 3, 12),
            "b": normal(2, 24),
            "z": np.zeros(scales, np.int8),
            **{name: uniform(0.01, 0.03, *scales) for name in ("ws", "rs")},
        },
        outputs="y, h, c",
    )

for name in ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"):
    dtype = np.dtype(getattr(ml_dtypes, name))
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    values = codes.astype(np.float32)
    CASES[f"decode-{name}"] = Case("y = Cast<to=1>(x)", {"x": codes}, expect=[values], opset=23)
    steps = np.unique(values[np.isfinite(values)])
    ties = (steps[1:] + steps[:-1]) / 2
    x = np.concatenate([steps, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), steps * 1.1, steps * 9])
    body = f"y = Cast<to={helper.np_dtype_to_tensor_dtype(dtype)}, saturate=0>(x)"
    CASES[f"encode-{name}"] = Case(body, {"x": x}, expect=[x.astype(dtype)], opset=23)
halves = np.arange(0, 0x7C01, 31, dtype=np.uint16) | np.uint16([0, 0x8000] * 513)[:1025]
CASES["BitCast-to-float16"] = Case("y = BitCast<to=10>(x)", {"x": halves}, expect=[halves.view(np.float16)], opset=26)
CASES["BitCast-from-float16"] = Case("y = BitCast<to=4>(x)", {"x": halves.view(np.float16)}, expect=[halves], opset=26)

test_case = check_cases(CASES)
