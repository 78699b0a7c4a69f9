"""WGSL leaves arithmetic on infinities indeterminate. Finite models use none, and others keep theirs, and their NaNs."""

import re

import numpy as np
import pytest
from casekit import Case, Draw, check_cases, f32, i32, i64
from onnx_cases import kiln

draw = Draw()
normal = draw.normal
LOWEST = np.finfo(np.float32).min
GROUPED = "com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1"


def heads(queries, keys):
    return {"q": normal(1, 2, queries, 8), "k": normal(1, 2, keys, 8), "v": normal(1, 2, keys, 8)}


def grouped(tokens, past, lengths, settings="", sink='""', outputs="y, nk, nv"):
    batch = len(lengths)
    return Case(
        f'{outputs} = {GROUPED}{settings}>(q, k, v, pk, pv, last, total, "", "", "", "", {sink})',
        {"q": normal(batch, tokens, 32), "k": normal(batch, tokens, 16), "v": normal(batch, tokens, 16)}
        | {"pk": normal(batch, 1, past, 16), "pv": normal(batch, 1, past, 16), "last": i32(*lengths) - 1},
        weights={"total": np.int32(past + tokens), "sink": f32(-3, 200)},
        outputs=outputs,
    )


def causal_mean(values):
    return np.cumsum(values, 2) / np.arange(1, values.shape[2] + 1, dtype=np.float32)[:, None]


image = {"x": normal(1, 5, 9, 9) - 4}
rows_in_sight = np.arange(70)[:, None] % 3 > np.zeros((70, 70))
tied = heads(70, 70)
FINITE = {
    "softmax": Case("y = Softmax(x) z = LogSoftmax(x)", {"x": normal(3, 301)}, outputs="y, z"),
    "extremes": Case("y = ReduceMax(x) z = ReduceMin(x) w = ArgMax(x)", {"x": normal(70001)}, outputs="y, z, w"),
    "log-sum-exp": Case("y = ReduceLogSumExp(x)", image),
    "padded-pool": Case("y, i = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)", image, outputs="y, i"),
    "unrolled-pool": Case("y = MaxPool<kernel_shape=[2,2], pads=[0,0,1,1]>(x)", image),
    "global-pool": Case("y = GlobalMaxPool(x)", image),
    "region-pool": Case("y = MaxRoiPool<pooled_shape=[2,2]>(x, r)", image | {"r": f32(0, 1, 1, 6, 7)[None]}),
    "top-k": Case("y, i = TopK(x, k)", {"x": normal(2, 50)}, weights={"k": i64(5)}, outputs="y, i"),
    "dynamic-range": Case("q, y, z = DynamicQuantizeLinear(x)", image),
    "causal": Case("y = Attention<is_causal=1>(q, k, v)", heads(70, 70), opset=23),
    "causal-weights": Case(
        'y, "", "", w = Attention<is_causal=1, qk_matmul_output_mode=3>(q, k, v)', heads(5, 5), opset=23, outputs="y, w"
    ),
    "rows-that-see-nothing": Case(
        "y = Attention(q, k, v, m)",
        tied | {"q": tied["q"] * 0, "m": rows_in_sight & np.tri(70, dtype=bool)},
        opset=24,
        expect=[causal_mean(tied["v"]) * rows_in_sight[:, :1]],
    ),
    "lowest-bias-beats-a-hidden-key": Case(
        "y = Attention<is_causal=1>(q, k, v, m)",
        tied | {"m": np.full((70, 70), LOWEST)},
        opset=24,
        expect=[causal_mean(tied["v"])],
    ),
    "unidirectional": Case(
        "y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v)",
        {name: normal(1, 5, 8) for name in "qkv"},
    ),
    "window": grouped(150, 0, [150], ", local_window_size=9"),
    "padded-decoding": grouped(1, 1500, [1501, 7]),
    "sink": grouped(5, 3, [8], sink="sink"),
    "scores": grouped(5, 3, [8], ", qk_output=1", outputs="y, nk, nv, qk"),
}


