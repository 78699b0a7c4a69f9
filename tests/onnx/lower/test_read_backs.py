"""Counts that do not depend on one another come back in one read."""

import re

import numpy as np
import pytest
from casekit import Case, Draw, check_cases, i64
from onnx_cases import kiln

draw = Draw()
# The counts are many, none and one, in turn.
RUNS = [{"x": draw.uniform(0, 1, 9), "z": np.float32(np.arange(9) < count)} for count in (5, 0, 1)]
WEIGHTS = {"half": np.float32(0.5), "two": i64(2), "yes": np.array(True)}


def masked(result: str, values: str, by: str) -> str:
    """As PyTorch exports `values[by]`."""
    return f"n{result} = NonZero({by}) t{result} = Transpose(n{result}) {result} = GatherND({values}, t{result}) "


MASKS = "p = Greater(x, half) q = Greater(z, half) "
BOTH = masked("a", "x", "p") + masked("b", "x", "q")
# With the reads of each.
BODIES = {
    "independent": (1, MASKS + BOTH + "c = Compress(z, p) y = Concat<axis=0>(a, b, c)"),
    "one-mask-twice": (1, MASKS + masked("a", "x", "q") + masked("b", "z", "q") + "y = Add(a, b)"),
    "two-chains": (
        2,
        MASKS
        + masked("a", "x", "p")
        + masked("c", "a", "a")
        + masked("b", "x", "q")
        + masked("d", "b", "b")
        + "y = Concat<axis=0>(c, d)",
    ),
    "one-in-a-branch": (
        2,
        MASKS
        + masked("a", "x", "q")
        + f"""b = If(yes) <then_branch = t () => (float[] c) {{ {masked("c", "z", "q")} }},
                           else_branch = e () => (float[] d) {{ d = Neg(x) }}>
              y = Concat<axis=0>(a, b)""",
    ),
    "in-a-loop": (
        2,
        f"""y = Loop(two, yes, x) <body = step (int64 i, bool go, float[9] s) => (bool on, float[9] next) {{
            on = Identity(go) p = Greater(s, half) q = Greater(z, half) {BOTH}
            c = Concat<axis=0>(a, b) sum = ReduceSum(c) next = Sub(sum, s) }}>""",
    ),
}
CASES = {name: Case(body, *RUNS, weights=WEIGHTS) for name, (_, body) in BODIES.items()}

test_results = check_cases(CASES)


def report_of(name, folder):
    CASES[name].save(folder)
    return kiln("inspect", folder / "model.onnx", *CASES[name].input_flags(folder))


@pytest.mark.parametrize("name", CASES)
def test_a_run_waits_once_for_each_round(name, tmp_path):
    assert f"read-backs: {BODIES[name][0]};" in report_of(name, tmp_path)


def test_a_mask_is_counted_once_and_its_indices_need_no_check(tmp_path):
    report = report_of("one-mask-twice", tmp_path)
    assert len(re.findall(r"^ *\d+ +scan ", report, re.M)) == 1
    assert "IndexCheck" not in report
