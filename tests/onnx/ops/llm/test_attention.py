"""The attention operators and rotary embeddings, against ONNX Runtime."""

import numpy as np
from casekit import SLOW_ON_GPU, Case, Draw, attributes, check_cases, f32, i32, i64

draw = Draw()
normal = draw.normal
CASES = {}
angles = draw.uniform(-3, 3, 16, 8)
TABLES = {"cos": np.cos(angles), "sin": np.sin(angles)}


def grouped_run(tokens, cached, lengths, packed=False):
    batch = len(lengths)
    return {
        "q": normal(batch, tokens, 128 if packed else 64),
        **{name: normal(batch, tokens, 32) for name in "kv"},
        **{name: normal(batch, 2, cached, 16) for name in ("pk", "pv")},
        "last": i32(*lengths) - 1,
        "total": np.int32(max(lengths)),
    }


def grouped(name, *runs, inputs="q, k, v, pk, pv, last, total", weights=TABLES, outputs="y, nk, nv", **given):
    body = f"y, nk, nv = com.microsoft.GroupQueryAttention{attributes(num_heads=4, kv_num_heads=2, **given)}({inputs})"
    CASES[f"GroupQueryAttention-{name}"] = Case(body, *runs, weights=weights, outputs=outputs)


ROTATED = "q, k, v, pk, pv, last, total, cos, sin"
decoding = [grouped_run(5, 0, [5]), grouped_run(1, 5, [6]), grouped_run(1, 6, [7]), grouped_run(3, 7, [10])]
grouped("plain", *decoding)
grouped("rotary", *decoding, inputs=ROTATED, do_rotary=1)
grouped("interleaved", *decoding, inputs=ROTATED, do_rotary=1, rotary_interleaved=1, scale=0.1)
grouped("window", *decoding, local_window_size=3)
grouped("softcap", *decoding, softcap=1.5)
grouped("smooth", *decoding, smooth_softmax=1)
SUNK = 'q, k, v, pk, pv, last, total, "", "", "", "", sink'
grouped("sink", *decoding, inputs=SUNK, weights={"sink": normal(4)})
split_keys = [grouped_run(1, 1500, [1501]), grouped_run(70, 900, [970])]
grouped("sink-long", *split_keys, inputs=SUNK, weights={"sink": f32(-200, 6, 9, 200)})
grouped("packed", grouped_run(2, 3, [5], packed=True), inputs='q, "", "", pk, pv, last, total, cos, sin', do_rotary=1)
grouped("ragged", grouped_run(1, 6, [7, 3]), grouped_run(1, 7, [8, 4]), inputs=ROTATED, do_rotary=1)
# One session meets lengths with and without padding, in either order.
steps = [(1, 6, [3]), (1, 7, [8]), (1, 8, [5]), (3, 9, [7]), (1, 9, [10]), (1, 9, [1])]
padded = [grouped_run(new, past, lengths) | {"total": np.int32(past + new)} for new, past, lengths in steps]
grouped("padded", *padded, inputs=ROTATED, do_rotary=1)
grouped("padded-window", *padded[1:], local_window_size=2)
grouped("even-then-ragged", grouped_run(1, 6, [7, 7]), grouped_run(1, 7, [4, 8]), inputs=ROTATED, do_rotary=1)
CASES["GroupQueryAttention-padded-by-a-long-mask"] = Case(
    """r = ReduceSum<keepdims=0>(mask, axes) s = Sub(r, one) last = Cast<to=6>(s)
    shape = Shape(mask) t = Gather(shape, one) total = Cast<to=6>(t)
    y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(q, q, q, past, past, last, total)""",
    *(
        {"q": normal(1, 1, 8), "past": normal(1, 1, past, 8), "mask": np.int64(np.arange(past + 1) < length)[None]}
        for past, length in [(4, 5), (33000, 9), (33001, 33002)]
    ),
    weights={"axes": i64(1), "one": np.int64(1)},
    outputs="y, nk",
)
grouped("ragged-prompt", grouped_run(5, 0, [5, 3]), outputs="y")
grouped("spare-capacity", grouped_run(1, 12, [5]), grouped_run(4, 12, [4]), inputs=ROTATED, do_rotary=1)
grouped("no-cache", grouped_run(4, 0, [4, 4]), inputs='q, k, v, "", "", last, total')
grouped("bidirectional", grouped_run(4, 0, [4]), causal=0)
grouped(
    "positions-and-bias",
    {**grouped_run(2, 3, [5]), "p": i64(9, 2)[None], "bias": normal(1, 4, 2, 5)},
    inputs=f"{ROTATED}, p, bias",
    do_rotary=1,
)
GROUPED = "com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2"
for stage in (1, 2):
    body = f"y, nk, nv, qk = {GROUPED}, qk_output={stage}>(q, k, v, pk, pv, last, total)"
    CASES[f"GroupQueryAttention-scores-{stage}"] = Case(body, *decoding, outputs="y, nk, nv, qk")
