"""Convolutions and pools with drawn attributes, against ONNX Runtime."""

import numpy as np
from casekit import SLOW_ON_GPU, Case, Draw, attributes, check_cases, f32, i64

draw = Draw()
normal = draw.normal
CASES = {}


def window():
    """Input sizes, and attributes whose window fits them."""
    rank = draw.pick(1, 2, 2, 2, 3)
    kernel, strides = draw.sizes(1, 4, rank), draw.sizes(1, 3, rank)
    auto_pad = draw.pick(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    dilations = None if auto_pad else draw.sizes(1, 2, rank)
    pads = None if auto_pad else [draw.sizes(0, k - 1, 1)[0] for k in kernel * 2]
    if auto_pad:
        strides = [min(s, k) for s, k in zip(strides, kernel)]
    given = {"kernel_shape": kernel, "strides": strides, "auto_pad": auto_pad, "dilations": dilations, "pads": pads}
    return draw.sizes(7, 10, rank), given


def two_runs(channels, sizes):
    return [{"x": normal(2, channels, *sizes)}, {"x": normal(2, channels, *(size + 1 for size in sizes))}]


for i in range(16):
    (sizes, given), (groups, inputs, outputs) = window(), draw.sizes(1, 3, 3)
    weights = {"w": normal(groups * outputs, inputs, *given["kernel_shape"]), "b": normal(groups * outputs)}
    body = f"y = Conv{attributes(group=groups, **given)}(x, w{draw.pick('', ', b')})"
    CASES[f"Conv-{i}"] = Case(body, *two_runs(groups * inputs, sizes), weights=weights)

for i in range(24):
    (sizes, given), (groups, inputs, outputs) = window(), draw.sizes(1, 3, 3)
    if not given["auto_pad"]:
        given["output_padding"] = [draw.sizes(0, stride - 1, 1)[0] for stride in given["strides"]]
    weights = {"w": normal(groups * inputs, outputs, *given["kernel_shape"]), "b": normal(groups * outputs)}
    body = f"y = ConvTranspose{attributes(group=groups, **given)}(x, w{draw.pick('', ', b')})"
    CASES[f"ConvTranspose-{i}"] = Case(body, *two_runs(groups * inputs, [size - 3 for size in sizes]), weights=weights)

for name, given in {
    "shape": {"strides": [2, 2], "output_shape": [8, 10]},
    "shape-upper": {"strides": [2, 2], "output_shape": [8, 10], "auto_pad": "SAME_UPPER"},
    "same-sparse": {"strides": [4, 4], "auto_pad": "SAME_UPPER"},
    "pads-past-stride": {"strides": [2, 2], "pads": [3, 2, 1, 4]},
}.items():
    body = f"y = ConvTranspose{attributes(**given)}(x, w)"
    CASES[f"ConvTranspose-{name}"] = Case(body, {"x": normal(1, 2, 4, 5)}, weights={"w": normal(2, 3, 3, 3)})

for i in range(12):
    sizes, given = window()
    given["ceil_mode"] = 0 if given["auto_pad"] else draw.pick(0, 1, 1)
    runs = two_runs(2, sizes)
    body = f"y, i = MaxPool{attributes(storage_order=draw.pick(0, 1), **given)}(x)"
    CASES[f"MaxPool-{i}"] = Case(body, *runs, outputs="y, i")
    CASES[f"AveragePool-{i}"] = Case(f"y = AveragePool{attributes(count_include_pad=i % 2, **given)}(x)", *runs)
    CASES[f"LpPool-{i}"] = Case(f"y = LpPool{attributes(p=1 + i % 3, **given)}(x)", *runs)

CASES["MaxPool-int8"] = Case(
    "y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)", {"x": draw.integers(-128, 0, 1, 3, 5, 5, dtype=np.int8)}
)
CASES["DeformConv"] = Case(
    "y = DeformConv<group=2, offset_group=2, strides=[2,1], pads=[1,0,1,2], dilations=[1,2]>(x, w, o, b, m)",
    {"x": normal(2, 4, 6, 5), "o": normal(2, 24, 3, 5) * 2, "m": normal(2, 12, 3, 5)},
    weights={"w": normal(6, 2, 3, 2), "b": normal(6)},
)
CASES["Col2Im"] = Case(
    "y = Col2Im<strides=[2,1], pads=[1,0,1,2], dilations=[1,2]>(x, image, block)",
    {"x": normal(2, 12, 15)},
    weights={"image": i64(6, 5), "block": i64(3, 2)},
)

x, weights = {"x": normal(1, 3, 6, 7)}, {"w": normal(5, 3, 3, 3), "b": normal(5)}
for name, parameters in [("Relu", None), ("LeakyRelu", [0.2]), ("Clip", [-1.0, 0.5]), ("HardSigmoid", [0.3, 0.4])]:
    body = f"y = com.microsoft.FusedConv{attributes(activation=name, activation_params=parameters)}(x, w, b, z)"
    CASES[f"FusedConv-{name}"] = Case(body, {**x, "z": normal(1, 5, 4, 5)}, weights=weights)
CASES["NhwcConv"] = Case(
    "y = com.microsoft.NhwcConv<pads=[1,0,1,0], strides=[2,1]>(x, w, b)",
    {"x": normal(2, 6, 7, 3)},
    weights={"w": normal(5, 3, 2, 3), "b": normal(5)},
    same_as="""p = Transpose<perm=[0,3,1,2]>(x) q = Transpose<perm=[0,3,1,2]>(w)
               c = Conv<pads=[1,0,1,0], strides=[2,1]>(p, q, b) y = Transpose<perm=[0,2,3,1]>(c)""",
)

regions = np.float32([[0, 0, 13, 11], [2.2, 3.1, 7.7, 9.4], [-4, -3, 30, 25], [5, 5, 5, 5]])
image = normal(2, 3, 6, 7)
for i, (mode, ratio) in enumerate([("avg", 0), ("avg", 2), ("max", 0), ("max", 3)] * 2):
    transform = ["half_pixel", "output_half_pixel"][i // 4]
    given = attributes(
        mode=mode,
        sampling_ratio=ratio,
        coordinate_transformation_mode=transform,
        spatial_scale=0.5,
        output_height=3,
        output_width=2,
    )
    CASES[f"RoiAlign-{i}"] = Case(f"y = RoiAlign{given}(x, r, n)", {"x": image, "r": regions, "n": i64(1, 0, 1, 0)})
CASES["RoiAlign-10"] = Case("y = RoiAlign(x, r, n)", {"x": image, "r": regions / 2, "n": i64(1, 0, 1, 0)}, opset=10)
CASES["MaxRoiPool"] = Case(
    "y = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, r)", {"x": image, "r": np.c_[f32(1, 0, 1, 0), regions]}
)
for opset in (11, 22, 23):
    pool = attributes(kernel_shape=[2, 2], strides=[2, 2])
    CASES[f"MaxUnpool-{opset}-to-an-odd-shape"] = Case(
        f"p, i = MaxPool{pool}(x) s = Shape(x) y = MaxUnpool{pool}(p, i, s)", {"x": normal(2, 2, 9, 7)}, opset=opset
    )

test_case = check_cases(CASES, SLOW_ON_GPU)