@pytest.mark.parametrize("name", FINITE)
def test_the_shaders_of_a_finite_model_hold_no_infinity(name, tmp_path):
    case = FINITE[name]
    case.save(tmp_path)
    kiln("inspect", tmp_path / "model.onnx", *case.input_flags(tmp_path), "--wgsl", tmp_path)
    shaders = [path.read_text() for path in tmp_path.glob("*.wgsl")]
    assert shaders
    # No literal can be infinite. Where sizes are static, the only finite real among the uniforms is a reciprocal.
    assert not [line for text in shaders for line in re.findall(r".*(?<!\+ 0\.5\) \* )bitcast<f32>\(sizes.*", text)]


SPECIAL = f32(np.nan, np.inf, -np.inf, 0, 1, -2, 200)
PAIRS = {name: grid.ravel() for name, grid in zip("ab", np.meshgrid(SPECIAL, SPECIAL))}
CONSTANTS = {"zero": np.float32(0), "one": np.float32(1), "two": np.float32(2), "size": i64(49, 49)}
NOT_FINITE = {
    name: Case(body, PAIRS, weights=CONSTANTS)
    for name, body in {
        "times-zero": "y = Mul(zero, a)",
        "times-zeros": "z = ConstantOfShape(size) y = Mul(a, z)",
        "product-with-zeros": "z = ConstantOfShape(size) t = Add(z, a) y = MatMul(t, z)",
        "times-a-flag": "g = Greater(b, zero) c = Cast<to=1>(g) y = Mul(a, c)",
        "times-a-choice": "g = Greater(b, zero) c = Where(g, zero, one) y = Mul(c, a)",
        "times-a-complement": "g = Greater(b, zero) c = Cast<to=1>(g) d = Sub(one, c) y = Mul(a, d)",
        "times-a-masked-value": "g = Greater(b, zero) c = Where(g, b, zero) y = Mul(a, c)",
        "zero-over": "y = Div(zero, a)",
        "over-zero": "y = Div(a, zero)",
        "minus-itself": "y = Sub(a, a)",
        "plus-its-negative": "n = Neg(a) y = Add(n, a)",
        "added-and-taken-away": "s = Add(a, b) y = Sub(s, a)",
        "straight-through": "d = Sub(b, a) y = Add(a, d)",
        "minus-its-double": "d = Mul(a, two) y = Sub(a, d)",
        "commuted": "p = Mul(a, b) q = Mul(b, a) y = Sub(p, q)",
        "over-itself": "y = Div(a, a)",
        "times-its-reciprocal": "r = Reciprocal(a) y = Mul(a, r)",
        "factor-cancels": "p = Mul(a, b) y = Div(p, a)",
        "equals-itself": "y = Equal(a, a)",
        "at-least-itself": "y = GreaterOrEqual(a, a)",
        "difference-is-zero": "d = Sub(a, b) y = Equal(d, zero)",
        "sum-is-at-least-zero": "s = Add(a, b) y = GreaterOrEqual(s, zero)",
        "not-less": "l = Less(a, b) y = Not(l)",
        "chosen-minimum": "l = Less(a, b) y = Where(l, a, b)",
        "chosen-maximum": "l = Greater(a, zero) y = Where(l, a, zero)",
        "root-squared": "r = Sqrt(a) y = Mul(r, r)",
        "power-of-logarithm": "l = Log(a) y = Exp(l)",
        "logarithm-of-power": "e = Exp(a) y = Log(e)",
        "product-of-powers": "e = Exp(a) n = Neg(b) f = Exp(n) y = Mul(e, f)",
    }.items()
}

ends = np.repeat(f32(-np.inf, np.inf, LOWEST, -LOWEST, 0, 0, 0)[:, None], 300, 1)
ends[2:, 77] = -np.inf, np.inf, np.nan, -np.nan, -1
NOT_FINITE["extremes-of-infinities"] = Case(
    "y = ReduceMax<keepdims=0>(x, last) z = ReduceMin<keepdims=0>(x, last)",
    {"x": ends},
    weights={"last": i64(1)},
    outputs="y, z",
    expect=[ends.max(1), ends.min(1)],
)
NOT_FINITE["pool-of-infinities"] = Case(
    "y = MaxPool<kernel_shape=[2], pads=[1,0]>(x)",
    {"x": f32(-np.inf, -np.inf, LOWEST, np.inf, 1)[None, None]},
    expect=[f32(-np.inf, -np.inf, LOWEST, np.inf, np.inf)[None, None]],
)

test_results = check_cases(FINITE | NOT_FINITE)
