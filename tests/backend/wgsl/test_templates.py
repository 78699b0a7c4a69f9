"""Sizes that reach each tile, split and remainder of the kernel templates, against ONNX Runtime."""

import json

import numpy as np
import pytest
from casekit import DEVICE_PROFILES, Case, Draw, attributes, check_cases, f32, i64, kiln_test
from onnx_cases import kiln

draw = Draw()
normal = draw.normal
CASES = {}

for m, k, n in [
    (1, 7, 5),
    (2, 260, 33),
    (1, 9000, 8),
    (5, 3, 6),
    (33, 2050, 18),
    (700, 19, 70),
    (3000, 24, 9),
    (520, 260, 515),
]:
    for dtype in (np.float32, np.float16):
        weights = {"w": (normal(k, n) / k**0.5).astype(dtype), "b": normal(n).astype(dtype)}
        CASES[f"product-{m}x{k}x{n}-{dtype.__name__}"] = Case(
            "p = MatMul(x, w) s = Add(p, b) y = Relu(s)", {"x": normal(m, k).astype(dtype)}, weights=weights
        )

# A tile's steps past the end of the sum read its last one again, and must not multiply that by zero.
for depth in (64, 68):
    left, right = draw.uniform(0.5, 1, 40, depth), draw.uniform(0.5, 1, depth, 40)
    left[0, -1] = right[-1, 0] = np.inf
    CASES[f"infinity-at-depth-{depth}"] = Case("y = MatMul(x, w)", {"x": left, "w": right})

CASES["image-smaller-than-filter"] = Case(
    "y = Conv<pads=[3,3,3,3]>(x, w)", {"x": normal(1, 130, 2, 3)}, weights={"w": normal(9, 130, 7, 7) / 30}
)

for index, channels in enumerate([2, 3, 4, 6, 10, 16, 33, 2, 8, 5]):
    size = draw.pick(3, 3, 5, 7)
    window = attributes(
        group=channels, pads=draw.sizes(0, 3, 4), strides=draw.sizes(1, 2, 2), dilations=draw.sizes(1, 2, 2)
    )
    # The large images give each thread several outputs.
    side = 17 if index < 8 else 420
    dtype = draw.pick(np.float32, np.float16)
    weights = {"v": normal(channels, 3, 1, 1), "w": normal(channels, 1, size, size) / size, "b": normal(channels)}
    CASES[f"depthwise-{index}"] = Case(
        f"c = Conv(x, v) y = Conv{window}(c, w, b)",
        {"x": normal(1, 3, side, side + 1).astype(dtype)},
        weights={name: array.astype(dtype) for name, array in weights.items()},
    )

for shape, axes in [((3, 70001), [1]), ((20001, 6), [0]), ((301, 5), [1]), ((5, 300, 7), [1]), ((90001,), [0])]:
    CASES[f"reduce-{shape[0]}"] = Case(
        "y = ReduceMean(x, a) z = ReduceMax(x, a)", {"x": normal(*shape) + 1}, weights={"a": i64(*axes)}, outputs="y, z"
    )

PLAIN_ATTENTION = """t = Transpose<perm=[0,1,3,2]>(k) p = MatMul(q, t) s = Mul(p, scale) l = Add(s, bias)
    w = Softmax(l) y = MatMul(w, v)"""
for queries, keys, head, channels in [
    (1, 5, 6, 3),
    (1, 1100, 64, 64),
    (3, 300, 20, 300),
    (37, 70, 10, 7),
    (9, 900, 40, 132),
    (33, 33, 36, 530),
]:
    bias = np.where(draw.uniform(0, 1, 1, 1, queries, keys) < 0.3, -np.inf, normal(1, 1, queries, keys))
    bias[..., 0] = 0
    bias[0, 0, 1:2] = np.finfo(np.float32).min
    run = {"q": normal(1, 2, queries, head), "k": normal(1, 2, keys, head), "v": normal(1, 2, keys, channels)}
    CASES[f"attention-{queries}x{keys}"] = Case(
        PLAIN_ATTENTION, run | {"bias": bias.astype(np.float32)}, weights={"scale": f32(head**-0.5)}
    )

CASES["attention-causal-window"] = Case(
    """y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, local_window_size=70>
        (q, k, v, pk, pv, last, total)""",
    *(
        {"q": normal(1, new, 64), "k": normal(1, new, 32), "v": normal(1, new, 32)}
        | {"pk": normal(1, 2, past, 16), "pv": normal(1, 2, past, 16)}
        | {"last": np.int32([past + new - 1]), "total": np.int32(past + new)}
        for new, past in [(230, 0), (1, 600), (40, 150)]
    ),
)

# The keys are read from two tensors, since no cache takes the new one.
CASES["attention-uncached"] = Case(
    """keys = Concat<axis=2>(pk, k) values = Concat<axis=2>(pv, v) y = Attention(q, keys, values)""",
    {name: normal(1, 2, 1, 136) for name in "qkv"} | {"pk": normal(1, 2, 301, 136), "pv": normal(1, 2, 301, 136)},
    opset=23,
)

