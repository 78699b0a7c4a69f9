"""Mixtures of experts, against ONNX Runtime and, where its CPU lacks a form, against NumPy."""

import numpy as np
from casekit import Case, Draw, attributes, check_cases
from onnx import TensorProto, helper

draw = Draw()
normal = draw.normal
CASES = {}
EXPERTS, HIDDEN, INNER = 5, 64, 32


def run_of(tokens):
    return {"x": normal(1, tokens, HIDDEN), "r": normal(tokens, EXPERTS)}


# One token, a few, and enough to be sorted into tiles; in the last run all choose alike, and tie.
RUNS = [run_of(1), run_of(3), run_of(41), {**run_of(70), "r": np.zeros((70, EXPERTS), np.float32)}]
SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 1.5,
}


def shapes_of(settings):
    return {"1": (EXPERTS, INNER * (2 if settings.get("swiglu_fusion") else 1), HIDDEN), "2": (EXPERTS, HIDDEN, INNER)}


def real_weights(shapes):
    matrices = {f"w{n}": normal(*shape) / 8 for n, shape in shapes.items()}
    return matrices | {f"b{n}": normal(*shape[:2]) for n, shape in shapes.items()}


def mixture(name, runs=RUNS, **settings):
    body = f"y = com.microsoft.MoE{attributes(k=2, **settings)}(x, r, w1, b1, w2, b2)"
    CASES[f"MoE-{name}"] = Case(body, *runs, weights=real_weights(shapes_of(settings)))


mixture("swiglu", **SWIGLU)
mixture("normalised", normalize_routing_weights=1)
for function in ("gelu", "silu", "identity"):
    mixture(function, RUNS[1:2], activation_type=function)


