"""Branches, loops and functions, against ONNX Runtime on the CPU. Each case's runs share one session."""

import numpy as np
import pytest
from onnx_cases import assert_gives, assert_matches_onnxruntime, normal, parse, refusal

X = normal(3)
CASES = {}


def case(name, text, *runs, opset=21):
    CASES[name] = (text, opset, runs)


case(
    "if-on-data-with-branches-of-other-shapes",
    """g (float[n] x) => (float[] y, float[] z) {
        zero = Constant<value_float = 0.0>()
        sum = ReduceSum<keepdims = 0>(x)
        c = Greater(sum, zero)
        kept = Exp(x)
        y = If(c) <then_branch = t () => (float[] a) { a = Concat<axis = 0>(kept, x) },
                   else_branch = e () => (float[] b) <float[2, 1] w = {1, 2}> { b = Mul(x, w) }>
        z = Add(kept, x)
    }""",
    [np.abs(X)],
    [-np.abs(X)],
    [np.abs(normal(40))],
    [-np.abs(normal(70))],
)
case(
    "if-on-a-shape-skips-a-branch-that-would-fail",
    """g (float[n, 3] x) => (float[] y) <int64[1] one = {1}, int64[1] first = {0}> {
        rows = Shape<end = 1>(x)
        c = Equal(rows, one)
        y = If(c) <then_branch = t () => (float[] a) { a = Squeeze(x, first) },
                   else_branch = e () => (float[] b) { b = ReduceMax<keepdims = 0>(x, first) }>
    }""",
    [normal(4, 3)],
    [normal(1, 3)],
    [normal(2, 3)],
)

COUNTED = """g (int64 n, bool go, float[k] x) => (float[] y, float[] all, int64[] steps) {
    y, all, steps = Loop(n, go, x) <body = b (int64 i, bool c, float[k] v) => (bool d, float[k] w, float[k] s, int64 j) {
        d = Identity(c)
        f = Cast<to = 1>(i)
        t = Add(v, f)
        w = Tanh(t)
        s = Mul(w, x)
        j = Mul(i, i)
    }>
}"""
case("loop-with-any-count", COUNTED, *([n, True, normal(k)] for n, k in ((5, 3), (1, 3), (2, 1), (50, 4))))
case("loop-that-never-runs", COUNTED, [0, True, X], [-3, True, X], [4, False, X], [4, True, X])
case(
    "while-loop-with-a-growing-value",
    """g (float[1] x) => (float[] y) <bool go = {1}, float limit = {200}> {
        y = Loop("", go, x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
            a = Add(v, x)
            w = Concat<axis = 0>(a, x)
            sum = ReduceSum<keepdims = 0>(w)
            d = Less(sum, limit)
        }>
    }""",
    *([np.float32([x])] for x in (1, 150, 0.25)),
)
case(
    "loop-that-swaps-its-values",
    """g (int64 n, float[3] x) => (float[] p, float[] q) <float[3] start = {1, 2, 3}> {
        p, q = Loop(n, "", x, start) <body = b (int64 i, bool c, float[3] u, float[3] v) => (bool d, float[3] a, float[3] b) {
            d = Identity(c)
            a = Identity(v)
            b = Identity(u)
        }>
    }""",
    [3, X],
    [4, X],
    [0, X],
)
case(
    "nested-loops-with-a-branch",
    """g (int64 n, float[3] x) => (float[] y) <int64 two = {2}, int64 zero = {0}> {
        scale = Sigmoid(x)
        y = Loop(n, "", x) <body = outer (int64 i, bool c, float[3] u) => (bool d, float[3] v) {
            d = Identity(c)
            v = Loop(i, "", u) <body = inner (int64 j, bool e, float[3] p) => (bool f, float[3] q) {
                f = Identity(e)
                rest = Mod(j, two)
                even = Equal(rest, zero)
                q = If(even) <then_branch = t () => (float[3] a) { a = Mul(p, scale) },
                              else_branch = s () => (float[3] b) { b = Sub(x, p) }>
            }>
        }>
    }""",
    [6, X],
    [2, X],
)
for count in (4, 45):
    case(
        f"loop-of-{count}-that-counts-for-itself",
        f"""g (float[64, 2] x) => (float[] rows) <int64 most = {{9223372036854775807}}, bool go = {{1}},
                                                 int64 start = {{0}}, int64 one = {{1}}, int64 end = {{{count}}}> {{
            last, rows = Loop(most, go, start) <body = b (int64 i, bool c, int64 k) => (bool d, int64 next, float[2] row) {{
                row = Gather(x, k)
                next = Add(k, one)
                d = Less(next, end)
            }}>
        }}""",
        [normal(64, 2)],
    )
