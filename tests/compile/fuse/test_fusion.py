"""What typical blocks compile to. Each also gives ONNX Runtime's result."""

import json
from itertools import pairwise

import numpy as np
import pytest
from casekit import Case, Draw, check_cases, f32, i64, kiln_test
from onnx_cases import kiln

draw = Draw()
normal = draw.normal
IMAGE = {"x": normal(1, 6, 12, 14)}
FILTERS = {
    "w": normal(8, 6, 3, 3) / 7,
    "v": normal(8, 8, 1, 1) / 3,
    "u": normal(8, 8, 3, 3) / 8,
    "d": normal(8, 1, 3, 3),
}
NORM = {"g": normal(8), "b": normal(8), "mean": normal(8), "variance": draw.uniform(1, 2, 8)}
LINEAR = {name: normal(16, 16) / 4 for name in ("wq", "wk", "wv", "wo")} | {"g": normal(16), "b": normal(16)}
SELF_ATTENTION = """n = LayerNormalization(x, g, b) q = MatMul(n, wq) k = MatMul(n, wk) v = MatMul(n, wv)
    qr = Reshape(q, heads) kr = Reshape(k, heads) vr = Reshape(v, heads)
    qt = Transpose<perm=[0,2,1,3]>(qr) kt = Transpose<perm=[0,2,3,1]>(kr) vt = Transpose<perm=[0,2,1,3]>(vr)
    s = MatMul(qt, kt) p = Softmax(s) o = MatMul(p, vt) ot = Transpose<perm=[0,2,1,3]>(o) m = Reshape(ot, flat)
    r = MatMul(m, wo) y = Add(r, x)"""
MANY = {f"x{i}": normal(3, 5) for i in range(20)}

BLOCKS = {
    "elementwise-chain": (
        ["elementwise"],
        Case(
            "t = Transpose(x) s = Sin(t) m = Mul(s, t) y = ReduceSum(m, a)", {"x": normal(9, 3)}, weights={"a": i64(0)}
        ),
    ),
    "batch-norm-and-residual": (
        ["gemm", "gemm"],
        Case(
            """c = Conv(x, w) n = BatchNormalization(c, g, b, mean, variance) r = Relu(n)
            e = Conv<group=8, pads=[1,1,1,1]>(r, d) h = HardSwish(e) p = Conv(h, v) y = Add(p, r)""",
            IMAGE,
            weights=FILTERS | NORM,
        ),
    ),
    "concat-in-place": (
        ["gemm", "gemm", "gemm"],
        Case(
            "a = Conv(x, w) r = Relu(a) c = Conv<pads=[1,1,1,1]>(r, u) j = Concat<axis=1>(r, c) y = Conv(j, z)",
            IMAGE,
            weights=FILTERS | {"z": normal(5, 16, 3, 3) / 12},
        ),
    ),
    "upsampling-folded-into-a-convolution": (
        ["gemm"],
        Case(
            """r = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", twice)
            c = Conv<pads=[1,1,1,1]>(r, w, b) y = Relu(c)""",
            IMAGE,
            weights=FILTERS | NORM | {"twice": f32(1, 1, 2, 2)},
        ),
    ),
    "group-norm-and-silu-between-convolutions": (
        ["gemm", "rows", "gemm"],
        Case(
            """c = Conv(x, w) r = Reshape(c, groups) i = InstanceNormalization(r, two, two) s = Shape(c) n = Reshape(i, s)
            m = Mul(n, scale) a = Add(m, scale) t = Sigmoid(a) h = Mul(a, t) y = Conv(h, u)""",
            IMAGE,
            weights=FILTERS | {"groups": i64(1, 2, -1), "two": f32(1, 2), "scale": normal(8, 1, 1)},
        ),
    ),
    "convolutions-in-either-layout": (
        ["gemm", "gemm", "gemm"],
        Case(
            """c = Conv(x, w) t = Transpose<perm=[0,2,3,1]>(c) n = com.microsoft.NhwcConv(t, last)
            b = Transpose<perm=[0,3,1,2]>(n) y = Conv(b, u)""",
            IMAGE,
            weights=FILTERS | {"last": FILTERS["u"].transpose(0, 2, 3, 1)},
            same_as="c = Conv(x, w) b = Conv(c, u) y = Conv(b, u)",
        ),
    ),
    "decomposed-layer-norm": (
        ["rows"],
        Case(
            """m = ReduceMean(x, last) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s, last) e = Add(v, eps)
            r = Sqrt(e) y = Div(d, r)""",
            {"x": normal(7, 50)},
            weights={"last": i64(-1), "eps": f32(1e-5)},
        ),
    ),
    "self-attention": (
        ["rows", "gemm", "attention", "gemm"],
        Case(
            SELF_ATTENTION,
            {"x": normal(1, 9, 16)},
            weights=LINEAR | {"heads": i64(1, -1, 2, 8), "flat": i64(1, -1, 16)},
        ),
    ),
    "attention-with-a-mask": (
        ["attention"],
        Case(
            "y = Attention(q, k, v, m)",
            {name: normal(1, 2, 9, 8) for name in "qkv"} | {"m": np.tri(9, dtype=bool)},
            opset=23,
        ),
    ),
    "attention-with-a-sink": (
        ["attention", "elementwise"],
        Case(
            'y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(q, k, v, "", "", last, total, "", "", "", "", sink)',
            {name: normal(1, 9, 16) for name in "qkv"},
            weights={"last": np.int32([8]), "total": np.int32(9), "sink": normal(2)},
        ),
    ),
    "gated-feed-forward-of-one-token": (
        ["gemv", "gemv"],
        Case(
            """n = LayerNormalization(x, g, b) a = MatMul(n, wq) u = MatMul(n, wk) s = Sigmoid(a) t = Mul(a, s)
            h = Mul(t, u) o = MatMul(h, wo) y = Add(o, x)""",
            {"x": normal(1, 1, 16)},
            weights=LINEAR,
        ),
    ),
}


