"""The indexers of sparse attention, which ONNX Runtime's CPU lacks, against NumPy, a token at a time."""

from itertools import pairwise

import numpy as np
from casekit import SLOW_ON_GPU, Draw, check_cases, i32
from numpy_heads import case_of, normalized, rotated

draw = Draw()
normal = draw.normal
CASES = {}
HEADS, SIZE, RATIO, BEST, ROOM = 4, 32, 3, 2, 10
angles = normal(64, 8)
WEIGHTS = {"cos": np.cos(angles), "sin": np.sin(angles), "qn": normal(SIZE), "kn": normal(SIZE)}
WEIGHTS["bias"] = normal(RATIO, 2 * SIZE)


def add(op, name, *given, weights=WEIGHTS, **limits):
    CASES[f"{op}-{name}"] = case_of(op, *given, weights, **limits)


def prepared(run, x, norm, n, position):
    cos, sin = (run[t][n, position] if run[t].ndim == 3 else run[t][position] for t in ("cos", "sin"))
    if "gate" not in run:
        return rotated(normalized(x, run[norm]), cos, sin)
    return rotated(normalized(x, run[norm]), cos.repeat(2), sin.repeat(2), SIZE - 2 * len(cos), True)


def take_key(run, n, entries, buffer, row, position=None):
    """Adds a key, or with gates a pair of a key and its gate, to the buffer, and pools the window that it completes."""
    buffer.append(row)
    if len(buffer) % RATIO:
        return
    if "gate" in run:
        windows = np.array(buffer).reshape(-1, RATIO, 2, 2 * SIZE) + np.stack([0 * run["bias"], run["bias"]], 1)
        slots = np.concatenate([*windows[:-1, ..., :SIZE], windows[-1, ..., SIZE:]])
        pooled = (slots[:, 0] * np.exp(slots[:, 1])).sum(0) / np.exp(slots[:, 1]).sum(0)
        del buffer[:-RATIO]
    else:
        pooled = np.mean(buffer, 0)
        buffer.clear()
    entries.append(prepared(run, pooled, "kn", n, len(entries) * RATIO if position is None else position))