for rows in (1, 9):
    for bits, block in [(2, 16), (4, 32), (4, 128), (8, 32)]:
        depth, weights, nodes = 256, {"g": normal(256)}, ["n = SimplifiedLayerNormalization(x, g)"]
        for name, width in [("a", 24), ("b", 8), ("c", 12)]:
            blocks = depth // block
            weights[f"w{name}"] = draw.integers(0, 256, width, blocks, block * bits // 8, dtype=np.uint8)
            weights[f"s{name}"] = draw.uniform(0.1, 1, width * blocks) / 2**bits / 4
            weights[f"z{name}"] = draw.integers(0, 256, width * -(-blocks * bits // 8), dtype=np.uint8)
            sizes = attributes(K=depth, N=width, bits=bits, block_size=block)
            nodes.append(f"{name} = com.microsoft.MatMulNBits{sizes}(n, w{name}, s{name}, z{name})")
        CASES[f"joint-projections-{rows}-int{bits}-{block}"] = Case(
            " ".join(nodes), {"x": normal(1, rows, depth)}, weights=weights, outputs="a, b, c"
        )

for op, gates, hidden, steps in [("RNN", 1, 5, 131), ("GRU", 3, 38, 9), ("LSTM", 4, 130, 6)]:
    CASES[f"recurrence-{op}"] = Case(
        f'y = {op}<hidden_size={hidden}, direction="bidirectional">(x, w, r)',
        {"x": normal(steps, 1, 4)},
        weights={"w": normal(2, gates * hidden, 4), "r": normal(2, gates * hidden, hidden) / hidden},
    )
for name, factor, width in [("wide", "w", 4200), ("changing-weights", "m", 12)]:
    CASES[f"recurrence-{name}"] = Case(
        f"""last, y = Scan<num_scan_inputs=1, body = b (float[3] v, float[3, {width}] m) => (float[3] next, float[{width}] p) {{
            p = MatMul(v, {factor}) part = Slice(p, from, to) next = Tanh(part) }}>(h, x)""",
        {"h": normal(3), "x": normal(33, 3, width) / 2},
        weights={"w": normal(3, width) / 2, "from": i64(width - 3), "to": i64(width)},
    )
corners = draw.uniform(0, 30, 1, 1100, 2)
CASES["suppress"] = Case(
    "y = NonMaxSuppression(b, s, most, overlap)",
    {"b": np.concatenate([corners, corners + 2], -1), "s": draw.uniform(0, 1, 1, 1, 1100)},
    weights={"most": i64(1100), "overlap": f32(0.5)},
)

for stride, filters in (1, 24), (2, 70):
    CASES[f"depthwise-then-pointwise-{stride}"] = Case(
        f"c = Conv(x, u) d = Conv<group=22, pads=[1,1,1,1], strides=[{stride},{stride}]>(c, v, b) r = Relu(d) y = Conv(r, w)",
        {"x": normal(2, 3, 9, 12)},
        weights={"u": normal(22, 3, 1, 1), "v": normal(22, 1, 3, 3), "b": normal(22), "w": normal(filters, 22, 1, 1)},
    )
CASES["split-product-then-norm"] = Case(
    "p = MatMul(x, w) s = Add(p, r) n = LayerNormalization(s, g) y = Add(n, s)",
    {"x": normal(2, 190, 1024), "r": normal(2, 190, 256)},
    weights={"w": normal(1024, 256) / 32, "g": normal(256)},
)

test_templates = check_cases(CASES)


@pytest.fixture(scope="module")
def saved_cases(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    for name, case in CASES.items():
        case.save(root / name)
    return root


def assert_all_pass(root, *flags):
    outcomes = kiln_test([root], "gpu", *flags)
    assert outcomes
    assert not {name: outcome for name, outcome in outcomes.items() if outcome.verdict != "ok"}


@pytest.mark.slow
@pytest.mark.parametrize("profile", DEVICE_PROFILES)
def test_each_profile(saved_cases, profile):
    assert_all_pass(saved_cases, f"--device-profile={profile}")


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["nvidia", "amd", "portable"])
def test_within_the_limits_of_compatibility_mode(saved_cases, profile):
    assert_all_pass(saved_cases, f"--device-profile={profile}", "--compatibility-limits")


def test_no_profile_is_left_out(saved_cases):
    listed = f"expected one of the device profiles {', '.join(DEVICE_PROFILES)}, got"
    assert listed in kiln("inspect", saved_cases / "reduce-301/model.onnx", "--device-profile=unknown")


def test_a_norm_adds_up_the_parts_of_a_product(saved_cases):
    model = saved_cases / "split-product-then-norm/model.onnx"
    kernels = json.loads(kiln("inspect", model, "--json", "--device-profile=nvidia"))["kernels"]
    assert [(kernel["kind"], "MatMul p" in kernel["nodes"]) for kernel in kernels] == [("gemm", True), ("rows", True)]


def test_large_tile(tmp_path):
    """Only a product this large gets it, which would take the other back ends long."""
    Case("y = MatMul(x, w)", {"x": normal(2750, 514)}, weights={"w": normal(514, 1022) / 23}).save(tmp_path / "case")
    assert_all_pass(tmp_path, "--device-profile=nvidia")
