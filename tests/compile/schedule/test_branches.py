"""Short kernels that share a dispatch, against ONNX Runtime."""

import json

import numpy as np
import pytest
from casekit import Case, Draw, i64, kiln_test
from onnx_cases import kiln

draw = Draw()
normal = draw.normal


def inception(dtype):
    """Its sums are long and its image small, so that each convolution is split."""
    shapes = {"a": (64, 256, 1, 7), "b": (48, 256, 7, 1), "c": (36, 48, 3, 3)}
    return Case(
        """r = Relu(x) p = Conv<pads=[0,3,0,3]>(r, a) q = Conv<pads=[3,0,3,0]>(r, b) t = Relu(q)
        s = Conv<pads=[1,1,1,1]>(t, c) m = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(r)
        j = Concat<axis=1>(p, s, m) y = Conv(j, d)""",
        {"x": dtype(normal(1, 256, 9, 9))},
        weights={name: dtype(normal(*shape) / 40) for name, shape in (shapes | {"d": (5, 356, 1, 1)}).items()},
    )


OUTPUTS = Case(
    "y = Sin(x) z = Cos(u) v = Neg(w)",
    *({"x": normal(3, n), "u": normal(700 - n), "w": np.int32(normal(n, 2) * 9)} for n in (5, 0, 700)),
    outputs="y, z, v",
)
CASES = {
    "inception": inception(np.float32),
    "inception-in-float16": inception(np.float16),
    "sizes-that-change-and-vanish": OUTPUTS,
    "parts-that-share-words": Case(
        f"y = Concat<axis=0>({', '.join(f'x{i}' for i in range(9))})",
        {f"x{i}": draw.integers(0, 256, 1 + i, dtype=np.uint8) for i in range(9)},
    ),
    "updates-wait-for-their-base": Case(
        "s = Sin(u) b = Cos(x) c = ScatterND(b, i, u) y = ScatterND(c, i, v)",
        {"x": normal(40, 3), "u": normal(2, 3), "v": normal(2, 3), "i": i64(7, 30)[:, None]},
        outputs="s, y",
    ),
}


@pytest.mark.parametrize("flag", ["--device-profile=nvidia", "--default-limits"])
def test_results(flag, tmp_path):
    for name, case in CASES.items():
        case.save(tmp_path / name)
    outcomes = kiln_test([tmp_path], "gpu", flag)
    assert {name: outcome.verdict for name, outcome in outcomes.items()} == dict.fromkeys(CASES, "ok"), outcomes


def operators_of_dispatches(case, folder):
    case.save(folder)
    flags = ["--json", "--device-profile=nvidia", *case.input_flags(folder)]
    kernels = json.loads(kiln("inspect", folder / "model.onnx", *flags))["kernels"]
    return [(kernel["kind"], [node.split()[0] for node in kernel["nodes"]]) for kernel in kernels]


def test_the_report_names_the_nodes_of_all_branches(tmp_path):
    assert operators_of_dispatches(OUTPUTS, tmp_path) == [("elementwise", ["Sin", "Cos", "Neg"])]


def test_the_sums_of_parallel_convolutions_end_together(tmp_path):
    dispatches = operators_of_dispatches(CASES["inception"], tmp_path)
    kinds = [kind for kind, _ in dispatches]
    first = kinds.index("gemm")
    assert kinds[first : first + 3] == ["gemm", "gemm", "window"]
    assert "MaxPool" in dispatches[first + 2][1]