def quantized(name, bits, block=None, zeros=False, shares=False, **settings):
    weights = {}
    for n, (experts, width, depth) in shapes_of(settings).items():
        groups = (experts, width, depth // block) if block else (experts, width)
        weights[f"w{n}"] = draw.integers(0, 256, experts, width, depth * bits // 8, dtype=np.uint8)
        weights[f"s{n}"] = draw.uniform(0.1, 0.4, *groups) / 2**bits
        weights[f"b{n}"] = normal(experts, width)
        weights[f"z{n}"] = draw.integers(0, 256, *groups[:-1], -(-groups[-1] * bits // 8), dtype=np.uint8)
    rest = ("z1, z2" if zeros else '"", ""') + (', "", shares' if shares else "")
    settings = attributes(k=2, expert_weight_bits=bits, block_size=block, **settings)
    body = f'y = com.microsoft.QMoE{settings}(x, r, w1, s1, b1, w2, s2, b2, "", "", "", {rest})'
    runs = [{**run, "shares": draw.uniform(0.1, 1, *run["r"].shape)} for run in RUNS] if shares else RUNS
    CASES[f"QMoE-{name}"] = Case(body, *runs, weights=weights)


quantized("4-blocks", 4, 32, **SWIGLU)
quantized("4-blocks-zeros", 4, 16, zeros=True, activation_type="silu")
quantized("4-columns-zeros", 4, zeros=True)
quantized("8-columns", 8, **SWIGLU)
quantized("2-columns", 2, **SWIGLU)
quantized("shares", 4, shares=True)
quantized("normalised-shares", 4, shares=True, normalize_routing_weights=1)


def by_numpy(run, hidden, w2):
    """The best two experts of each token, with normalised shares. `hidden` takes a token and an expert."""
    rows = []
    for x, logits in zip(run["x"][0], run["r"]):
        best = np.argsort(logits)[-2:]
        shares = np.exp(logits[best]) / np.exp(logits[best]).sum()
        rows.append(sum(share * w2[expert] @ hidden(x, expert) for share, expert in zip(shares, best)))
    return [np.array([rows], np.float32)]


def silu(x):
    return x / (1 + np.exp(-x))


gate, linear, down = (
    normal(EXPERTS, INNER, HIDDEN) / 8,
    normal(EXPERTS, INNER, HIDDEN) / 8,
    normal(EXPERTS, HIDDEN, INNER) / 8,
)
gated = by_numpy(RUNS[2], lambda x, e: silu(gate[e] @ x) * (linear[e] @ x), down)
for function in ("silu", "swiglu"):
    body = f'y = com.microsoft.MoE<k=2, normalize_routing_weights=1, activation_type="{function}">(x, r, w1, "", w2, "", w3)'
    CASES[f"MoE-third-layer-{function}"] = Case(
        body, RUNS[2], weights={"w1": gate, "w2": down, "w3": linear}, expect=gated
    )
CASES["MoE-halves"] = Case(
    'y = com.microsoft.MoE<k=2, normalize_routing_weights=1, activation_type="swiglu", swiglu_fusion=2>(x, r, w1, "", w2)',
    RUNS[2],
    weights={"w1": np.concatenate([gate, linear], 1), "w2": down},
    expect=gated,
)

codes = [w.astype(helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)) for w in (gate, down)]
scales = [draw.uniform(0.5, 2, EXPERTS, -(-w.shape[1] // 24), -(-w.shape[2] // 24)) for w in codes]
up, down8 = (
    w.astype(np.float32) * s.repeat(24, 1).repeat(24, 2)[:, : w.shape[1], : w.shape[2]] for w, s in zip(codes, scales)
)
CASES["QMoE-float8"] = Case(
    'y = com.microsoft.QMoE<k=2, quant_type="fp8", block_size=24, expert_weight_bits=8, activation_type="silu">(x, r, w1, s1, "", w2, s2)',
    RUNS[1],
    weights=dict(zip(("w1", "w2", "s1", "s2"), codes + scales)),
    expect=by_numpy(RUNS[1], lambda x, e: silu(up[e] @ x), down8),
)

FLOAT4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def float4(kind, block, scale_type):
    """In the layout of onnxruntime-genai's model builder, where a byte holds two neighbouring columns."""
    weights, real = {}, {}
    for n, (experts, width, depth) in shapes_of({}).items():
        codes = draw.integers(0, 16, experts, width, depth, dtype=np.uint8)
        weights[f"w{n}"] = (codes[:, ::2] | codes[:, 1::2] << 4).transpose(0, 2, 1)
        weights[f"s{n}"] = draw.uniform(0.2, 4, experts, width, depth // block).astype(
            helper.tensor_dtype_to_np_dtype(scale_type)
        )
        weights[f"g{n}"] = draw.uniform(0.01, 0.04, experts)
        real[n] = FLOAT4[codes] * np.float32(weights[f"s{n}"]).repeat(block, 2) * weights[f"g{n}"][:, None, None]
    rest = '"", ' * 8
    body = f'y = com.microsoft.QMoE<k=2, quant_type="{kind}", activation_type="silu">(x, r, w1, s1, "", w2, s2, {rest}g1, g2)'
    CASES[f"QMoE-{kind}"] = Case(
        body,
        *RUNS[:3],
        weights=weights,
        oracle=lambda _, runs: [by_numpy(run, lambda x, e: silu(real["1"][e] @ x), real["2"]) for run in runs],
    )
    by_rows = weights | {"w1": weights["w1"].reshape(EXPERTS, INNER, -1)}
    CASES[f"QMoE-{kind}-by-rows"] = Case(body, RUNS[0], weights=by_rows, error=r"input 2: expected shape \[5,64,16\]")


float4("fp4", 32, TensorProto.FLOAT8E8M0)
float4("nvfp4", 16, TensorProto.FLOAT8E4M3FN)

for tokens in (0, 1, 50):
    x, choices, bias = normal(tokens, 7), draw.integers(0, 3, tokens, 2), normal(3, 9)
    for transposed, w in enumerate((normal(3, 7, 9), normal(3, 9, 7))):
        y = np.einsum("mk,msnk->msn" if transposed else "mk,mskn->msn", x, w[choices]) + bias[choices]
        body = f"y = GroupedMatMul<transB={transposed}>(x, w, choices, bias)"
        inputs, weights = {"x": x, "choices": choices}, {"w": w, "bias": bias}
        CASES[f"GroupedMatMul-{tokens}-{transposed}"] = Case(body, inputs, weights=weights, opset=29, expect=[y])
CASES["GroupedMatMul-out-of-range"] = Case(
    body, {**inputs, "choices": choices + 1}, weights=weights, opset=29, error="group indices from 0 to 2, got 3"
)
CASES["MoE-too-many-choices"] = Case(
    'y = com.microsoft.MoE<k=6>(x, r, w1, "", w2)',
    RUNS[1],
    weights={"w1": gate, "w2": down},
    error="k of at most 5 experts, got 6",
)

test_experts = check_cases(CASES)
