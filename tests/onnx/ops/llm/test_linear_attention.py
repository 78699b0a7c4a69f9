"""Linear attention and the operators around it, against ONNX Runtime and against the recurrence in float64."""

import numpy as np
from casekit import SLOW_ON_GPU, Case, Draw, attributes, check_cases

draw = Draw()
normal = draw.normal
CASES = {}
DEPTH, WIDTH = 6, 5
INPUTS = {"linear": "", "gated": ", g", "delta": ', "", b', "gated_delta": ", g, b"}


def run_of(tokens, queries=2, keys=2, values=2, decays=1, batch=1):
    key = normal(batch, tokens, keys, DEPTH)
    return {
        "q": normal(batch, tokens, queries * DEPTH),
        "k": (key / np.linalg.norm(key, axis=3, keepdims=True)).reshape(batch, tokens, keys * DEPTH),
        "v": normal(batch, tokens, values * WIDTH),
        "p": normal(batch, values, DEPTH, WIDTH),
        "g": draw.uniform(-0.2, 0, batch, tokens, values * decays),
        "b": draw.uniform(0, 1, batch, tokens, values),
    }


def add(name, *runs, rule="gated_delta", **given):
    settings = attributes(**{"q_num_heads": 2, "kv_num_heads": 2, "update_rule": rule, **given})
    body = f"y, s = com.microsoft.LinearAttention{settings}(q, k, v, p{INPUTS[rule]})"
    CASES[f"LinearAttention-{name}"] = Case(body, *runs, outputs="y, s")


for rule in INPUTS:
    add(rule, run_of(70), run_of(1), run_of(100), run_of(3), rule=rule)
add("three-chunks", run_of(129, batch=2))
add("decay-by-element", run_of(66, decays=DEPTH), run_of(1, decays=DEPTH))
add("shared-states", run_of(9, queries=4), run_of(1, queries=4), q_num_heads=4, scale=0.3)
add("shared-queries", run_of(9, values=4), run_of(1, values=4), kv_num_heads=4)
add("shared-keys", run_of(9, keys=1), run_of(1, keys=1))
add("one-rate", {**run_of(5), "b": draw.uniform(0, 1, 1, 5, 1)})
add("float16", {name: a.astype(np.float16) for name, a in run_of(20).items()})

# A series of powers for the chunk's inverse would reach 1e17 here before it cancels.
repeated = run_of(64)
add(
    "one-key-repeated",
    {**repeated, "k": np.repeat(repeated["k"][:, :1], 64, 1), "b": repeated["b"] * 0 + 1},
    rule="delta",
)
# Sums of decays this strong would leave no digits for the weak ones after them.
sudden = run_of(64)
sudden["g"][:, :50] = draw.uniform(-3e4, -90, 1, 50, 2)
sudden["g"][:, 7] = -np.inf
add("strong-decays", sudden)


def recurrence(run):
    """The outputs, and the state after each token."""
    q, k, v, g, b = (run[name][0].astype(np.float64).reshape(len(run["q"][0]), 2, -1) for name in "qkvgb")
    state, outputs, states = run["p"][0].astype(np.float64), [], []
    for t in range(len(q)):
        state = state * np.exp(g[t])[..., None]
        state = state + k[t][..., None] * (b[t] * (v[t] - np.einsum("hk,hkv->hv", k[t], state)))[:, None]
        outputs.append(np.einsum("hk,hkv->hv", q[t], state).ravel() / np.sqrt(DEPTH))
        states.append(state)
    return np.array([outputs], np.float32), np.array([states], np.float32)


for tokens in (1, 2, 66):
    run = run_of(tokens)
    y, states = recurrence(run)
    body = "y, s, all = LinearAttention<q_num_heads=2, kv_num_heads=2>(q, k, v, p, g, b)"
    CASES[f"every-state-{tokens}"] = Case(body, run, outputs="y, all", opset=29, expect=[y, states])
    window = np.concatenate([np.zeros((3, *run["p"].shape), np.float32), states.swapaxes(0, 1)])[-3:]
    body = "y, s = com.microsoft.LinearAttention<q_num_heads=2, kv_num_heads=2, state_window=3>(q, k, v, p, g, b)"
    stacked = {**run, "p": np.stack([run["p"] * 2, run["p"] * 3, run["p"]])}
    CASES[f"state-window-{tokens}"] = Case(body, stacked, outputs="y, s", expect=[y, window])

CASES["decay-of-another-shape"] = Case(
    "y = com.microsoft.LinearAttention<q_num_heads=2, kv_num_heads=2>(q, k, v, p, g, b)",
    run_of(3, decays=2),
    error=r"a decay for each head or each element of a key, got float32\[1,3,4\]",
)

FILTER = {"w": normal(6, 1, 4), "b": normal(6)}
for dilation, activation in ((1, "silu"), (2, "none")):
    kept = 3 * dilation
    for last, shape in ((0, lambda n: (2, 6, n)), (1, lambda n: (2, n, 2, 3))):
        settings = attributes(dilation=dilation, activation=activation, channels_last=last)
        CASES[f"CausalConvWithState-{dilation}-{last}"] = Case(
            f"y, s = com.microsoft.CausalConvWithState{settings}(x, w, b, p)",
            *({"x": normal(*shape(length)), "p": normal(*shape(kept))} for length in (9, 1, 2)),
            weights=FILTER,
            outputs="y, s",
        )
x, past = normal(1, 6, 2), normal(3, 1, 6, 3)
history = np.concatenate([past[-1], x], 2)
CASES["CausalConvWithState-window"] = Case(
    "y, s = com.microsoft.CausalConvWithState<state_window=3>(x, w, b, p)",
    {"x": x, "p": past},
    weights=FILTER,
    outputs="s",
    expect=[np.stack([past[0] * 0, history[..., 1:4], history[..., 2:]])],
)

CASES["LinearAttentionGate"] = Case(
    "y, z = com.microsoft.LinearAttentionGate(a, bias, scale, b)",
    {"a": normal(2, 3, 5) * 30, "b": normal(2, 3, 5)},
    weights={"bias": normal(5), "scale": normal(5)},
    outputs="y, z",
)
pair = {"x": normal(2, 3, 15), "z": normal(2, 3, 15)}
for activation in ("silu", "sigmoid"):
    body = f'y = com.microsoft.GatedRMSNorm<activation="{activation}">(x, scale, z)'
    CASES[f"GatedRMSNorm-{activation}"] = Case(body, {**pair, "x": pair["x"] / 500}, weights={"scale": normal(5)})
CASES["GatedAdd"] = Case("y = com.microsoft.GatedAdd(x, z, gate)", {**pair, "gate": normal(2, 3, 1)})
CASES["ScaledSiLU"] = Case("y = com.microsoft.ScaledSiLU<alpha=0.3>(x)", pair)
CASES["ScaledSiLU-input"] = Case("y = com.microsoft.ScaledSiLU<alpha=0.3>(x, s)", {**pair, "s": np.float32(2)})

test_linear_attention = check_cases(CASES, SLOW_ON_GPU)