CASES["GroupQueryAttention-head-norms"] = Case(
    f'y, nk, nv = {GROUPED}, do_rotary=1>({ROTATED}, "", "", "", "", "", qw, kw)',
    *decoding,
    weights={**TABLES, "qw": normal(16), "kw": normal(16), "heads": i64(0, 0, -1, 16), "flat": i64(0, 0, -1)},
    outputs="y, nk, nv",
    same_as=" ".join(
        f"{x}1 = Reshape({x}, heads) {x}2 = SimplifiedLayerNormalization<epsilon=0.000001>({x}1, {x}w) {x}3 = Reshape({x}2, flat)"
        for x in "qk"
    )
    + f" y, nk, nv = {GROUPED}, do_rotary=1>(q3, k3, v, pk, pv, last, total, cos, sin)",
)
halves = [{name: a.astype(np.float16) if a.dtype == np.float32 else a for name, a in run.items()} for run in decoding]
grouped("f16", *halves, inputs=ROTATED, weights={name: np.float16(a) for name, a in TABLES.items()}, do_rotary=1)

MASKS = {
    "lengths": lambda keys: i32(keys - 2, keys),
    "keys": lambda keys: (np.arange(keys) != [[1], [2]]).astype(np.int32),
    "pairs": lambda keys: draw.integers(0, 2, 2, 3, keys, dtype=np.int32) | (np.arange(keys) == 0),
}
operands = {"q": normal(2, 3, 8), "k": normal(2, 5, 8), "v": normal(2, 5, 12)}
MULTI_HEAD = "com.microsoft.MultiHeadAttention<num_heads=2"
for name, mask in MASKS.items():
    CASES[f"MultiHeadAttention-{name}"] = Case(
        f"y = {MULTI_HEAD}, scale=0.3>(q, k, v, b, m, bias)",
        {**operands, "m": mask(5), "bias": normal(1, 2, 3, 5)},
        weights={"b": normal(28)},
    )
CASES["MultiHeadAttention-cache"] = Case(
    f'y, nk, nv = {MULTI_HEAD}, unidirectional=1>(q, k, v, b, "", "", pk, pv)',
    *(
        {**{n: normal(2, new, 8) for n in "qkv"}, "pk": normal(2, 2, old, 4), "pv": normal(2, 2, old, 4)}
        for new, old in [(3, 2), (1, 5)]
    ),
    weights={"b": normal(24)},
    outputs="y, nk, nv",
)
CASES["MultiHeadAttention-scores"] = Case(
    f"y, nk, nv, qk = {MULTI_HEAD}>(q, k, v)", operands, outputs="y, nk, nv, float[?,?,?,?] qk"
)
CASES["MultiHeadAttention-cross"] = Case(
    f"y = {MULTI_HEAD}>(q, k, v, b)",
    {"q": normal(2, 3, 8), "k": normal(2, 2, 5, 4), "v": normal(2, 2, 5, 4)},
    weights={"b": normal(24)},
)
# ONNX Runtime's CPU lacks the packed forms, so it gets their parts.
FLAT = {"flat": i64(0, 0, -1)}
CASES["MultiHeadAttention-packed-qkv"] = Case(
    f"y = {MULTI_HEAD}>(x)",
    {"x": normal(2, 5, 2, 3, 4)},
    weights=FLAT,
    same_as=f"a, b, c = Split<axis=3, num_outputs=3>(x) q = Reshape(a, flat) k = Reshape(b, flat) v = Reshape(c, flat) y = {MULTI_HEAD}>(q, k, v)",
)
CASES["MultiHeadAttention-packed-kv"] = Case(
    f"y = {MULTI_HEAD}>(q, x)",
    {"q": normal(2, 3, 8), "x": normal(2, 5, 2, 2, 4)},
    weights=FLAT,
    same_as=f"b, c = Split<axis=3, num_outputs=2>(x) k = Reshape(b, flat) v = Reshape(c, flat) y = {MULTI_HEAD}>(q, k, v)",
)

