"""Rules for elementwise operators. One that is discontinuous takes only values that no kernel can have rounded."""

import math

import numpy as np
from drawn_graph import Value
from graph_builder import ALL_TYPES, BOOL, INT64, REALS, Builder, need, static
from onnx import helper, parser

SATURATING = ["Tanh", "Sigmoid", "Erf", "Softsign", "HardSigmoid", "Atan", "Sin", "Cos"]
UNBOUNDED = ["LeakyRelu", "Elu", "Selu", "Celu", "Gelu", "HardSwish", "Mish", "Softplus", "Asinh"]


def _at_least_one(g: Builder, x: Value) -> Value:
    return g.apply("Add", g.apply("Abs", x), g.number(x.dtype, 1), bound=x.bound + 1, grid=min(x.grid, 1))


def smooth(g: Builder) -> None:
    x = g.pick("f", empty=True)
    op_type = g.choice(SATURATING + UNBOUNDED)
    need(op_type not in ("Sin", "Cos") or x.bound < 1000)
    g.apply(op_type, x, bound=2 if op_type in SATURATING else 2 * x.bound + 2, grid=0, gain=2)


def guarded(g: Builder) -> None:
    x = g.pick("f", empty=True)
    if x.bound <= 3 and g.chance(0.5):
        g.apply("Exp", x, bound=math.exp(x.bound), grid=0, gain=math.exp(x.bound))
    else:
        g.apply(g.choice(["Log", "Sqrt", "Reciprocal"]), _at_least_one(g, x), grid=0)


def piecewise_linear(g: Builder) -> None:
    x = g.pick("fi", empty=True)
    op_type = g.choice(["Relu", "Relu", "Abs", "Neg", "Clip", "Identity"])
    limits = [g.choice([g.number(x.dtype, -1), None]), g.number(x.dtype, 2)] if op_type == "Clip" else []
    g.apply(op_type, x, *limits, bound=max(x.bound, 2), grid=min(x.grid, 1))


def rounding(g: Builder) -> None:
    x = g.pick("f", exact=True, empty=True)
    g.apply(g.choice(["Floor", "Ceil", "Round", "Sign"]), x, bound=x.bound + 1, grid=1)


def arithmetic(g: Builder) -> None:
    x = g.pick("fiu", empty=True)
    y = g.partner(x.dtype, g.broadcasting(x.shape))
    a, b = g.sample([x, y], 2)
    op_type = g.choice(["Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"])
    if op_type == "Mul":
        g.apply("Mul", a, b, shape=x.shape, bound=x.bound * y.bound, grid=x.grid * y.grid, bilinear=True)
    else:
        wraps = op_type == "Sub" and x.dtype.kind == "u"
        g.apply(op_type, a, b, shape=x.shape, bound=math.inf if wraps else x.bound + y.bound, grid=min(x.grid, y.grid))


def division(g: Builder) -> None:
    x = g.pick("fiu", empty=True)
    if x.is_real:
        g.apply("Div", x, _at_least_one(g, g.partner(x.dtype, g.broadcasting(x.shape))), grid=0, gain=max(x.bound, 1))
    else:
        divisor = g.choice([2, 3, 7, 16, 100]) * (g.choice([1, -1]) if x.dtype.kind == "i" else 1)
        g.apply(g.choice(["Div", "Mod"]), x, g.number(x.dtype, divisor), bound=x.bound + 100)


def comparison(g: Builder) -> None:
    x = g.pick("fiu", exact=True, empty=True)
    y = g.partner(x.dtype, g.broadcasting(x.shape))
    need(y.grid)
    g.apply(g.choice(["Less", "LessOrEqual", "Greater", "Equal"]), x, y, dtype=BOOL)


def where(g: Builder) -> None:
    x = g.pick("fiu", empty=True)
    y = g.partner(x.dtype, g.broadcasting(x.shape))
    condition = g.partner(BOOL, g.broadcasting(x.shape))
    g.apply(
        "Where",
        condition,
        *g.sample([x, y], 2),
        shape=x.shape,
        dtype=x.dtype,
        bound=max(x.bound, y.bound),
        grid=min(x.grid, y.grid),
    )


