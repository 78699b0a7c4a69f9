"""Resize and GridSample with drawn attributes, against ONNX Runtime."""

import itertools

import numpy as np
from casekit import Case, Draw, attributes, check_cases, f32, i64

draw = Draw()
normal = draw.normal
CASES = {}
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = {
    **{name: {"nearest_mode": name} for name in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")},
    "linear": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
    "cubic-inside": {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    "linear-antialias": {"mode": "linear", "antialias": 1},
    "cubic-antialias": {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
}

for transform, (name, given) in itertools.product(TRANSFORMS, FILTERS.items()):
    resize = f"y = Resize{attributes(coordinate_transformation_mode=transform, **given)}"
    x = {"x": normal(1, 2, *draw.sizes(5, 12, 2))}
    opset = 19 if transform == "half_pixel_symmetric" else 18
    scales = f32(1, 1, draw.pick(0.25, 0.5, 0.6, 0.75, 1 / 3), draw.pick(0.5, 1, 1.5, 1.7, 2, 3))
    CASES[f"{transform}-{name}-scales"] = Case(f'{resize}(x, "", s)', x, weights={"s": scales}, opset=opset)
    sizes = i64(1, 2, *draw.sizes(1, 20, 2))
    CASES[f"{transform}-{name}-sizes"] = Case(f'{resize}(x, "", "", s)', x, weights={"s": sizes}, opset=opset)

x = {"x": normal(1, 2, 5, 8)}
for mode in ("nearest", "linear"):
    up, down = {"s": f32(1, 1, 2, 1.5)}, {"s": f32(1, 1, 0.6, 0.75)}
    CASES[f"Upsample-7-{mode}"] = Case(f'y = Upsample<mode="{mode}", scales=[1.0,1.0,2.0,1.5]>(x)', x, opset=7)
    CASES[f"Upsample-9-{mode}"] = Case(f'y = Upsample<mode="{mode}">(x, s)', x, weights=up, opset=9)
    CASES[f"Resize-10-{mode}"] = Case(f'y = Resize<mode="{mode}">(x, s)', x, weights=down, opset=10)
    CASES[f"crop-{mode}"] = Case(
        f'y = Resize<mode="{mode}", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0>(x, r, "", s)',
        x,
        weights={"r": f32(0, 0, -0.2, 0.3, 1, 1, 0.7, 1.3), "s": i64(1, 2, 6, 5)},
    )
    CASES[f"volume-{mode}"] = Case(
        f'y = Resize<mode="{mode}">(x, "", s)', {"x": normal(1, 2, 3, 4, 5)}, weights={"s": f32(1, 1, 2, 0.5, 2)}
    )
    CASES[f"like-another-{mode}"] = Case(
        f's = Shape(like) y = Resize<mode="{mode}">(x, "", "", s)',
        *({"x": normal(1, 2, n, n + 1), "like": normal(1, 2, 2 * n + 1, 2 * n + 2)} for n in (3, 4, 7)),
    )
# Sizes with a common factor put positions exactly on ties, where the rounding of a float32 scale decides.
ties = [
    {"x": np.arange(factor * a, dtype=np.float32), "like": np.zeros(factor * b, np.float32)}
    for factor, a, b in itertools.product((2, 12), range(1, 14, 3), (1, 3, 9, 11, 23, 41))
]
for transform, rounding in itertools.product(("asymmetric", "half_pixel"), list(FILTERS)[:4]):
    given = attributes(coordinate_transformation_mode=transform, nearest_mode=rounding)
    CASES[f"ties-{transform}-{rounding}"] = Case(f's = Shape(like) y = Resize{given}(x, "", "", s)', *ties)
# One plan serves all lengths, whether the scale is no short fraction or is computed from sizes.
lengths = [{"x": normal(1, 1, 2, n), "like": normal(n * 5 // 7 + n % 4 * 9)} for n in (33, 10, 30, 57, 300, 901, 90)]
RATIO = """a = Shape(like) b = Shape<start=3>(x) af = Cast<to=1>(a) bf = Cast<to=1>(b) r = Div(af, bf)
           s = Concat<axis=0>(ones, r)"""
for number, (name, given) in enumerate(FILTERS.items()):
    transform = [name for name in TRANSFORMS if name != "half_pixel_symmetric"][number % 4]
    resize = f'y = Resize{attributes(coordinate_transformation_mode=transform, **given)}(x, "", s)'
    scales = f32(1, 1, 1, draw.pick(1 / 3, 0.7, 1.3))
    CASES[f"any-length-{name}"] = Case(resize, *lengths, weights={"s": scales}, plans=1)
    plans = 2 if "antialias" in name else 1
    CASES[f"any-scale-{name}"] = Case(f"{RATIO} {resize}", *lengths, weights={"ones": f32(1, 1, 1)}, plans=plans)
    given_scales = [{"x": normal(1, 1, 2, 30), "s": f32(1, 1, 1, s)} for s in (1.5, 0.7, 3, 0.31, 2, 1, 0.5, 7.77)]
    CASES[f"given-scale-{name}"] = Case(resize, *given_scales, plans=plans + 1)
for policy in ("not_larger", "not_smaller"):
    CASES[f"any-size-{policy}"] = Case(
        f'y = Resize<mode="linear", axes=[2, 3], keep_aspect_ratio_policy="{policy}">(x, "", "", s)',
        *({"x": normal(1, 2, *size)} for size in ((7, 9), (30, 11), (5, 40))),
        weights={"s": i64(12, 14)},
        plans=1,
    )
CASES["any-length-crop"] = Case(
    'y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">(x, r, "", s)',
    *lengths,
    weights={"r": f32(0, 0, 0, 0.1, 1, 1, 1, 0.8), "s": i64(1, 1, 2, 7)},
    plans=1,
)
CASES["tf_half_pixel_for_nn"] = Case(
    'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, r, s)',
    x,
    weights={"r": f32(), "s": f32(1, 1, 1.5, 0.5)},
    opset=11,
)
CASES["uint8-nearest"] = Case(
    'y = Resize(x, "", s)', {"x": draw.integers(0, 256, 1, 5, 7, 3, dtype=np.uint8)}, weights={"s": f32(1, 2, 2, 1)}
)

for mode, padding, corners in itertools.product(
    ("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)
):
    body = f"y = GridSample{attributes(mode=mode, padding_mode=padding, align_corners=corners)}(x, g)"
    CASES[f"GridSample-{mode}-{padding}-{corners}"] = Case(
        body, {"x": normal(2, 3, 4, 5), "g": normal(2, 6, 3, 2) * 1.5}
    )
CASES["GridSample-16"] = Case(
    'y = GridSample<mode="bicubic">(x, g)', {"x": normal(1, 2, 4, 5), "g": normal(1, 3, 3, 2)}, opset=16
)
for opset in (18, 19, 22):
    for mode in ("nearest", "linear", "cubic"):
        CASES[f"Resize-{opset}-{mode}-to-a-fractional-length"] = Case(
            f'y = Resize<mode="{mode}", coordinate_transformation_mode="align_corners">(x, "", s)',
            {"x": normal(1, 2, 9, 11)},
            weights={"s": f32(1, 1, 0.5, 1.7)},
            opset=opset,
        )

test_case = check_cases(CASES)