projection = {"w": normal(6, 24) / 2, "b": normal(24)}
for name, mask in {**MASKS, "ends-and-starts": lambda keys: i32(keys, keys - 1, 1, 0)}.items():
    body = "y = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[6,6,12]>(x, w, b, m)"
    CASES[f"com.microsoft.Attention-{name}"] = Case(body, {"x": normal(2, 3, 6), "m": mask(3)}, weights=projection)
CASES["com.microsoft.Attention-cache"] = Case(
    'y, present = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, w, b, "", past)',
    {"x": normal(2, 3, 6), "past": normal(2, 2, 2, 5, 4)},
    weights=projection,
    outputs="y, present",
)

for name, (x, positions, given) in {
    "flat": (normal(2, 3, 32), draw.integers(0, 16, 2, 3), {}),
    "offset": (normal(2, 3, 32), i64(4), {"interleaved": 1}),
    "heads": (normal(2, 3, 5, 16), draw.integers(0, 16, 2, 5), {}),
    "partial": (normal(2, 3, 40), i64(0), {"num_heads": 2, "rotary_embedding_dim": 16}),
}.items():
    body = f"y = com.microsoft.RotaryEmbedding{attributes(**given)}(x, p, cos, sin)"
    CASES[f"RotaryEmbedding-{name}"] = Case(body, {"x": x, "p": positions}, weights=TABLES)

heads = {"q": normal(2, 4, 5, 8), "k": normal(2, 2, 5, 8), "v": normal(2, 2, 5, 6)}
CASES["Attention-causal-softcap"] = Case("y = Attention<is_causal=1, softcap=1.0>(q, k, v)", heads, opset=23)
CASES["Attention-causal-bool-mask"] = Case(
    "y = Attention<is_causal=1>(q, k, v, m)", {**heads, "m": np.tile(np.arange(5) != 2, (5, 1))}, opset=23
)

for layout in (0, 1):
    settings = attributes(
        mrope_section=[3, 2, 1],
        mrope_layout=layout,
        interleaved=layout,
        rotary_embedding_dim=12,
        num_heads=2,
        scale=1.5,
    )
    CASES[f"MRotaryEmbedding-{layout}"] = Case(
        f"y = com.microsoft.MRotaryEmbedding{settings}(x, at, cos, sin)",
        {"x": normal(2, 2, 5, 16) if layout else normal(2, 5, 32), "at": draw.integers(0, 16, 3, 2, 5)},
        weights={name: table[:, :6] for name, table in TABLES.items()},
    )
CASES["float64-by-parts"] = Case(
    "t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) l = Mul(s, scale) p = Softmax(l) y = MatMul(p, v)",
    {name: normal(1, 2, 5, 8).astype(np.float64) for name in "qkv"},
    weights={"scale": np.float64(0.25)},
)
for opset in (23, 24):
    for stage in range(4):
        CASES[f"Attention-{opset}-caps-before-the-mask-{stage}"] = Case(
            f'y, "", "", qk = Attention<softcap=2.0, qk_matmul_output_mode={stage}>(q, k, v, m)',
            {**{name: normal(1, 2, 6, 8) for name in "qkv"}, "m": normal(1, 2, 6, 6) * 4},
            outputs="y, qk",
            opset=opset,
        )

test_case = check_cases(CASES, SLOW_ON_GPU)
