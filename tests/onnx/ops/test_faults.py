"""The kinds of fault that GPU runtimes are prone to."""

import fault_cases
import numpy as np
from casekit import Case, Draw, check_cases, f32, i64

draw, h = Draw(), np.float16
normal, uniform = draw.normal, draw.uniform
CASES = dict(fault_cases.CASES)

# Float16 data whose sums, squares or positions do not fit float16.
large = uniform(200, 400, 2, 4, 24, 24).astype(h)
ones, zeros = np.ones(4, h), np.zeros(4, h)
for name, body, weights in [
    ("ReduceMean", "y = ReduceMean(x)", {}),
    ("ReduceL2", "y = ReduceL2(x)", {}),
    ("ReduceLogSum", "y = ReduceLogSum(x)", {}),
    ("ReduceLogSumExp", "y = ReduceLogSumExp(x)", {}),
    ("GlobalAveragePool", "y = GlobalAveragePool(x)", {}),
    ("GlobalLpPool", "y = GlobalLpPool(x)", {}),
    ("AveragePool", "y = AveragePool<kernel_shape=[20,20]>(x)", {}),
    ("LpNormalization", "y = LpNormalization(x)", {}),
    ("LRN", "y = LRN<size=3>(x)", {}),
    ("Softmax", "y = Softmax(x)", {}),
    ("LogSoftmax", "y = LogSoftmax(x)", {}),
    ("LayerNormalization", "y = LayerNormalization(x, s)", {"s": np.ones(24, h)}),
    ("SimplifiedLayerNormalization", "y = SimplifiedLayerNormalization(x, s)", {"s": np.ones(24, h)}),
    ("GroupNormalization", "y = GroupNormalization<num_groups=2>(x, s, b)", {"s": ones, "b": zeros}),
]:
    CASES[f"f16-{name}"] = Case(body, {"x": large}, weights=weights)
CASES["f16-Gemm-scaled-down"] = Case("y = Gemm<transB=1, alpha=0.0001>(x, x)", {"x": large[0, 0]})
CASES["f16-CumSum"] = Case("y = CumSum(x, a)", {"x": np.ones(5000, h)}, weights={"a": np.int64(0)})
CASES["f16-ArgMax-far"] = Case("y = ArgMax(x)", {"x": (np.arange(5000) == 4097).astype(h)})
CASES["f16-Resize-long"] = Case(
    'y = Resize<mode="linear">(x, "", "", s)', {"x": normal(1, 1, 1, 3000).astype(h)}, weights={"s": i64(1, 1, 1, 6000)}
)
CASES["f16-Attention-large-products"] = Case(
    "y = Attention<scale=0.00001>(q, q, v)", {"q": large, "v": normal(2, 4, 24, 8).astype(h)}, opset=23
)
CASES["f16-Cast-rounds"] = Case(
    "h = Cast<to=10>(x) y = Cast<to=1>(h)", {"x": f32(2049, 1e5, 1e-8)}, expect=[f32(2048, np.inf, 0)]
)

# Arguments for which a shader's built-in is inexact or undefined. Float64 arithmetic is the oracle.
wide = f32(-1e30, -1000, -89, -20.5, -1, -1e-4, -1e-20, 0, 1e-20, 1e-4, 0.5, 20.5, 89, 1000, 1e30)
unit = f32(-1, -0.99999, -0.5, -1e-6, 0, 1e-6, 0.5, 0.99999, 1)
angles = f32(-1000, -100, -4, 0, 1e-3, 3, 50, 1000)
with np.errstate(all="ignore"):
    for name, function, x in [
        ("Sinh", np.sinh, wide),
        ("Cosh", np.cosh, wide),
        ("Tanh", np.tanh, wide),
        ("Asinh", np.arcsinh, wide),
        ("Atan", np.arctan, wide),
        ("Acosh", np.arccosh, f32(1, 1.00001, 2, 1e20, 3e38)),
        ("Asin", np.arcsin, unit),
        ("Acos", np.arccos, unit),
        ("Atanh", np.arctanh, unit),
        ("Sin", np.sin, angles),
        ("Cos", np.cos, angles),
        ("Tan", np.tan, angles),
        ("Softplus", lambda x: np.logaddexp(x, 0), wide),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), wide),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(x, 0)), wide),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x), wide),
        ("Round", np.rint, f32(-2.5, -0.5, 0.5, 1.5, 8388609, 0.49999997)),
    ]:
        CASES[f"range-{name}"] = Case(f"y = {name}(x)", {"x": x}, expect=[function(np.float64(x)).astype(np.float32)])
CASES["LogSumExp-of-nothing"] = Case("y = ReduceLogSumExp(x)", {"x": f32(-np.inf, -np.inf)}, expect=[f32(-np.inf)])
CASES["Softmax-with-infinite-mask"] = Case("y = Softmax(x)", {"x": f32(-np.inf, 1, -np.inf, 2)})

# Integers that are wide or narrow.
big = i64(-(2**62), -(2**40) - 1, -7, 0, 7, 2**31, 2**53 + 1)
for name, function in [("Mod", np.mod), ("Max", np.maximum), ("Less", np.less), ("BitwiseXor", np.bitwise_xor)]:
    divisors = i64(3, -(2**33), 2, 5, -2, 2**31, 2**53)
    CASES[f"int64-{name}"] = Case(f"y = {name}(a, b)", {"a": big, "b": divisors}, expect=[function(big, divisors)])
CASES["int64-Pow"] = Case("y = Pow(a, b)", {"a": i64(3, -2, 10), "b": i64(39, 5, 0)}, expect=[i64(3**39, -32, 1)])
CASES["int64-Range"] = Case(
    "y = Range(a, b, c)", weights={"a": np.int64(2**40), "b": np.int64(2**42), "c": np.int64(2**40)}
)
CASES["int64-CumSum"] = Case("y = CumSum(x, a)", {"x": big}, weights={"a": np.int64(0)})
CASES["int64-ArgMax"] = Case("y = ArgMax(x)", {"x": i64(2**53, 2**53 + 1, 5)})
CASES["int8-wraps"] = Case("s = Add(a, a) y = Div(s, b)", {"a": np.int8([100, -100, 5]), "b": np.int8([3, 3, -2])})

# Empty tensors and scalars.
for name, body in {
    "Softmax": "y = Softmax(x)",
    "Transpose": "y = Transpose(x)",
    "Concat": "y = Concat<axis=1>(x, x)",
    "ReduceSum": "y = ReduceSum(x)",
    "MatMul": "t = Transpose<perm=[0,2,1]>(x) y = MatMul(t, x)",
    "NonZero": "y = NonZero(x)",
    "Flatten": "y = Flatten(x)",
}.items():
    CASES[f"empty-{name}"] = Case(body, {"x": normal(2, 0, 3)})
for name in ("ReduceSum", "Transpose", "Shape", "Size", "Squeeze", "Relu"):
    CASES[f"scalar-{name}"] = Case(f"y = {name}(x)", {"x": normal()})

test_case = check_cases(CASES)
