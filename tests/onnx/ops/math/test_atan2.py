"""atan2 as PyTorch's exporters write it gives what PyTorch does, which is C's and NumPy's."""

import itertools

import numpy as np
from casekit import Case, Draw, check_cases, f32, i64

draw = Draw()
CASES = {}
CONSTANTS = {"zero": np.float32(0), "pi": np.float32(np.pi)}
NODES = {
    "slope": "Div(im, re)",
    "arc": "Atan(slope)",
    "is_above": "Greater(im, zero)",
    "above": "Add(arc, pi)",
    "below": "Sub(arc, pi)",
    "left": "Where(is_above, above, below)",
    "is_left": "Less(re, zero)",
    "y": "Where(is_left, left, arc)",
}


def exported(**changes):
    return " ".join(f"{name} = {node}" for name, node in (NODES | changes).items())


def plane(*magnitudes, dtype=np.float32):
    """Every pair of these with either sign, and some drawn points."""
    values = [sign * magnitude for magnitude in magnitudes for sign in (1.0, -1.0)]
    points = np.concatenate([list(itertools.product(values, repeat=2)), draw.normal(200, 2)]).astype(dtype)
    return {"im": points[:, 0], "re": points[:, 1]}


def recognised(name, body, point, weights=CONSTANTS):
    angles = np.arctan2(point["im"], point["re"]).astype(weights.get("like", point["im"]).dtype)
    CASES[name] = Case(body, point, weights=weights, expect=[angles])


POINTS = plane(0, 1, 2.5)
recognised("axes-and-quadrants", exported(), POINTS)
recognised("extremes", exported(), plane(0, 1e-30, 1, 3e37, np.inf, np.nan))
recognised("broadcast", exported(), {"im": f32(0, -0.0, 2)[:, None], "re": f32(-1, -0.0, 0, 3)})
recognised("float16", exported(), plane(0, 1, dtype=np.float16), {k: np.float16(v) for k, v in CONSTANTS.items()})
# The TorchScript exporter writes π as a float32 whatever the operands are.
recognised("float64", exported(), plane(0, 1, dtype=np.float64), {k: np.float64(v) for k, v in CONSTANTS.items()})
recognised("mirrored", exported(is_above="Less(zero, im)", is_left="Greater(zero, re)", above="Add(pi, arc)"), POINTS)
recognised(
    "computed-constants",
    "whole = Constant<value_int=0>() zero = Cast<to=1>(whole) wide = Constant<value=double {3.141592653589793}>()"
    f"pi = CastLike(wide, im) {exported()}",
    POINTS,
    {},
)
recognised(
    "converted-to-float16",
    exported(wide="Cast<to=1>(slope)", wide_arc="Atan(wide)", arc="Cast<to=10>(wide_arc)"),
    plane(0, 1, dtype=np.float16),
    {k: np.float16(v) for k, v in CONSTANTS.items()},
)
recognised(
    "onnxscript", exported(angle=NODES["y"], is_nan="IsNaN(angle)", y="Where(is_nan, zero, angle)"), plane(0, 1, np.inf)
)
CASES["sign-of-zero"] = Case(
    f"{exported()} inverse = Reciprocal(y) sign = Sign(inverse)",
    {"im": f32(0, -0.0, 0, -0.0), "re": f32(1, 1, 0, 0)},
    weights=CONSTANTS,
    outputs="sign",
    expect=[f32(1, -1, 1, -1)],
)

# These are no atan2, or not its result, so they compute what they say.
OFF_THE_ORIGIN = {"im": f32(0, 0, 1, -1, 2, -0.0), "re": f32(-2, 2, -1, -1, 3, -1)}
CASES["its-parts"] = Case(exported(), OFF_THE_ORIGIN, weights=CONSTANTS, outputs="left, arc")
for name, changes in {
    "other-offset": {"above": "Add(arc, three)"},
    "other-threshold": {"is_left": "Less(re, three)"},
    "other-test": {"is_above": "Greater(re, zero)"},
    "other-slope": {"slope": "Div(re, im)"},
    "other-order": {"below": "Sub(pi, arc)"},
    "truncated": {"whole": "Cast<to=6>(im)", "cut": "Cast<to=1>(whole)", "is_above": "Greater(cut, zero)"},
}.items():
    CASES[name] = Case(exported(**changes), OFF_THE_ORIGIN, weights={**CONSTANTS, "three": np.float32(3)})

# As in Kokoro's vocoder. Where all samples are negative, each term of the first bin's imaginary part is -0.
for length in (2, 4, 20, 64):
    signal = np.stack([draw.normal(200), draw.uniform(-2, -1, 200), np.zeros(200, np.float32)])
    spectra = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(signal, length, axis=1)[:, ::5])[..., [0, -1]]
    CASES[f"phase-of-the-real-bins-{length}"] = Case(
        f"""spectra = STFT(x, hop, "", length) bins = Gather<axis=2>(spectra, ends)
        re = Gather<axis=3>(bins, first) im = Gather<axis=3>(bins, second) {exported()}""",
        {"x": signal[..., None]},
        weights={**CONSTANTS, "hop": 5, "length": length, "ends": i64(0, -1), "first": 0, "second": 1},
        expect=[np.float32(np.where(spectra.real < 0, np.pi, 0))],
    )
for length in (20, 64):
    CASES[f"phase-after-a-convolution-{length}"] = Case(
        f"re = Conv(x, cosines) im = Conv(x, sines) {exported()}",
        {"x": draw.uniform(-2, -1, 1, 1, 200)},
        weights={**CONSTANTS, "cosines": np.ones((1, 1, length), "f"), "sines": np.zeros((1, 1, length), "f")},
        expect=[np.full((1, 1, 201 - length), np.pi, np.float32)],
    )

test_case = check_cases(CASES)