def picks(run, n, at, position, entries, seen):
    """`seen` has the positions of the keys that the query at index `at` may see."""
    query = prepared(run, run.get("q", run.get("qk"))[at][: HEADS * SIZE].reshape(HEADS, SIZE), "qn", n, position)
    weights = run["hw"][at] if "gate" in run else np.ones(HEADS)
    scores = [weights @ np.maximum(query @ entry, 0) for entry in entries[: len(seen) // RATIO]]
    best = [int(i) for i in np.argsort(np.negative(scores), kind="stable")[:BEST]]
    if "gate" in run:
        return best + [-1] * (BEST - len(best))
    chosen = [seen[i * RATIO + j] for i in best for j in range(RATIO)] + seen[len(scores) * RATIO :]
    return chosen + [-1] * (BEST * RATIO + RATIO - 1 - len(chosen))


def indexer(run, _):
    results = []
    keys = run["k"] if "k" in run else run["qk"][..., -SIZE:]
    for n, past in enumerate(run["past"]):
        if "gate" in run:
            entries, buffer = list(past), list(run["buffer"][:, n].swapaxes(0, 1))
            for pair in zip(keys[n], run["gate"][n]):
                take_key(run, n, entries, buffer, np.array(pair))
            chosen = [picks(run, n, (n, t), now, entries, range(now + 1)) for t, now in enumerate(run["ids"][n])]
            results.append([chosen, np.reshape(entries, (-1, SIZE)), buffer])
            continue
        present, entries, buffer = np.concatenate([past, keys[n]]), [], []
        shown = [i for i in range(len(present)) if "mask" not in run or run["mask"][n, i]]
        for i in shown:
            take_key(run, n, entries, buffer, present[i], shown[len(entries) * RATIO])
        positions = enumerate(range(len(past), len(present)))
        chosen = [picks(run, n, (n, t), now, entries, [i for i in shown if i <= now]) for t, now in positions]
        results.append([chosen, present])
    outputs = [np.array(output) for output in zip(*results)]
    return outputs[:2] + [buffer.transpose(2, 0, 1, 3) for buffer in outputs[2:]]


def packed_indexer(run, _):
    state, lengths = run["state"].copy(), run["lengths"].copy()
    buffers = np.stack([run["kb"], run["gb"]], 2) if "gate" in run else run["kb"].copy()
    rows = np.stack([run["k"], run["gate"]], 1) if "gate" in run else run["k"]
    chosen, captured = [], np.zeros((len(state), 2, SIZE))
    for n, (start, end) in enumerate(pairwise(run["cu"])):
        entries, buffer = list(state[n, : lengths[n, 0]]), list(buffers[n, : lengths[n, 1]].copy())
        for t in range(start, end):
            take_key(run, n, entries, buffer, rows[t])
            now = run["starts"][n] + t - start
            chosen.append(picks(run, n, t, now, entries, list(range(now + 1))))
            if "n" in run and t - start < min(run["n"][n], 2):
                captured[n, t - start] = buffer[-1] if buffer else entries[-1]
        lengths[n] = len(entries), len(buffer)
        state[n, : len(entries)] = np.reshape(entries, (-1, SIZE))
        buffers[n, : len(buffer)] = np.reshape(buffer, (-1, *rows.shape[1:]))
    rest = [buffers[:, :, 0], buffers[:, :, 1], lengths] if "gate" in run else [buffers, lengths, captured]
    return [np.array(chosen), (np.array(chosen) >= 0).sum(1), state, *rest]


def held_after(tokens, is_gated):
    return min(tokens, tokens % RATIO + RATIO * is_gated)


def queries(is_gated, *lead):
    widths = {"q": HEADS * SIZE, "qk": (HEADS + 1) * SIZE, "k": SIZE << is_gated, "gate": 2 * SIZE, "hw": HEADS}
    return {name: normal(*lead, width) for name, width in widths.items()}


def indexer_run(tokens, past, is_gated=False):
    return queries(is_gated, 2, tokens) | {
        "past": normal(2, past // RATIO if is_gated else past, SIZE),
        "buffer": normal(2, 2, held_after(past, True), 2 * SIZE),
        "mask": np.int64(draw.uniform(0, 1, 2, past + tokens) < 0.8),
        "ids": np.tile(np.arange(past, past + tokens), (2, 1)),
    }


def packed_run(lengths, past, is_gated=False):
    return queries(is_gated, sum(lengths)) | {
        **{name: normal(len(past), 2 * RATIO - 1, SIZE << is_gated) for name in ("kb", "gb")},
        "cu": i32(0, *np.cumsum(lengths)),
        "starts": i32(*past),
        "ids": np.concatenate([np.arange(start, start + n) for start, n in zip(past, lengths)]),
        "state": normal(len(past), ROOM, SIZE),
        "lengths": np.int32([[n // RATIO, held_after(n, is_gated)] for n in past]),
        "n": i32(2, 9, 1)[: len(past)],
    }


QSA = {"policy_mode": "qsa", "compress_ratio": RATIO, "token_budget": BEST * RATIO}
CSA = {"policy_mode": "csa", "compress_ratio": RATIO, "index_topk": BEST}
STEPS = [(14, 0), (1, 14), (1, 15), (1, 16), (5, 17), (2, 0), (1, 2)]
COMMON = "q, k, qn, kn, cos, sin"
OP = "SparseAttentionIndexer"
runs = [indexer_run(*step) for step in STEPS]
add(OP, "qsa", f"{COMMON}, mask, past", "y, keys", runs, indexer, QSA, plans=3)
own_tables = WEIGHTS | {"cos": normal(2, 30, 8), "sin": normal(2, 30, 8)}
add(OP, "qsa-joined", "qk, _, qn, kn, cos, sin, _, past", "y, keys", runs[4:5], indexer, QSA, weights=own_tables)
add(OP, "qsa-ties", f"{COMMON}, _, past", "y, keys", [runs[0] | {"q": runs[0]["q"] * 0}], indexer, QSA)
add(OP, "budget", f"{COMMON}, _, past", "y", runs[:1], indexer, QSA | {"token_budget": 4}, error="multiple of 3, got 4")
runs = [indexer_run(*step, True) for step in STEPS]
add(OP, "csa", f"{COMMON}, _, past, gate, bias, hw, ids, _, buffer", "y, keys, rest", runs, indexer, CSA)

OP = "PackedSparseAttentionIndexer"
STEPS = [((14, 1, 4), (0, 20, 8)), ((2, 0, 9), (0, 7, 13)), ((1, 1, 1), (2, 15, 29)), ((7,), (10,))]
inputs, outputs = f"{COMMON}, cu, starts, _, _, _, _, state, kb, _, lengths, n", "y, counts, keys, rest, _, sizes, u"
settings = QSA | {"state_capacity": ROOM, "state_update_capacity": 2}
add(OP, "qsa", inputs, outputs, [packed_run(*step) for step in STEPS], packed_indexer, settings, plans=3)
add(
    OP,
    "full",
    inputs,
    outputs,
    [packed_run((4,), (29,))],
    packed_indexer,
    settings,
    error="entries from 0 to 10, got 11",
)
inputs, outputs = (
    f"{COMMON}, cu, starts, gate, bias, hw, ids, state, kb, gb, lengths",
    "y, counts, keys, rest, gates, sizes",
)
runs = [packed_run(*step, True) for step in STEPS]
add(OP, "csa", inputs, outputs, runs, packed_indexer, CSA | {"state_capacity": ROOM}, plans=3)

test_sparse_indexer = check_cases(CASES, SLOW_ON_GPU)
