"""Long and wide graphs on a small stack. No pass may recurse as deep as the graph."""

import resource
import subprocess

import numpy as np
import pytest
from casekit import Case, Draw, onnx_reference
from onnx_cases import KILN

draw = Draw()
X = {"x": draw.normal(4, 16)}
WEIGHTS = {"w": draw.normal(16, 16) / 8, "b": draw.normal(16) / 100, "shape": np.array([4, 16])}


def chain(first, step, count, last="y = MatMul(@, w)", weights=WEIGHTS):
    """In a step, @ is the result of the step before, and # the number of this one."""
    steps = [step.replace("@", f"h{i}").replace("#", str(i + 1)) for i in range(count)]
    body = " ".join([f"h0 = {first}", *steps, last.replace("@", f"h{count}")])
    return Case(body, X, weights=weights, oracle=onnx_reference)


def wide(count):
    """All its products are alive at once, twice over, and each of the second lot reads the whole first."""
    parts = [f"m{i} = MatMul(x, w{i}) p{i} = Softmax(m{i})" for i in range(count)]
    readers = [f"n{i} = MatMul(all, w{i}) r{i} = ReduceMax(n{i}, zero)" for i in range(count)]
    joined = [", ".join(f"{name}{i}" for i in range(count)) for name in "pr"]
    body = f"{' '.join(parts)} all = Concat<axis=0>({joined[0]}) {' '.join(readers)} y = Sum({joined[1]})"
    weights = {"zero": np.array([0])} | {f"w{i}": draw.normal(16, 16) for i in range(count)}
    return Case(body, X, weights=weights, oracle=onnx_reference)


GATED = """m# = MatMul(@, w) a# = Add(m#, x) z# = Sigmoid(a#) r# = Mul(z#, @) n# = MatMul(r#, w) t# = Tanh(n#)
           d# = Sub(b, z#) g# = Mul(d#, t#) k# = Mul(z#, @) h# = Add(g#, k#)"""
CASES = {
    "gated-cells": lambda: chain("Tanh(x)", GATED, 1000),
    "maps-between-products": lambda: chain("MatMul(x, w)", "a# = Add(@, h0) h# = Tanh(a#)", 2000),
    "offsets": lambda: chain("MatMul(x, w)", "h# = Add(@, b)", 4000),
    "moves": lambda: chain("Tanh(x)", "t# = Transpose(@) h# = Reshape(t#, shape)", 1000),
    "work-at-load": lambda: chain(
        "Tanh(v)",
        "m# = MatMul(@, u) h# = Softmax(m#)",
        3000,
        "y = MatMul(x, @)",
        {"v": draw.normal(16, 80), "u": draw.normal(80, 80)},
    ),
    "wide": lambda: wide(700),
}


@pytest.mark.parametrize("name", CASES)
def test_large_graph(name, tmp_path):
    CASES[name]().save(tmp_path)
    done = subprocess.run(
        [KILN, "test", "--backend=cpu", "--threads=1", "--poison", tmp_path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10)),
    )
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
