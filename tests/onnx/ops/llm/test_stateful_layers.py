"""GatedDeltaNet and VarlenCausalConvWithState, which ONNX Runtime's CPU lacks, against their recurrences in NumPy."""

from itertools import pairwise

import numpy as np
from casekit import SLOW_ON_GPU, Case, Draw, attributes, check_cases, i32

draw = Draw()
normal = draw.normal
CASES = {}
KEY_HEADS, HEADS, DEPTH, WIDTH, CAPACITY = 2, 4, 8, 4, 3
GATES = {"a_log": normal(HEADS) - 1, "dt_bias": normal(HEADS)}
QWEN = {"gate_activation": "qwen", "beta_activation": "sigmoid", "qk_l2_norm": 1}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def unit(x):
    return x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-12)


def offsets_of(lengths):
    return i32(0, *np.cumsum(lengths))


def delta_run(*lengths, lead=None):
    lead = lead or (sum(lengths),)
    return {
        "q": normal(*lead, KEY_HEADS, DEPTH),
        "k": unit(normal(*lead, KEY_HEADS, DEPTH)),
        "v": normal(*lead, HEADS, WIDTH),
        "cu": offsets_of(lengths),
        "g": draw.uniform(-0.3, 0, *lead, HEADS),
        "b": draw.uniform(0, 1, *lead, HEADS),
        "s": normal(len(lengths), HEADS, WIDTH, DEPTH),
        "counts": i32(*lengths) * 0 + CAPACITY - np.arange(len(lengths), dtype=np.int32),
    }


def delta_net(run, settings, has_state):
    q, k, v = (run[n].reshape(-1, *run[n].shape[-2:]).astype(np.float64) for n in "qkv")
    g, beta = (run[n].reshape(-1, HEADS) for n in "gb")
    rule = settings.get("update_rule", "gated_delta")
    if "gate_activation" in settings:
        q, k, beta = unit(q), unit(k), sigmoid(beta)
        g = -np.exp(GATES["a_log"]) * np.logaddexp(0, g + GATES["dt_bias"])
    decay = np.exp(g * ("gated" in rule))
    y, states = np.zeros(v.shape), run["s"].astype(np.float64) * has_state
    factors = [np.zeros((len(states), CAPACITY, size)) for size in (HEADS, KEY_HEADS * DEPTH, HEADS * WIDTH)]
    for n, (start, end) in enumerate(pairwise(run["cu"])):
        for t in range(start, end):
            query, key = (x[t].repeat(HEADS // KEY_HEADS, 0) for x in (q, k))
            states[n] *= decay[t, :, None, None]
            update = beta[t, :, None] * (v[t] - np.einsum("hvk,hk->hv", states[n], key)) if "delta" in rule else v[t]
            states[n] += update[:, :, None] * key[:, None]
            y[t] = np.einsum("hvk,hk->hv", states[n], query) * settings.get("scale", DEPTH**-0.5)
            if t - start < run["counts"][n]:
                for part, factor in zip(factors, (decay[t], k[t], update)):
                    part[n, t - start] = factor.ravel()
    captured = np.concatenate([part.reshape(len(states), -1) for part in factors], 1)
    return [np.float32(a) for a in (y.reshape(run["v"].shape), states, captured)]


def delta(name, *runs, inputs='q, k, v, "", g, b, s', outputs="y, t", before="", plans=None, error=None, **settings):
    count = len(outputs.split(","))
    CASES[f"GatedDeltaNet-{name}"] = Case(
        f"{before} {outputs} = com.microsoft.GatedDeltaNet{attributes(**settings)}({inputs})",
        *runs,
        weights={**GATES, "rows": np.int64([0, -1])},
        outputs=outputs,
        oracle=lambda _, runs: [delta_net(run, settings, ", s" in inputs)[:count] for run in runs],
        plans=plans,
        error=error,
    )


batches = [delta_run(n, n, lead=(2, n)) for n in (70, 1, 130, 3)]
delta("qwen", *batches, inputs='q, k, v, "", g, b, s, a_log, dt_bias', plans=2, **QWEN)
delta("even", delta_run(5, 5), delta_run(1, 1), scale=0.3)
delta("no-state", batches[3], inputs='q, k, v, "", g, b')
delta("linear", batches[3], inputs='q, k, v, "", "", "", s', update_rule="linear")
delta("gated", batches[3], inputs='q, k, v, "", g, "", s', update_rule="gated")
delta("delta", batches[3], inputs='q, k, v, "", "", b, s', update_rule="delta")
delta("float16", batches[3] | {n: np.float16(batches[3][n]) for n in "qkv"}, outputs="y")
ragged = [delta_run(3, 70, 1), delta_run(64, 0, 129), delta_run(1, 1, 1), delta_run(2, 1, 0)]
delta(
    "ragged",
    *ragged,
    inputs="q, k, v, cu, g, b, s, a_log, dt_bias, counts",
    outputs="y, t, u",
    state_update_capacity=CAPACITY,
    plans=2,
    **QWEN,
)
JOINED = "q1 = Reshape(q, rows) k1 = Reshape(k, rows) v1 = Reshape(v, rows) all = Concat<axis=1>(q1, k1, v1)"
delta("joined", delta_run(9), inputs='all, "", "", cu, g, b, s', before=JOINED)
for name, offsets, error in [
    ("falling", i32(0, 3, 2, 3), "sequence lengths from 0 to 3, got -1"),
    ("short", i32(0, 1, 2, 2), "last offsets from 3 to 3, got 2"),
]:
    delta(f"{name}-offsets", ragged[3] | {"cu": offsets}, inputs="q, k, v, cu, g, b, s", error=error)
delta("wrong-state", batches[3] | {"s": normal(2, HEADS, DEPTH, WIDTH)}, error=r"input 6: expected shape \[2,4,4,8\]")

FILTERS = {"w": normal(6, 1, 3), "bias": normal(6)}


def convolution_run(*lengths, kept=4):
    counts = np.int32([9, 1, -1][: len(lengths)])
    return {"x": normal(sum(lengths), 6), "cu": offsets_of(lengths), "s": normal(len(lengths), 6, kept), "n": counts}


def convolution(run):
    rows, states, captured = [], [], np.zeros((len(run["s"]), CAPACITY, 6), np.float32)
    for n, (start, end) in enumerate(pairwise(run["cu"])):
        history = np.concatenate([run["s"][n].T, run["x"][start:end]])
        rows += [(history[t : t + 5 : 2] * FILTERS["w"][:, 0].T).sum(0) + FILTERS["bias"] for t in range(end - start)]
        states.append(history[-4:].T)
        count = np.clip(run["n"][n], 0, min(CAPACITY, end - start))
        captured[n, :count] = run["x"][start : start + count]
    return [np.array(rows) * sigmoid(np.array(rows)), np.array(states), captured]


CONVOLUTION = """y, t, u = com.microsoft.VarlenCausalConvWithState<activation="silu", dilation=2, state_update_capacity=3>
    (x, w, cu, bias, s, n)"""
CASES["VarlenCausalConvWithState"] = Case(
    CONVOLUTION,
    *(convolution_run(*lengths) for lengths in [(2, 9, 1), (7, 3), (1, 1, 1), (6,), (1,)]),
    weights=FILTERS,
    outputs="y, t, u",
    oracle=lambda _, runs: [convolution(run) for run in runs],
)
CASES["VarlenCausalConvWithState-short-state"] = Case(
    CONVOLUTION, convolution_run(2, 3, kept=2), weights=FILTERS, error=r"input 4: expected shape \[2,6,4\]"
)

test_stateful_layers = check_cases(CASES, SLOW_ON_GPU)
