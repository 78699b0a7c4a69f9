"""Seeded products on float16 and on packed bytes. As a script, it writes those that need no lowered thresholds."""

import sys
from pathlib import Path

import byte_cases
import numpy as np
from casekit import Case, Draw, attributes, onnx_reference

draw = Draw()
normal = draw.normal
half = np.float16
CASES = dict(byte_cases.CASES)


def amplified(x, w, gain=1):
    """A gain for each row brings it within reach of the tolerance."""
    return Case("p = MatMul(x, w) y = Mul(p, gain)", {"x": half(x), "gain": half(gain)}, weights={"w": half(w)})


for m, k, n in [(70, 136, 70), (9, 2052, 18), (300, 60, 7), (130, 520, 131)]:
    CASES[f"halves-{m}x{k}x{n}"] = amplified(normal(m, k), normal(k, n) / k**0.5)
    CASES[f"halves-of-inputs-{m}x{k}x{n}"] = Case(
        "r = Relu(x) y = MatMul(r, w)", {"x": half(normal(2, m, k)), "w": half(normal(2, k, n) / k**0.5)}
    )
for channels, stride in (16, 1), (20, 2), (37, 1):
    CASES[f"halves-convolution-{channels}"] = Case(
        f"c = Conv(x, v) y = Conv<pads=[2,2,2,2], strides=[{stride},{stride}]>(c, w)",
        {"x": half(normal(2, 3, 11, 13))},
        weights={"v": half(normal(channels, 3, 1, 1)), "w": half(normal(22, channels, 5, 5) / 40)},
    )

x, w = normal(80, 512), normal(512, 72) / 23
for name, places, least in ("beside", [0, 1], 30), ("apart", [7, 400], 30), ("in-one-run", [2, 100], 150):
    for size in least, 400, 8000:
        outliers, tied = x.copy(), w.copy()
        outliers[5, places], tied[places] = [size, -size], 0.5
        CASES[f"halves-cancel-{size}-{name}"] = amplified(outliers, tied)
CASES["halves-overflow"] = amplified(np.abs(x) * 3000, np.abs(w) * 20, 2**-13)
CASES["halves-underflow"] = amplified(x / 5000, w / 200, 60000)
for name, size in ("tiny", 1e-5), ("small", 1e-3), ("huge", 9000):
    sizes = np.where(np.arange(80) == 70, size, 1)[:, None]
    CASES[f"halves-one-{name}-row"] = amplified(x * sizes, w, np.minimum(1 / sizes, 60000))
for name, size in ("beyond", 2000), ("below", 1e-6):
    CASES[f"halves-computed-{name}-float16"] = Case(
        "a = Mul(x, s) b = Mul(a, s) p = MatMul(b, w) q = Div(p, s) y = Div(q, s)",
        {"x": half(x), "s": half(size)},
        weights={"w": half(w)},
    )
odd = x.copy()
odd[3, 9], odd[40, 100], odd[77] = np.inf, np.nan, 0
CASES["halves-not-finite"] = amplified(odd, w)


def attention(q, k, v, scale, gain=1):
    bias = np.where(draw.uniform(0, 1, q.shape[2], k.shape[2]) < 0.3, -np.inf, 0)
    bias[:, :40], bias[:, -1] = -np.inf, 0
    return Case(
        """t = Transpose<perm=[0,1,3,2]>(k) p = MatMul(q, t) s = Mul(p, scale) l = Add(s, bias)
        w = Softmax(l) o = MatMul(w, v) y = Mul(o, gain)""",
        {"q": half(q), "k": half(k), "v": half(v), "bias": half(bias)},
        weights={"scale": half(scale), "gain": half(gain)},
    )


for queries, keys, head, channels in [(70, 101, 64, 64), (20, 333, 10, 7), (130, 64, 80, 100)]:
    q, k, v = normal(1, 2, queries, head), normal(1, 2, keys, head), normal(1, 2, keys, channels)
    CASES[f"halves-attention-{head}"] = attention(q, k, v, head**-0.5)
q, k, v = normal(1, 2, 70, 64), normal(1, 2, 101, 64), normal(1, 2, 101, 64)
CASES["halves-attention-scores-overflow"] = attention(q * 300, k * 300, v, 2**-19)
CASES["halves-attention-scores-underflow"] = attention(q / 2000, k / 2000, v, 60000)
CASES["halves-attention-values-overflow"] = attention(q, k, np.abs(v) * 12000, 2**-6, 2**-13)
CASES["halves-attention-values-underflow"] = attention(q, k, v / 60000, 0.125, 60000)
q[..., 3], k[..., 3] = 40, 40
CASES["halves-attention-common-offset"] = attention(q, k, v, 0.125)


