"""ONNX's own test runner, through the wheel. It passes but for the cases that the command does not pass either."""

import re
import warnings

import pytest
from kiln_onnx import Error, backend
from onnx.backend.test import BackendTest
from suite_exceptions import CORRECTED, MISSING_EPSILON, NOISY, RANDOM, REFUSED, SATURATING

with warnings.catch_warnings(action="ignore"):
    RUNNER = BackendTest(backend)
# The others download their models.
KINDS = ("Node", "Simple", "PyTorchConverted", "PyTorchOperator")
DIFFERING = "|".join([f"test_({RANDOM}|{CORRECTED})", *SATURATING, *NOISY, MISSING_EPSILON])


def problem_with(case, name, device):
    refusal = next((error for pattern, error in REFUSED.items() if re.fullmatch(f"test_({pattern})", name)), None)
    try:
        getattr(case(), f"{name}_{device}")()
    except Error as error:
        return None if refusal and re.search(refusal, str(error)) else f"{name}: {error}"
    except AssertionError as error:
        return None if re.fullmatch(DIFFERING, name) else f"{name}: {error}"
    return f"{name}: was not refused" if refusal else None


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_runner_passes(device):
    assert backend.supports_device(device.upper())
    cases = [RUNNER.test_cases[f"OnnxBackend{kind}ModelTest"] for kind in KINDS]
    tests = [(case, name.removesuffix("_cpu")) for case in cases for name in dir(case) if name.endswith("_cpu")]
    assert len(tests) > 1800
    problems = [problem for case, name in tests if (problem := problem_with(case, name, device))]
    assert not problems, "\n".join(problem[:300] for problem in problems)