def report(case, folder, *flags):
    case.save(folder)
    return json.loads(kiln("inspect", folder / "model.onnx", "--json", *flags))


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_takes_these_kernels(name, tmp_path):
    kinds, case = BLOCKS[name]
    assert [kernel["kind"] for kernel in report(case, tmp_path)["kernels"]] == kinds


def test_layers_that_differ_only_in_size_share_a_pipeline(tmp_path):
    widths = [24, 32, 40, 48, 56, 64]
    weights = {f"w{i}": normal(b, a, 1, 1) for i, (a, b) in enumerate(pairwise(widths))}
    body = " ".join(f"c{i} = Conv(r{i}, w{i}) r{i + 1} = Relu(c{i})" for i in range(5))
    kernels = report(Case(body, {"r0": normal(1, 24, 10, 10)}, weights=weights, outputs="r5"), tmp_path)["kernels"]
    assert len({kernel["pipeline"] for kernel in kernels[1:-1]}) == 1


@pytest.mark.parametrize(("tokens", "kind"), [(1, "gemv"), (100, "gemm")])
def test_experts_stay_packed_and_take_the_tuned_kernels(tokens, kind, tmp_path):
    weights = {f"w{i}": draw.integers(0, 256, 8, 256, 128, dtype=np.uint8) for i in (1, 2)}
    weights |= {f"s{i}": normal(8, 256, 8) / 100 for i in (1, 2)}
    inputs = {"x": normal(tokens, 256), "r": normal(tokens, 8)}
    found = report(
        Case('y = com.microsoft.QMoE<k=2, block_size=32>(x, r, w1, s1, "", w2, s2)', inputs, weights=weights), tmp_path
    )
    assert [kernel["kind"] for kernel in found["kernels"]].count(kind) == 2
    assert found["memory"]["weights"] < 1.05 * sum(array.nbytes for array in weights.values())


def test_a_refused_fusion_has_its_reason(tmp_path):
    body = "s1 = Add(x0, x1) " + " ".join(f"s{i} = Add(s{i - 1}, x{i})" for i in range(2, 20))
    refusals = report(Case(body, MANY, outputs="s19"), tmp_path, "--default-limits")["refusals"]
    assert any("bindings" in refusal["reason"] for refusal in refusals)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("pads", [[1, 0, 1, 2], [0, 0, 0, 0]])