def bitwise(g: Builder) -> None:
    x = g.pick("iub", empty=True)
    op_type = g.choice(["And", "Or", "Xor", "Not"])
    others = [] if op_type == "Not" else [g.partner(x.dtype, g.broadcasting(x.shape))]
    if x.dtype.kind == "u" and g.chance(0.4):
        count = g.number(x.dtype, g.randrange(8 * x.dtype.itemsize))
        g.apply("BitShift", x, count, bound=math.inf, direction=g.choice(["LEFT", "RIGHT"]))
    else:
        g.apply(op_type if x.dtype == BOOL else f"Bitwise{op_type}", x, *others, bound=math.inf)


def cast(g: Builder) -> None:
    x = g.pick(empty=True)
    dtype = g.choice(ALL_TYPES)
    need(dtype != x.dtype)
    if x.is_real and dtype.kind != "f":
        need(x.grid and (dtype == BOOL or (dtype.kind == "i" and x.bound < 2 ** (8 * dtype.itemsize - 1) - 1)))
    wraps = dtype.kind == "u" and x.dtype.kind == "i"
    g.apply("Cast", x, dtype=dtype, bound=math.inf if wraps else x.bound, to=helper.np_dtype_to_tensor_dtype(dtype))


def quantize(g: Builder) -> None:
    x = g.pick("f", exact=True)
    dtype = np.dtype(g.choice(["int8", "uint8"]))
    g.apply("QuantizeLinear", x, g.number(x.dtype, 0.5), g.number(dtype, g.randrange(9)), dtype=dtype, bound=math.inf)


def dequantize(g: Builder) -> None:
    x = g.pick("iu", range(1, 6))
    need(x.dtype.itemsize == 1)
    axis, dtype = g.axis(x), g.choice(REALS)
    sizes = [static(x.shape[axis])] if g.chance(0.5) else []
    scale, zero = g.weight(dtype, sizes), g.weight(x.dtype, sizes)
    g.apply(
        "DequantizeLinear", x, scale, zero, dtype=dtype, bound=(x.bound + zero.bound) * 2, grid=scale.grid, axis=axis
    )


def size_as_data(g: Builder) -> None:
    x = g.pick("fi", range(1, 6), empty=True)
    axis = g.axis(x)
    size = g.apply("Shape", x, shape=g.dims(1), dtype=INT64, bound=max(x.shape[axis]), start=axis, end=axis + 1)
    need(size.bound < 128)
    size = g.apply("Cast", size, dtype=x.dtype, to=helper.np_dtype_to_tensor_dtype(x.dtype))
    g.apply("Add", x, size, bound=x.bound + size.bound, grid=min(x.grid, 1))


def loop(g: Builder) -> None:
    """Unrolled, replayed or cut at a branch on data, with whatever else is alive handed from segment to segment."""
    x = g.pick("fi", empty=True)
    nodes = "w = Neg(v)"
    if x.grid and not x.is_empty and g.chance(0.5):
        nodes = """top = ReduceMax<keepdims = 0>(v) bottom = ReduceMin<keepdims = 0>(v) depth = Neg(bottom)
            high = Greater(top, depth)
            w = If(high) <then_branch = t () => (a) { a = Neg(v) }, else_branch = e () => (b) { b = Abs(v) }>"""
    body = parser.parse_graph(f"body (int64 i, bool go, v) => (bool more, w) {{ more = Identity(go) {nodes} }}")
    count = g.feed(INT64, (), (0, 5)) if g.chance(0.5) else g.number(INT64, g.choice([0, 1, 3, 33]))
    g.apply("Loop", count, None, x, shape=x.shape, dtype=x.dtype, bound=x.bound, grid=x.grid, body=body)


WEIGHTS = {
    loop: 1,
    smooth: 5,
    guarded: 2,
    piecewise_linear: 5,
    rounding: 1,
    arithmetic: 10,
    division: 2,
    comparison: 2,
    where: 2,
    bitwise: 1,
    cast: 4,
    quantize: 1,
    dequantize: 2,
    size_as_data: 1,
}
