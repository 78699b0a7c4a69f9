"""The attributes of old opsets, against ONNX Runtime where that runs them."""

import numpy as np
from casekit import Case, Draw, attributes, check_cases, f32

draw = Draw()
normal = draw.normal
CASES = {}

IMAGE = {"x": normal(2, 3, 4, 5) * 3 + 1}
for across in (0, 1):
    for divides in (0, 1):
        given = attributes(across_channels=across, normalize_variance=divides)
        CASES[f"MeanVarianceNormalization-8-{across}-{divides}"] = Case(
            f"y = MeanVarianceNormalization{given}(x)", IMAGE, opset=8
        )

STATISTICS = {"s": normal(3), "b": normal(3), "m": normal(3), "v": draw.uniform(1, 2, 3)}
TRAINING = "y, m1, v1, m2, v2 = BatchNormalization(x, s, b, m, v)"
training = Case(TRAINING, IMAGE, weights=STATISTICS, opset=9)
CASES["BatchNormalization-9-trains-with-unused-outputs"] = training
CASES["BatchNormalization-6-trains"] = Case(
    "y = BatchNormalization<is_test=0>(x, s, b, m, v)", IMAGE, weights=STATISTICS, opset=6, expect=training.results()[0]
)
CASES["BatchNormalization-7-cannot-train-each-feature"] = Case(
    TRAINING.replace("(", "<spatial=0>("), IMAGE, weights=STATISTICS, opset=7, error='"spatial": expected 1 in training'
)
# What is kept is scaled by 4, and among so many elements some are kept and some are not.
CASES["Dropout-6-trains"] = Case(
    "d = Dropout<is_test=0, ratio=0.75>(x) low = ReduceMin(d) high = ReduceMax(d)",
    {"x": np.ones(500, np.float32)},
    outputs="low, high",
    opset=6,
    expect=[f32(0), f32(4)],
)
CASES["flag-of-2"] = Case("y = ReduceMax<keepdims=2>(x)", IMAGE, error='"keepdims": expected 0 or 1, got 2')

x = IMAGE["x"]
for name, (node, result) in {
    "Concat": ("Concat(x, x)", np.concatenate([x, x], 1)),
    "Pad": ("Pad<paddings=[0,0,1,0,0,0,0,2]>(x)", np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)])),
    "Reshape": ("Reshape<shape=[0,-1]>(x)", x.reshape(2, -1)),
}.items():
    CASES[f"{name}-1"] = Case(f"y = {node}", IMAGE, opset=1, expect=[result])

test_case = check_cases(CASES)
