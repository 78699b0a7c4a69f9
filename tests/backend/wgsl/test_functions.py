"""The shader library's functions, and the CPU's, across their whole range, against NumPy in float64."""

import math

import numpy as np
import pytest
from casekit import Case, Draw, kiln_test
from onnx_cases import write_data

draw = Draw()
magnitudes = np.exp(draw.uniform(-20, 80, 2000))
ANY = np.concatenate([magnitudes, -magnitudes, draw.uniform(-12, 12, 4000), np.float32([0, np.inf, -np.inf, np.nan])])
OTHER = draw.rng.permutation(ANY)
EXPONENTS = np.where(np.arange(ANY.size) % 2, draw.uniform(-1, 1, ANY.size), draw.integers(-1, 2, ANY.size))
ANGLES = np.concatenate([ANY, np.geomspace(1e34, 3e38, 200, dtype=np.float32)])
FUNCTIONS = {
    "Sin": (np.sin, ANGLES),
    "Cos": (np.cos, ANGLES),
    "Atan": (np.arctan, ANY),
    "Tanh": (np.tanh, ANY),
    "Erf": (np.vectorize(math.erf), ANY),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), ANY),
    "Log": (np.log, np.concatenate([ANY, draw.uniform(0.999, 1.001, 100)])),
    "Exp": (np.exp, np.concatenate([ANY, draw.uniform(-60, 88.7, 500)])),
    "Sqrt": (np.sqrt, ANY),
    "Relu": (lambda x: np.maximum(x, 0), ANY),
    "Max": (np.maximum, ANY, OTHER),
    "Mod<fmod=1>": (np.fmod, ANY, OTHER),
    "Pow": (np.power, ANY, EXPONENTS.astype(np.float32)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("backend", "instructions"), [("gpu", ""), ("cpu", ""), ("cpu", "baseline")])
def test_a_function_is_accurate_everywhere(name, backend, instructions, tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_SIMD", instructions)
    function, *arguments = FUNCTIONS[name]
    with np.errstate(all="ignore"):
        expected = function(*(a.astype(np.float64) for a in arguments)).astype(np.float32)
    inputs = dict(zip("ab", arguments))
    Case(f"y = {name}({', '.join(inputs)})", inputs, expect=[expected]).save(tmp_path / "case")
    # Near a zero of the sine, the error is that of the angle.
    write_data(tmp_path / "case", [arguments], [[expected]], 3e-5, 1e-7 if name in ("Sin", "Cos") else 1e-30)
    outcome = kiln_test([tmp_path / "case"], backend)["case"]
    assert outcome.verdict == "ok", outcome.detail


@pytest.mark.parametrize("exponent", [-0.75, 0.25, 1.0625])
def test_a_power_by_a_constant_fraction(exponent, tmp_path):
    with np.errstate(all="ignore"):
        expected = np.power(ANY.astype(np.float64), exponent).astype(np.float32)
    Case("y = Pow(a, e)", {"a": ANY}, weights={"e": np.array(exponent, np.float32)}, expect=[expected]).save(
        tmp_path / "case"
    )
    write_data(tmp_path / "case", [[ANY]], [[expected]], 3e-5, 1e-30)
    outcome = kiln_test([tmp_path / "case"], "gpu")["case"]
    assert outcome.verdict == "ok", outcome.detail


def test_division_is_correctly_rounded(tmp_path):
    with np.errstate(all="ignore"):
        is_normal = np.abs(ANY / OTHER) > 1e-37
        inputs = {"a": ANY[is_normal], "b": OTHER[is_normal]}
        expected = inputs["a"] / inputs["b"]
    Case("y = Div(a, b)", inputs, expect=[expected]).save(tmp_path / "case")
    write_data(tmp_path / "case", [inputs.values()], [[expected]], 0, 0)
    outcome = kiln_test([tmp_path / "case"], "gpu")["case"]
    assert outcome.verdict == "ok", outcome.detail


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_wide_integer_rounds_to_the_nearest_float(dtype, tmp_path):
    # At each length: ties towards an even and an odd mantissa, their neighbours, and any bits.
    ties = [((2**24 + odd) << shift) + step for odd in (1, 3) for shift in range(40) for step in (-1, 0, 1)]
    others = [int(draw.rng.integers(2**64, dtype=np.uint64)) >> shift for shift in range(64)]
    x = np.array([0, 1, 2**32 - 1, 2**32, 2**63, 2**64 - 1, *ties, *others], np.uint64)
    x = np.concatenate([x, -x]).view(dtype)
    expected = x.astype(np.float32)
    Case("y = Cast<to=1>(x)", {"x": x}, expect=[expected]).save(tmp_path / "case")
    write_data(tmp_path / "case", [[x]], [[expected]], 0, 0)
    outcome = kiln_test([tmp_path / "case"], "gpu")["case"]
    assert outcome.verdict == "ok", outcome.detail
