"""Paged and sparse attention, which ONNX Runtime's CPU lacks, against NumPy, a token at a time."""

from itertools import pairwise

import numpy as np
from casekit import SLOW_ON_GPU, Draw, check_cases, i32
from numpy_heads import case_of, normalized, rotated

draw = Draw()
normal = draw.normal
CASES = {}
HEADS, SHARED, SIZE, BLOCK, BLOCKS, CHOICES = 4, 2, 32, 16, 9, 5
angles = normal(64, 8)
WEIGHTS = {"cos": np.cos(angles), "sin": np.sin(angles), "sink": normal(HEADS), "qn": normal(SIZE), "kn": normal(SIZE)}


def attention(run, settings):
    is_paged = "table" in run
    rows = run["qkv"] if "qkv" in run else np.concatenate([run[n] for n in "qkv"], -1)
    q, k, v = np.split(np.float64(rows).reshape(-1, HEADS + 2 * SHARED, SIZE), [HEADS, HEADS + SHARED], 1)
    if "qn" in run:
        q, k = normalized(q, run["qn"]), normalized(k, run["kn"])
    if is_paged:
        offsets, past, caches = run["cu"], run["past"], [run["kc"].copy(), run["vc"].copy()]
    else:
        offsets, past = np.arange(len(rows) + 1) * rows.shape[1], run["last"] + 1 - rows.shape[1]
        empty = np.zeros((len(rows), SHARED, run["total"], SIZE))
        caches = [run.get(name, empty).copy() for name in ("kc", "vc")]
    tokens = [
        (n, t, past[n] + t - start) for n, (start, end) in enumerate(pairwise(offsets)) for t in range(start, end)
    ]

    def cell(n, place):
        return (run["table"][n, place // BLOCK], place % BLOCK) if is_paged else (n, slice(None), place)

    for n, t, now in tokens:
        if settings.get("do_rotary"):
            interleaved, row = settings.get("rotary_interleaved"), run["ids"].flat[t] if "ids" in run else now
            tables = [run[x][row].repeat(2) if interleaved else np.tile(run[x][row], 2) for x in ("cos", "sin")]
            q[t], k[t] = (rotated(x[t], *tables, settings.get("rotary_offset", 0), interleaved) for x in (q, k))
        if "slots" not in run or run["slots"][t] >= 0:
            target = divmod(run["slots"][t], BLOCK) if "slots" in run else cell(n, now)
            caches[0][target], caches[1][target] = k[t], v[t]
    y = np.zeros(q.shape)
    for n, t, now in tokens:
        end = now + 1 if settings.get("is_causal", 1) else past[n] + offsets[n + 1] - offsets[n]
        places = set(range(max(now + 1 - settings.get("local_window_size", now + 1), 0), end))
        if "chosen" in run and "attention_mode" not in settings:
            places = set()
        chosen = [int(i) for i in run["chosen"][t, : run["counts"][t]] if i >= 0] if "chosen" in run else []
        pairs = []
        if "ak" in run:
            other = [
                run.get(x, run["ak"])[n] if is_paged else run.get(x, run["ak"])[n].swapaxes(0, 1) for x in ("ak", "av")
            ]
            pairs = [[x[i] for x in other] for i in chosen if not is_paged or i < run["lengths"][n]]
        else:
            places |= {i for i in chosen if i < end}
        pairs += [[cache[cell(n, i)] for cache in caches] for i in places]
        for h in range(HEADS * bool(pairs)):
            keys, values = (np.array([pair[i][h * len(pair[i]) // HEADS] for pair in pairs]) for i in range(2))
            logits = keys @ q[t, h] * settings.get("scale", SIZE**-0.5)
            powers = np.exp(np.tanh(logits / cap) * cap if (cap := settings.get("softcap")) else logits)
            sink = np.exp(run["sink"][h]) if "sink" in run else settings.get("smooth_softmax", 0)
            y[t, h] = powers @ values / (powers.sum() + sink)
    return [y.reshape(*rows.shape[:-1], -1), *caches]


def fresh(*lead):
    return {name: normal(*lead, heads * SIZE) for name, heads in [("q", 4), ("k", 2), ("v", 2), ("qkv", 8)]}


def selection(limits):
    chosen = np.full((len(limits), CHOICES), -1, np.int32)
    counts = np.int32([min(draw.rng.integers(CHOICES + 1), limit) for limit in limits])
    for row, count, limit in zip(chosen, counts, limits):
        row[:count] = draw.rng.permutation(limit)[:count]
    return {"chosen": chosen, "counts": counts}


def paged_run(lengths, past):
    tokens, count = sum(lengths), len(lengths)
    table = np.int32(draw.rng.permutation(BLOCKS)[: count * 3].reshape(count, 3))
    caches = {name: normal(BLOCKS, BLOCK, SHARED, SIZE) for name in ("kc", "vc")}
    places = [(n, place) for n, start in enumerate(past) for place in range(start, start + lengths[n])]
    slots = np.int32([table[n, place // BLOCK % 3] * BLOCK + place % BLOCK for n, place in places])
    slots[4::5] = -1
    for row, total in zip(table, np.add(lengths, past)):
        row[-(-total // BLOCK) :] = -1
    return {
        **fresh(tokens),
        **caches,
        **selection([24] * tokens),
        **{name: normal(count, 20, 1, SIZE) for name in ("ak", "av")},
        "cu": i32(0, *np.cumsum(lengths)),
        "past": i32(*past),
        "table": table,
        "slots": slots,
        "lengths": i32(15, 20, 0)[:count],
    }


def attend(op, name, inputs, runs, plans=None, error=None, **settings):
    settings |= {"num_heads": HEADS, "kv_num_heads": SHARED}
    CASES[f"{op}-{name}"] = case_of(
        op, inputs, "y, nk, nv", runs, attention, settings, WEIGHTS, plans=plans, error=error
    )


PAGED = "q, k, v, kc, vc, cu, past, table"
ragged = [paged_run((3, 18, 1), (0, 14, 40)), paged_run((6, 0, 2), (20, 3, 0))]
steps = [ragged[0], paged_run((1, 1, 1), (3, 32, 47)), paged_run((21,), (5,)), paged_run((1,), (26,))]
attend("PagedAttention", "rotary", f"{PAGED}, cos, sin", [*steps, ragged[1]], plans=4, do_rotary=1)
attend("PagedAttention", "window", f"{PAGED}, _, _, _, sink, qn, kn", steps[::2], local_window_size=5, scale=0.1)
attend("PagedAttention", "joined", "qkv, _, _, kc, vc, cu, past, table", ragged[:1], is_causal=0, local_window_size=4)
attend("PagedAttention", "offset", f"{PAGED}, cos, sin", steps[2:3], do_rotary=1, rotary_interleaved=1, rotary_offset=8)
stale = paged_run((2,), (3,))
stale["vc"][stale["table"][0, 0], 5:] = stale["vc"][np.arange(BLOCKS) != stale["table"][0, 0]] = np.nan
attend("PagedAttention", "stale-places", PAGED, [stale])
attend("PagedAttention", "full", PAGED, [paged_run((3,), (46,))], error="total lengths from 0 to 48, got 49")
attend("PagedAttention", "no-block", PAGED, [stale | {"past": i32(20)}], error="blocks from 0 to 8, got -1")
attend("PagedAttention", "latent", PAGED, [stale], kv_cache_layout="LATENT", error='SEPARATE, got "LATENT"')

BOTH = {"attention_mode": "local_plus_selected", "local_window_size": 4}
AUXILIARY = {"selected_kv_source": "auxiliary"}
SPARSE = f"{PAGED}, _, chosen, counts"
attend("SparsePagedAttention", "selected", f"{SPARSE}, _, _, _, cos, sin", [*ragged, steps[3]], plans=2, do_rotary=1)
attend("SparsePagedAttention", "local", f"{PAGED}, slots, chosen, counts", ragged[:1], softcap=1.5, **BOTH)
attend("SparsePagedAttention", "bidirectional", SPARSE, ragged[:1], is_causal=0, **BOTH)
attend("SparsePagedAttention", "auxiliary", f"{SPARSE}, ak, av, lengths, _, _, sink", ragged, **BOTH, **AUXILIARY)
attend("SparsePagedAttention", "shared", f"{SPARSE}, ak, _, lengths", ragged[:1], auxiliary_kv_shared=1, **AUXILIARY)


def dynamic_run(tokens, *totals):
    return {
        **fresh(len(totals), tokens),
        **{name: normal(len(totals), SHARED, 20, SIZE) for name in ("kc", "vc", "ak", "av")},
        **selection([total - tokens + t + 1 for total in totals for t in range(tokens)]),
        "last": i32(*totals) - 1,
        "total": np.int32(max(totals)),
        "ids": draw.integers(0, 64, len(totals), tokens),
    }


SELECTED = "chosen, counts, last, total"
runs = [dynamic_run(6, 6, 11), dynamic_run(1, 7, 20), dynamic_run(3, 9, 12)]
main = f"q, k, v, kc, vc, _, _, {SELECTED}"
attend("DynamicSparseAttention", "main", f"{main}, cos, sin, _, qn, kn", runs, plans=2, do_rotary=1)
attend("DynamicSparseAttention", "no-past", f"qkv, _, _, _, _, _, _, {SELECTED}", [dynamic_run(5, 5)], smooth_softmax=1)
attend(
    "DynamicSparseAttention",
    "auxiliary",
    f"q, k, v, kc, vc, ak, av, {SELECTED}, cos, sin, ids, _, _, sink",
    runs[:2],
    do_rotary=1,
    rotary_interleaved=1,
    rotary_offset=16,
    **BOTH,
    **AUXILIARY,
)
attend("DynamicSparseAttention", "full", main, [runs[1] | {"last": i32(3, 20)}], error="lengths from 0 to 20, got 21")

test_sparse_attention = check_cases(CASES, SLOW_ON_GPU)