case(
    "host-integers-that-outgrow-32-bits",
    """g (int64 n, int64 seed, int64[3] x) => (int64[] last, int64[] all) <int64 a = {48271}, int64 m = {2147483647}> {
        last, all = Loop(n, "", seed) <body = b (int64 i, bool c, int64 k) => (bool d, int64 next, int64[3] row) {
            d = Identity(c)
            wide = Mul(k, a)
            next = Mod(wide, m)
            row = Add(x, wide)
        }>
    }""",
    [9, 7, np.int64([1, -2, 2**40])],
    [3, -100000, np.int64([1, 2, 3])],
)
case(
    "a-host-count-that-is-also-data",
    """g (int64[2] n, int64[2] x) => (int64[] y, int64[] z, float[] f) <int64[2] m = {7, 7}> {
        square = Mul(n, n)
        cube = Mul(square, n)
        shape = Mod(cube, m)
        y = ConstantOfShape<value = int64[1] {3}>(shape)
        z = Add(cube, x)
        f = Cast<to = 1>(cube)
    }""",
    *([np.int64(n), np.int64([1, 2])] for n in ([2, 3], [100001, 5], [-70001, 2000000])),
)
case(
    "sequence-built-in-a-loop",
    """g (int64 n, float[9] x) => (float[] y) <int64[1] first = {0}> {
        empty = SequenceEmpty()
        parts = Loop(n, "", empty) <body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {
            d = Identity(c)
            from = Unsqueeze(i, first)
            end = Shape(x)
            part = Slice(x, from, end)
            t = SequenceInsert(s, part)
        }>
        y = ConcatFromSequence<axis = 0>(parts)
    }""",
    [4, normal(9)],
    [1, normal(9)],
)
case(
    "sequence-map",
    """g (float[n, 2] x, float[2] z) => (float[] y) {
        rows = SplitToSequence(x)
        mapped = SequenceMap(rows, z, rows) <body = b (float[] a, float[] c, float[] e) => (float[] r) {
            p = Mul(a, c)
            r = Add(p, e)
        }>
        y = ConcatFromSequence<axis = 1>(mapped)
    }""",
    [normal(3, 2), normal(2)],
    [normal(1, 2), normal(2)],
)
for length in ("4", "n"):
    case(
        f"scan-of-{length}-with-axes-and-directions",
        f"""g (float[2] start, float[{length}, 2] x, float[2, {length}] z) => (float[] last, float[] p, float[] q) {{
            last, p, q = Scan(start, x, z) <num_scan_inputs = 2, scan_input_axes = [0, -1], scan_input_directions = [0, 1],
                scan_output_axes = [1, 0], scan_output_directions = [0, 1],
                body = b (float[2] s, float[2] a, float[2] c) => (float[2] t, float[2] u, float[2] v) {{
                    m = Mul(s, a)
                    t = Add(m, c)
                    u = Neg(t)
                    v = Sub(a, c)
                }}>
        }}""",
        *([normal(2), normal(n, 2), normal(2, n)] for n in ([4] if length == "4" else [4, 1, 37])),
    )
case(
    "scan-of-opset-8-with-lengths",
    """g (int64[2] lengths, float[2, 3] start, float[2, 4, 3] x) => (float[] last, float[] all) {
        last, all = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[3] s, float[3] a) => (float[3] t, float[3] u) { t = Add(s, a) u = Mul(t, a) }>
    }""",
    *([np.int64(lengths), normal(2, 3), normal(2, 4, 3)] for lengths in ([4, 4], [2, 3])),
    opset=8,
)
case(
    "nested-functions-with-attributes",
    """g (float[3] x, bool c) => (float[] y, float[] z) {
        y = local.Outer<slope = 0.5>(x, c)
        z = local.Leaky(x)
    }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Outer <slope> (x, c) => (y) {
        t = local.Leaky<rate: float = @slope>(x)
        y = If(c) <then_branch = a () => (float[] p) { p = Elu<alpha: float = @slope>(t) },
                   else_branch = b () => (float[] q) { q = Neg(t) }>
    }
    <domain: "local", opset_import: ["": 21]>
    Leaky <rate: float = 0.25> (x, top) => (y) {
        t = LeakyRelu<alpha: float = @rate>(x)
        y = Clip(t, "", top)
    }""",
    [-np.abs(X), True],
    [-np.abs(X), False],
)


@pytest.mark.parametrize("backend", ["reference", "gpu", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_matches_onnxruntime(tmp_path, name, backend):
    text, opset, runs = CASES[name]
    assert_matches_onnxruntime(tmp_path, parse(text, opset), runs, backend)


def test_nodes_are_sorted_by_what_their_subgraphs_read(tmp_path):
    model = parse("""g (float[3] x, bool c) => (float[] y) {
        y = If(c) <then_branch = t () => (float[] a) { a = Abs(inner) inner = Add(late, x) },
                   else_branch = e () => (float[] late) {}>
        late = Mul(x, x)
    }""")
    assert_gives(tmp_path, model, [[X, True], [X, False]], [[np.abs(X * X + X)], [X * X]])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            "y = If(x) <then_branch = t () => (float[] x) {}, else_branch = e () => (float[] x) {}>",
            'node "y" (If): expected one element as the condition, got the shape [3]',
        ),
        ("y = If(x) <then_branch = t () => (float[] x) {}>", 'expected a graph as attribute "else_branch"'),
        (
            'y = Loop(n, "") <body = b (int64 i, bool c) => (bool c, int64[] r) { r = Range(i, n, n) s = Neg(r) }>\n'
            'z = Loop(n, "", x) <body = b (int64 i, bool c) => (bool c, float[] x) {}>',
            'node "z" (Loop): expected 3 inputs of body, got 2',
        ),
        (
            'y = Loop(n, "") <body = b (int64 i, bool c) => (bool c, int64[] r) <int64 one = {1}> { r = Range(i, n, one) }>',
            "a scan output changes its type or shape",
        ),
    ],
)
def test_unsound_control_flow_is_refused(tmp_path, nodes, message):
    assert message in refusal(tmp_path, parse(f"g (float[3] x) => (float[] y) <int64 n = {{3}}> {{ {nodes} }}"), [X])
