"""Hyper-connections, Engram and the fused quantised projections, against ONNX Runtime."""

import numpy as np
from casekit import Case, Draw, attributes, check_cases, i32

draw = Draw()
normal = draw.normal
CASES = {}

for form, streams, branches in [("grouped", (2, 3, 4, 5), None), ("flat", (2, 3, 20), 4)]:
    x, given = normal(*streams), attributes(num_branches=branches)
    for scale in [(), (5,), (20,), (4, 5)]:
        body = f"y = com.microsoft.BranchwiseRMSNorm{given}(x{', s' * bool(scale)})"
        CASES[f"BranchwiseRMSNorm-{form}-{np.size(normal(*scale))}-{len(scale)}"] = Case(
            body, {"x": x}, weights={"s": normal(*scale)}
        )
    for name, gate in [("branch", (4,)), ("column", (4, 1)), ("feature", streams[2:])]:
        body = f"y = com.microsoft.HyperConnectionPreMix{attributes(num_branches=branches, reduction_scale=0.3)}(x, g)"
        CASES[f"HyperConnectionPreMix-{form}-{name}"] = Case(body, {"x": x, "g": normal(2, 3, *gate)})
    for name, gate, mix in [("branch", (4,), ", m"), ("feature", (4, 5), "")]:
        CASES[f"HyperConnectionPostMix-{form}-{name}"] = Case(
            f"y = com.microsoft.HyperConnectionPostMix{given}(x, block, g{mix})",
            {"x": x, "block": normal(2, 3, 5), "g": normal(2, 3, *gate), "m": normal(2, 3, 4, 4)},
        )
CASES["HyperConnectionPreMix-wrong-gates"] = Case(
    "y = com.microsoft.HyperConnectionPreMix(x, g)",
    {"x": normal(2, 4, 5), "g": normal(2, 3)},
    error="the gates to be a multiple of 4, got 3",
)

key = normal(2, 3, 4, 8)
key[0, 0] = 0
CASES["EngramGate"] = Case(
    "y, z = com.microsoft.EngramGate(k, q, v, ks, qs, cs)",
    {"k": key, "q": normal(2, 3, 4, 8), "v": normal(2, 3, 8)},
    weights={name: normal(4, 8) for name in ("ks", "qs", "cs")},
    outputs="y, z",
)

NGRAMS = {"max_ngram_size": 4, "n_head_per_ngram": 2, "pad_id": 9}
for dtype in (np.int32, np.int64):
    limits = np.iinfo(dtype)
    tables = {
        "m": draw.integers(limits.min, limits.max, 4, dtype=dtype),
        "sizes": dtype([101, 7, 65537, 13, 2**31 - 1001, 3]),
        "shifts": draw.integers(0, 1000, 6, dtype=dtype),
        "eos": dtype(2),
    }

    def ids_run(shape, count, dtype=dtype):
        return {
            "x": draw.integers(0, 6, *shape, dtype=dtype),
            "past": draw.integers(0, 6, count, 3, dtype=dtype),
            "segments": np.int32(draw.uniform(0, 1, *shape) < 0.2),
        }

    runs = [ids_run((2, length), 2) for length in (12, 1, 2)]
    for name, rest, reset in [
        ("plain", "", 0),
        ("end", ', "", "", eos', 0),
        ("all", ", past, shifts, eos, segments", 1),
    ]:
        body = f"y, ids = com.microsoft.NGramHashMapping{attributes(**NGRAMS, reset_on_eos=reset)}(x, m, sizes{rest})"
        CASES[f"NGramHashMapping-{limits.bits}-{name}"] = Case(body, *runs, weights=tables, outputs="y, ids")
    runs = [
        ids_run((sum(lengths),), 3)
        | {"cu": i32(0, *np.cumsum(lengths)), "before": draw.integers(0, 2, 3, 3, dtype=np.int32), "n": i32(1, 5, 2)}
        for lengths in [(2, 14, 1), (1, 1, 1), (5, 1, 9)]
    ]
    given = attributes(**NGRAMS, reset_on_eos=1, state_update_capacity=3)
    for name, before in [("all", "before"), ("new-segments", '""')]:
        CASES[f"VarlenNGramHashMapping-{limits.bits}-{name}"] = Case(
            f"y, ids, s, u = com.microsoft.VarlenNGramHashMapping{given}(x, m, sizes, cu, past, shifts, eos, segments, {before}, n)",
            *runs,
            weights=tables,
            outputs="y, ids, s, u",
        )
for name, wrong, error in [("sizes", tables["sizes"] * 0, "vocab_sizes from 1"), ("m", tables["m"][:3], "multipliers")]:
    CASES[f"NGramHashMapping-wrong-{name}"] = Case(
        f"y = com.microsoft.NGramHashMapping{attributes(**NGRAMS)}(x, m, sizes)",
        ids_run((1, 4), 1),
        weights=tables | {name: wrong},
        error=error,
    )

WIDTHS = {"a": 32, "b": 16, "c": 16}
PACKED = {"norm": normal(64)}
for name, width in WIDTHS.items():
    PACKED[f"{name}w"] = draw.integers(0, 256, width, 2, 16, dtype=np.uint8)
    PACKED[f"{name}s"] = draw.uniform(0.01, 0.05, width, 2)
    PACKED[f"{name}b"] = normal(width)
RUNS = [{"x": normal(1, tokens, 64), "skip": normal(1, tokens, 64)} for tokens in (1, 5)]
STARTS = {
    "plain": ('"", ""', "n = Identity(x)"),
    "norm": ('"", norm', "n = SimplifiedLayerNormalization<epsilon=0.01>(x, norm)"),
    "skip": ("skip, norm", "sum = Add(x, skip) n = SimplifiedLayerNormalization<epsilon=0.01>(sum, norm)"),
}


def projections(names, has_bias):
    return " ".join(
        f"{x} = com.microsoft.MatMulNBits<K=64, N={WIDTHS[x]}, block_size=32>(n, {x}w, {x}s"
        + (f', "", "", {x}b)' if has_bias else ")")
        for x in names
    )


MLP = "com.microsoft.MatMulNBitsMlp<K=64, N=16, block_size=32, epsilon=0.01, activation="
for name, (inputs, start) in STARTS.items():
    extra = ", sum" * (name == "skip")
    CASES[f"MatMulNBitsMlp-{name}"] = Case(
        f'y{extra} = {MLP}"silu">(x, {inputs}, bw, bs, bb, cw, cs, cb)',
        *RUNS,
        weights=PACKED,
        outputs=f"y{extra}",
        same_as=f"{start} {projections('bc', True)} s = Sigmoid(b) t = Mul(b, s) y = Mul(t, c)",
    )
    if name != "plain":
        CASES[f"MatMulNBitsQkv-{name}"] = Case(
            f"a, b, c{extra} = com.microsoft.MatMulNBitsQkv<K=64, Nq=32, Nkv=16, block_size=32, epsilon=0.01>"
            f'(x, {inputs}, aw, as, "", bw, bs, "", cw, cs)',
            *RUNS,
            weights=PACKED,
            outputs=f"a, b, c{extra}",
            same_as=f"{start} {projections('abc', False)}",
        )
CASES["MatMulNBitsMlp-unknown-activation"] = Case(
    f'y = {MLP}"gelu">(x, "", "", bw, bs, "", cw, cs)', RUNS[0], weights=PACKED, error='one of silu, got "gelu"'
)

test_fused_layers = check_cases(CASES)