def test_a_large_convolution_takes_winograds_steps(dtype, dynamic, pads, tmp_path):
    weights = {"w": (normal(130, 129, 3, 3) / 34).astype(dtype), "b": normal(130).astype(dtype)}
    runs = [{"x": normal(1, 129, *size).astype(dtype)} for size in [(47, 49), (50, 44)][: 1 + dynamic]]
    case = Case(f"c = Conv<pads={pads}>(x, w, b) y = Relu(c)", *runs, weights=weights)
    if dynamic:
        case.save(tmp_path)
    else:
        kinds = [kernel["kind"] for kernel in report(case, tmp_path)["kernels"]]
        assert kinds[:4] == ["elementwise", "elementwise", "gemm", "elementwise"]
    assert kiln_test([tmp_path], "gpu")[tmp_path.name].verdict == "ok"


def test_a_silu_is_stored_whole_before_a_convolution_of_few_filters(tmp_path):
    case = Case(
        "s = Sigmoid(x) m = Mul(x, s) y = Conv<pads=[1,1,1,1]>(m, w)",
        {"x": normal(1, 32, 64, 64)},
        weights={"w": normal(3, 32, 3, 3)},
    )
    kernels = report(case, tmp_path, "--device-profile=nvidia")["kernels"]
    assert [node.split()[0] for node in kernels[0]["nodes"]] == ["Sigmoid", "Mul"]


def test_a_product_that_fills_the_gpu_once_split_takes_the_large_tile(tmp_path):
    case = Case("y = MatMul(x, w)", {"x": normal(765, 1541)}, weights={"w": normal(1541, 1280) / 40})
    kernels = report(case, tmp_path, "--device-profile=nvidia")["kernels"]
    assert [kernel["workgroups"] for kernel in kernels if kernel["kind"] == "gemm"] == [12 * 10 * 3]
    assert kiln_test([tmp_path], "gpu", "--device-profile=nvidia")[tmp_path.name].verdict == "ok"


def test_logits_that_read_more_tensors_than_a_kernel_can_bind(tmp_path):
    biases = {f"b{i}": normal(6, 9) for i in range(9)}
    steps = " ".join(f"a{i} = Add(l{i}, b{i}) l{i + 1} = Tanh(a{i})" for i in range(9))
    tensors = {"q": normal(6, 8), "k": normal(8, 9), "v": normal(9, 5)} | biases
    Case(f"l0 = MatMul(q, k) {steps} w = Softmax(l9) y = MatMul(w, v)", tensors).save(tmp_path)
    for limits in ([], ["--default-limits"]):
        assert "1 passed, 0 failed" in kiln("test", *limits, tmp_path)


keys = draw.integers(0, 900, 2, 2500).astype(np.float32)
test_results = check_cases(
    {name: case for name, (_, case) in BLOCKS.items()}
    | {
        "one-node-with-twenty-inputs": Case(f"y = Sum({', '.join(MANY)})", MANY),
        "group-norm-by-reshaping": Case(
            "c = Conv(x, w) r = Reshape(c, groups) y = InstanceNormalization(r, two, two)",
            {"x": normal(1, 6, 70, 72)},
            weights=FILTERS | {"groups": i64(1, 2, -1), "two": f32(1, 2)},
        ),
        "long-scan": Case("y = CumSum(x, a)", {"x": keys}, weights={"a": np.int64(1)}),
    }
)


@pytest.mark.parametrize(("lengths", "grows"), [([7], True), ([7, 7], True), ([4], False), ([7, 4], False)])
def test_a_cache_without_padding_grows_in_place(lengths, grows, tmp_path):
    batch = len(lengths)
    case = Case(
        """r = ReduceSum<keepdims=0>(mask, axes) s = Sub(r, one) last = Cast<to=6>(s)
        y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(q, q, q, pk, pv, last, total)""",
        {"q": normal(batch, 1, 8), "pk": normal(batch, 1, 6, 8), "pv": normal(batch, 1, 6, 8), "total": np.int32(7)}
        | {"mask": np.int64(np.arange(7) < np.array(lengths)[:, None])},
        weights={"axes": i64(1), "one": np.int64(1)},
        outputs="y, nk, nv",
    )
    case.save(tmp_path, dynamic=True)
    found = json.loads(kiln("inspect", tmp_path / "model.onnx", "--json", *case.input_flags(tmp_path)))
    assert (found["memory"]["spare_cache"] > 0) == grows
