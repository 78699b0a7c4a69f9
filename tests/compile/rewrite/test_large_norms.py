"""Norms that find their statistics from the sums of blocks, against arithmetic in float64."""

import json

import numpy as np
import pytest
from casekit import BACKENDS, Case, Draw, f32, i64, kiln_test
from onnx_cases import kiln

draw = Draw()
normal = draw.normal


def normalised(x, groups):
    rows = np.float64(x).reshape(len(x), groups, -1)
    with np.errstate(invalid="ignore"):
        centred = rows - rows.mean(-1, keepdims=True)
        return np.float32(centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)).reshape(x.shape)


def instance_norm(x):
    ones = np.ones(x.shape[1], np.float32)
    return Case(
        "y = InstanceNormalization(x, g, b)",
        {"x": x},
        weights={"g": ones, "b": 0 * ones},
        expect=[normalised(x, x.shape[1])],
    )


def group_norm_by_reshaping(x, groups):
    """As PyTorch exports it. The convolution puts the channels last."""
    ones = np.ones(groups, np.float32)
    return Case(
        """c = Conv(x, w) r = Reshape(c, groups) n = InstanceNormalization(r, g, b) s = Shape(x) y = Reshape(n, s)""",
        {"x": x},
        weights={"w": np.eye(x.shape[1], dtype=np.float32)[:, :, None, None], "groups": i64(0, groups, -1)}
        | {"g": ones, "b": 0 * ones},
        expect=[normalised(x, groups)],
    )


image = normal(2, 6, 70, 301)
edged, striped, odd = image / 1000, image / 1000, image.copy()
edged[..., 0] = 50
striped[..., 128] = 50
odd[0, 1, 3, 128], odd[1, 4, 9, 7] = np.inf, np.nan
ones = np.ones(6, np.float32)
CASES = {
    "groups": group_norm_by_reshaping(image, 2),
    "groups-far-from-zero": group_norm_by_reshaping(image + 300, 2),
    "groups-as-an-operator": Case(
        "y = GroupNormalization<num_groups=3>(x, g, b)",
        {"x": image},
        weights={"g": ones, "b": 0 * ones},
        expect=[normalised(image, 3)],
    ),
    "a-bright-edge": instance_norm(edged),
    "a-bright-stripe-where-the-samples-are": instance_norm(striped),
    "flat": instance_norm(np.full_like(image, 0.75)),
    "not-finite": instance_norm(odd),
    "waveform": instance_norm(normal(1, 3, 50001) + f32(0, 5, -40)[:, None]),
}


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "reference"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_results(backend, dynamic, tmp_path):
    for name, case in CASES.items():
        case.save(tmp_path / name, dynamic)
    outcomes = kiln_test([tmp_path], backend)
    assert {name: outcome.verdict for name, outcome in outcomes.items()} == dict.fromkeys(CASES, "ok"), outcomes


def test_the_statistics_take_one_pass_and_one_short_kernel(tmp_path):
    CASES["groups"].save(tmp_path)
    kernels = json.loads(kiln("inspect", tmp_path / "model.onnx", "--json", "--device-profile=nvidia"))["kernels"]
    assert [kernel["kind"] for kernel in kernels] == ["gemm", "rows", "rows", "elementwise"]
