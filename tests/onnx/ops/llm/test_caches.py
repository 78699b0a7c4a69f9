"""GroupQueryAttention with a quantised or a sliding cache, against ONNX Runtime."""

import numpy as np
from casekit import SLOW_ON_GPU, Case, Draw, attributes, check_cases, f32, i32, onnx_runtime
from onnx import TensorProto, helper

draw = Draw()
normal = draw.normal
CASES = {}
angles = normal(40, 8)
TABLES = {"cos": np.cos(angles), "sin": np.sin(angles)}


def run_of(tokens, cached, *lengths, bits=None):
    def cache():
        if not bits:
            return normal(len(lengths), 2, cached, 16)
        return draw.integers(0, 256, len(lengths), 2, cached, 2 * bits, dtype=np.int8 if bits == 8 else np.uint8)

    fresh = {name: normal(len(lengths), tokens, width) for name, width in zip("qkv", (64, 32, 32))}
    return fresh | {"pk": cache(), "pv": cache(), "last": i32(*lengths) - 1, "total": np.int32(max(lengths))}


def body_of(rest="", **settings):
    given = attributes(num_heads=4, kv_num_heads=2, do_rotary=1, **settings)
    return f"y, nk, nv = com.microsoft.GroupQueryAttention{given}(q, k, v, pk, pv, last, total, cos, sin{rest})"


def quantized(mode, bits, **settings):
    return body_of(', "", "", "", ks, vs', k_quant_type=mode, v_quant_type=mode, kv_cache_bit_width=bits, **settings)


def scales(bits, *shape):
    return TABLES | {name: draw.uniform(3, 6, *shape) / 2**bits for name in ("ks", "vs")}


STEPS = [(5, 0, 5), (1, 5, 6), (1, 6, 7), (3, 7, 10), (1, 12, 5), (1, 6, 7, 3)]
for bits in (8, 4):
    for mode, shape in [("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16))]:
        runs = [run_of(*step, bits=bits) for step in STEPS]
        CASES[f"{bits}-{mode}"] = Case(quantized(mode, bits), *runs, weights=scales(bits, *shape), outputs="y, nk, nv")

FLOAT8 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
run = run_of(1, 5, 6)
past = {name: run.pop(name).astype(FLOAT8) for name in ("pk", "pv")}
HEAD = "com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2"
CASES["float8"] = Case(
    f'y, nk, nv = {HEAD}, k_quant_type="PER_TENSOR", v_quant_type="PER_TENSOR", kv_cache_bit_width=8>'
    '(q, k, v, pk, pv, last, total, "", "", "", "", "", s, s)',
    run,
    weights={"s": f32(0.25), **past},
    same_as=" ".join(
        f"{x}1 = Div({x}, s) {x}2 = Cast<to=17>({x}1) {x}3 = DequantizeLinear({x}2, s) p{x}1 = DequantizeLinear(p{x}, s)"
        for x in "kv"
    )
    + f" y, nk, nv = {HEAD}>(q, k3, v3, pk1, pv1, last, total)",
)


def sliding(window):
    """ONNX Runtime leaves anything in the rows after the resident ones, and Kiln leaves zeros."""

    def oracle(model, runs):
        results = onnx_runtime(model, runs)
        for run, (_, *caches) in zip(runs, results):
            room = run["pk"].shape[2]
            stride = room - window + 1
            for n, length in enumerate(run["last"] + 1):
                for cache in caches:
                    cache[n, :, length - stride * -(-max(length - room, 0) // stride) :] = 0
        return results

    return {"oracle": oracle, "outputs": "y, nk, nv"}


SLIDES = {"sliding_window_cache": 1, "local_window_size": 4}
for room in (4, 6):
    steps = [(3, 3), (9, 9), (2, 5), (8, 21), *((1, length) for length in range(4, 12))]
    runs = [run_of(tokens, room, length) for tokens, length in steps]
    CASES[f"sliding-{room}"] = Case(body_of(**SLIDES), *runs, weights=TABLES, plans=3, **sliding(4))
CASES["sliding-ragged"] = Case(
    body_of(', "", bias', **SLIDES), run_of(1, 6, 13, 3) | {"bias": normal(2, 1, 1, 13)}, weights=TABLES, **sliding(4)
)
CASES["sliding-quantised"] = Case(
    quantized("PER_TENSOR", 8, **SLIDES), run_of(2, 5, 11, bits=8), weights=scales(8, 1), **sliding(4)
)

CASES["sliding-too-small"] = Case(body_of(**SLIDES), run_of(1, 3, 2), weights=TABLES, error="room for a window of 4")
for name, body, run, error in [
    ("bits", quantized("PER_TENSOR", 2), run_of(1, 3, 4, bits=8), "expected 4 or 8, got 2"),
    ("type", quantized("PER_TENSOR", 8), run_of(1, 3, 4), "input 3: expected int8, got float32"),
    ("scales", quantized("PER_CHANNEL", 8), run_of(1, 3, 4, bits=8), r"input 12: expected .*\[2,1,16\]"),
]:
    CASES[f"wrong-{name}"] = Case(body, run, weights=scales(8, 1), error=error)

test_caches = check_cases(CASES, SLOW_ON_GPU)