def on_quantised_rows(rows, bits, block, has_zeros):
    """Each block of 32 holds multiples of its 127th part, so quantising it loses nothing."""
    depth, width = 384, 44
    blocks = depth // block
    codes = draw.integers(-127, 128, rows, depth // 32, 32)
    codes[..., 3] = 127
    x = np.float32(codes * draw.uniform(0, 0.02, rows, depth // 32, 1)).reshape(1, rows, depth)
    x[0, 1, :64] = 0
    weights = {
        "w": draw.integers(0, 256, width, blocks, block * bits // 8, dtype=np.uint8),
        "s": draw.uniform(0.1, 1, width * blocks) / 2**bits / 4,
    }
    if has_zeros:
        weights["z"] = draw.integers(0, 256, width * -(-blocks * bits // 8), dtype=np.uint8)

    def body(level):
        sizes = attributes(K=depth, N=width, bits=bits, block_size=block, accuracy_level=level)
        return f"y = com.microsoft.MatMulNBits{sizes}(x, {', '.join(weights)})"

    return Case(body(4), {"x": x}, weights=weights, same_as=body(0))


for form in [(70, 4, 32, False), (33, 4, 128, True), (9, 2, 16, True), (40, 8, 32, False), (40, 8, 64, True)]:
    CASES["scaled-bytes-" + "-".join(map(str, form))] = on_quantised_rows(*form)


def gated(rows, depth, width):
    weights, sizes = {}, attributes(K=depth, N=width, bits=4, block_size=32)
    for name in "ab":
        weights[f"w{name}"] = draw.integers(0, 256, width, depth // 32, 16, dtype=np.uint8)
        weights[f"s{name}"] = half(draw.uniform(0.1, 1, width * depth // 32) / 50)
        weights[f"z{name}"] = draw.integers(0, 256, width * depth // 64, dtype=np.uint8)
    products = [f"{name} = com.microsoft.MatMulNBits{sizes}(x, w{name}, s{name}, z{name})" for name in "ab"]
    body = " ".join([*products, "s = Sigmoid(a) t = Mul(a, s) y = Mul(t, b)"])
    return Case(body, {"x": half(normal(1, rows, depth))}, weights=weights)


CASES["halves-gated"] = gated(70, 128, 44)


def on_packed_weights(rows, depth, width, block, has_zeros):
    blocks = depth // block
    x = normal(1, rows, depth)
    x[0, 3] *= 2000
    weights = {
        "w": draw.integers(0, 256, width, blocks, block // 2, dtype=np.uint8),
        "s": half(draw.uniform(0.1, 1, width * blocks) / 100),
    }
    if has_zeros:
        weights["z"] = draw.integers(0, 256, width * -(-blocks // 2), dtype=np.uint8)
    sizes = attributes(K=depth, N=width, bits=4, block_size=block)
    return Case(
        f"p = com.microsoft.MatMulNBits{sizes}(x, {', '.join(weights)}) y = Mul(p, gain)",
        {"x": half(x), "gain": half(1 / np.abs(x).max(-1, keepdims=True))},
        weights=weights,
    )


for form in (70, 256, 128, 32, False), (40, 96, 44, 16, True):
    CASES["halves-of-packed-" + "-".join(map(str, form))] = on_packed_weights(*form)

for shape in (3, 5), (700, 130), (2, 37, 29, 24):
    CASES[f"quantise-{shape[0]}-and-multiply"] = Case(
        "a, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(a, w, z) c = Cast<to=1>(p) y = Mul(c, s)",
        {"x": np.float32(draw.integers(-100, 156, *shape) / 8)},
        weights={"w": draw.integers(-128, 128, shape[-1], 20, dtype=np.int8)},
        oracle=onnx_reference,
    )


# Large enough for float16 under the profiles of small GPUs.
rows = normal(900, 512)
rows[100, :2] = 30000, -30000
tied = normal(512, 128) / 23
tied[:2] = 0.01
LARGE = {
    "product": amplified(rows, tied),
    "attention": attention(normal(1, 2, 70, 64), normal(1, 2, 530, 64), normal(1, 2, 530, 64), 0.125),
    "bytes": CASES["qdq-deep-1"],
    "scaled-bytes": CASES["scaled-bytes-70-4-32-False"],
    "quantise": CASES["quantise-700-and-multiply"],
}

if __name__ == "__main__":
    for name, case in LARGE.items():
        case.save(Path(sys.argv[1]) / name)
