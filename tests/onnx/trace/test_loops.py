"""Loops whose body is compiled once, against ONNX Runtime on the CPU. Each case's runs share one session."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_cases import assert_gives, assert_matches_onnxruntime, kiln, normal, parse, refusal

# More than are unrolled, and than one batch of dispatches holds. An odd and an even count end in different slices.
LENGTHS = (40, 301, 2, 1)
CASES = {}


def case(name, text, inputs, *, repeats=True, lengths=LENGTHS, **weights):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(data, name) for name, data in weights.items())
    CASES[name] = (model, [inputs(n) for n in lengths], repeats)


def loop(carried, nodes, results, outputs):
    return f"{outputs} <body = b (int64 i, bool c, {carried}) => (bool d, {results}) {{ d = Identity(c) {nodes} }}>"


for op, gates, extra in (("RNN", 1, ""), ("GRU", 3, ""), ("GRU", 3, ", linear_before_reset = 1"), ("LSTM", 4, "")):
    case(
        f"{op}{extra}",
        f"""g (float[n, 3, 6] x, int32[3] lengths) => (y, h) {{
            y, h = {op}<hidden_size = 7, direction = "bidirectional"{extra}>(x, w, r, b, lengths)
        }}""",
        lambda n: [normal(n, 3, 6), np.array([n, 1, (n + 1) // 2], np.int32)],
        w=normal(2, gates * 7, 6),
        r=normal(2, gates * 7, 7) / 8,
        b=normal(2, gates * 14),
    )
case(
    "layers-in-turn",
    """g (float[n, 1, 8] x) => (h) {
        a = LSTM<hidden_size = 8>(x, w, r)
        b = Squeeze(a, one)
        unused, h = LSTM<hidden_size = 8, direction = "reverse">(b, w, r)
    }""",
    lambda n: [normal(n, 1, 8)],
    w=normal(1, 32, 8),
    r=normal(1, 32, 8) / 8,
    one=np.array([1]),
)
case(
    "scan-along-other-axes",
    """g (float[5] s, float[5, n] x, float[n, 2] z) => (last, forwards, backwards) {
        last, forwards, backwards = Scan<num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [0, 1],
                                         scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
            body = b (float[5] v, float[5] p, float[2] q) => (float[5] next, float[5] before, float[2] scaled) {
                before = Identity(v)
                m = MatMul(v, w)
                t = Add(m, p)
                next = Softmax(t)
                peak = ReduceMax(t)
                scaled = Mul(q, peak)
            }>(s, x, z)
    }""",
    lambda n: [normal(5), normal(5, n), normal(n, 2)],
    w=normal(5, 5),
)
case(
    "as-keras-exports-it",
    """g (float[n, 4] x) => (h, count, all) <int32 zero = {0}, int32 two = {2}, bool go = {1}> {
        shape = Shape(x)
        n = Gather(shape, zero)
        n32 = Cast<to = 6>(n)
        end = Mul(n32, two)
        first = Gather(x, zero)
        h, count, unused, all = Loop(n, go, first, zero, w) <body = b (int64 i, bool c, float[4] v, int32 t, float[4, 4] m)
            => (bool d, float[4] next, int32 later, float[4, 4] same, float[4] out) {
            time = Div(t, two)
            item = Gather(x, time)
            p = MatMul(v, m)
            s = Add(p, item)
            next = Tanh(s)
            out = Identity(next)
            same = Identity(m)
            later = Add(t, two)
            d = Less(later, end)
        }>
    }""",
    lambda n: [normal(n, 4)],
    w=normal(4, 4) / 4,
)
for new_axis in (0, 1):
    case(
        f"slices-appended-{new_axis}",
        f"""g (int64 n, float[400, 3] x) => (y) <bool go = {{1}}, int64[1] one = {{1}}> {{
            empty = SequenceEmpty()
            {loop("seq(float[]) q", "j = Reshape(i, one) k = Add(j, one) t = Slice(x, j, k) u = Exp(t) r = SequenceInsert(q, u)", "seq(float[]) r", "s = Loop(n, go, empty)")}
            y = ConcatFromSequence<axis = 1, new_axis = {new_axis}>(s)
        }}""",
        lambda n: [n, normal(400, 3)],
    )
case(
    "an-item-of-what-was-appended",
    f"""g (int64 n, float[3] x) => (y, count) <bool go = {{1}}, int64 last = {{-1}}> {{
        empty = SequenceEmpty()
        {loop("seq(float[]) q", "f = Cast<to = 1>(i) u = Add(f, x) r = SequenceInsert(q, u)", "seq(float[]) r", "s = Loop(n, go, empty)")}
        y = SequenceAt(s, last)
        count = SequenceLength(s)
    }}""",
    lambda n: [n, normal(3)],
)
case(
    "values-that-swap-and-are-narrow",
    f"""g (int64 n, uint8[5] a, uint8[5] e, bool[3] f, float[0] none) => (a2, e2, f2, none2, flags, nones) <bool go = {{1}}> {{
        {loop("uint8[5] p, uint8[5] q, bool[3] r, float[0] z", "p2 = Identity(q) q2 = BitwiseXor(p, q) r2 = Not(r) r3 = Identity(r) z2 = Neg(z) z3 = Abs(z)", "uint8[5] p2, uint8[5] q2, bool[3] r2, float[0] z2, bool[3] r3, float[0] z3", "a2, e2, f2, none2, flags, nones = Loop(n, go, a, e, f, none)")}
    }}""",
    lambda n: [n, np.arange(5, dtype=np.uint8), np.full(5, 200, np.uint8), np.array([True, False, True]), normal(0)],
)
case(
    "a-scatter-into-what-never-changes",
    f"""g (int64 n, float[6] x, int64[1] at) => (y, all) <bool go = {{1}}, int64[1] six = {{6}}> {{
        {loop("int64[1] p", "one = Cast<to = 1>(p) s = ScatterElements(x, p, one) t = CumSum(s, zero) u = Concat<axis = 0>(t, x) j = Add(p, i) q = Mod(j, six)", "int64[1] q, float[12] u", "y, all = Loop(n, go, at)")}
    }}""",
    lambda n: [n, normal(6), np.array([2])],
    zero=np.array(0),
)
case(
    "an-integer-that-doubles",
    f"""g (int64 n, float[3] x) => (y, all) <bool go = {{1}}, int64 one = {{1}}, int64 m = {{101}}> {{
        {loop("int64 p", "t = Add(p, p) q = Mod(t, m) f = Cast<to = 1>(q) u = Mul(f, x)", "int64 q, float[3] u", "y, all = Loop(n, go, one)")}
    }}""",
    lambda n: [n, normal(3)],
)
case(
    "a-size-that-grows",
    f"""g (int64 n, float[50] x) => (y) <bool go = {{1}}, int64[1] one = {{1}}, int64[1] zero = {{0}}, float start = {{0}}> {{
        {loop("float p", "j = Reshape(i, one) k = Add(j, one) t = Slice(x, zero, k) s = ReduceSum<keepdims = 0>(t) q = Max(p, s)", "float q", "y = Loop(n, go, start)")}
    }}""",
    lambda n: [n, normal(50)],
    repeats=False,
    lengths=(40, 2),
)
case(
    "an-end-before-the-count",
    """g (int64 n, float[3] x) => (y) <bool go = {1}, int64 end = {44}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w) { d = Less(i, end) w = Add(v, x) }>
    }""",
    lambda n: [n, normal(3)],
    lengths=(40, 45, 46, 60, 41),
)
case(
    "a-layer-within-a-loop",
    f"""g (int64 n, float[6, 1, 8] x) => (y) <bool go = {{1}}> {{
        {loop("float[6, 1, 8] p", "a = GRU<hidden_size = 8>(p, w, r) q = Squeeze(a, one)", "float[6, 1, 8] q", "y = Loop(n, go, x)")}
    }}""",
    lambda n: [n, normal(6, 1, 8)],
    lengths=(35,),
    w=normal(1, 24, 8) / 4,
    r=normal(1, 24, 8) / 8,
    one=np.array([1]),
)


@pytest.mark.parametrize("backend", ["reference", "gpu", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_matches_onnxruntime(tmp_path, name, backend):
    model, runs, _ = CASES[name]
    assert_matches_onnxruntime(tmp_path, model, runs, backend)


@pytest.mark.parametrize("name", ["LSTM", "GRU", "scan-along-other-axes", "values-that-swap-and-are-narrow"])
def test_a_body_too_large_for_one_workgroup(tmp_path, name):
    model, runs, _ = CASES[name]
    assert_matches_onnxruntime(tmp_path, model, runs[:2], "gpu", ["--low-thresholds"])


@pytest.mark.parametrize("name", ["LSTM", "scan-along-other-axes"])
def test_what_is_read_and_collected_may_span_bindings(tmp_path, name):
    model, runs, _ = CASES[name]
    assert_matches_onnxruntime(tmp_path, model, runs[1:2], "gpu", ["--default-limits", "--binding-limit", "4096"])


@pytest.mark.parametrize("seed", range(8))
def test_layers_of_any_size(tmp_path, seed):
    random = np.random.default_rng(seed)
    op, gates = [("RNN", 1), ("GRU", 3), ("LSTM", 4)][seed % 3]
    direction = random.choice(["forward", "reverse", "bidirectional"])
    directions = 2 if direction == "bidirectional" else 1
    hidden, batch = int(2 ** random.uniform(0, 7.8)), random.integers(1, 6)
    model = parse(f"""g (float[n, {batch}, 5] x, float[{directions}, {batch}, {hidden}] first) => (y, h) {{
        y, h = {op}<hidden_size = {hidden}, direction = "{direction}">(x, w, r, "", "", first)
    }}""")
    weights = {"w": normal(directions, gates * hidden, 5), "r": normal(directions, gates * hidden, hidden) / hidden}
    model.graph.initializer.extend(numpy_helper.from_array(data, name) for name, data in weights.items())
    runs = [[normal(n, batch, 5), normal(directions, batch, hidden)] for n in (129, random.integers(2, 128))]
    assert_matches_onnxruntime(tmp_path, model, runs, "gpu", ["--device-profile", ["nvidia", "portable"][seed % 2]])


@pytest.mark.parametrize("name", CASES)
def test_the_body_is_compiled_once(tmp_path, name):
    model, runs, repeats = CASES[name]
    onnx.save(model, tmp_path / "model.onnx")
    flags = []
    for value, data in zip(model.graph.input, runs[0]):
        np.save(tmp_path / f"{value.name}.npy", data)
        flags += ["--input", f"{value.name}={tmp_path / value.name}.npy"]
    report = json.loads(kiln("profile", tmp_path / "model.onnx", "--backend=cpu", "--runs=1", "--json", *flags))[
        "report"
    ]
    assert any(kernel["steps"] > 1 for kernel in report["kernels"]) == repeats
    assert len(report["kernels"]) < 16


@pytest.mark.parametrize("backend", ["reference", "gpu", "cpu"])
def test_no_steps_leave_the_first_state(tmp_path, backend):
    model = parse("""g (float[n, 1, 3] x, float[1, 3, 3] w, float[1, 1, 3] first) => (y, h) {
        y, h = RNN<hidden_size = 3>(x, w, w, "", "", first)
    }""")
    first = normal(1, 1, 3)
    assert_gives(tmp_path, model, [[normal(0, 1, 3), normal(1, 3, 3), first]], [[normal(0, 1, 1, 3), first]], backend)


def test_a_bad_index_at_a_late_step_is_named(tmp_path):
    model = parse("""g (int64[50] at, float[4] x) => (y) {
        y = Scan<num_scan_inputs = 1, body = b (int64 i) => (float v) { v = Gather(x, i) }>(at)
    }""")
    at = np.where(np.arange(50) == 47, 9, 1)
    assert 'node "v" (Gather): expected indices from -4 to 3, got 9' in refusal(tmp_path, model, [at, normal(4)])
