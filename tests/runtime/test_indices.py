"""An index out of range fails the run with its node's name, wherever it is computed and at any size."""

import numpy as np
import onnx
import pytest
from onnx_cases import kiln, parse

BACKENDS = ["gpu", "cpu", "reference"]
# `i` is computed from reals, so only a kernel can see it. The table `t` has 5 rows of 2.
USES = {
    "Gather": "[bad] y = Gather(t, i)",
    "GatherElements": "j = Unsqueeze(i, one) [bad] y = GatherElements(t, j)",
    "GatherND": "j = Unsqueeze(i, one) [bad] y = GatherND(t, j)",
    "ScatterElements": "j = Unsqueeze(i, one) u = Unsqueeze(x, one) [bad] y = ScatterElements(t, j, u)",
    "ScatterND": 'j = Unsqueeze(i, one) u = Gather(t, safe) [bad] y = ScatterND<reduction="add">(t, j, u)',
    "second of two": "a = Gather(t, sound) [bad] b = Gather(t, i) y = Add(a, b)",
    "in a loop": 'y = Loop(many, "", t) <body = b (int64 k, bool go, float[?, 2] v) => (bool go, float[?, 2] w)'
    "{ [bad] w = Gather(t, i) }>",
}


def run(folder, use, values, backend):
    model = parse(
        "g (float[n] x) => (float[?, ?] y)"
        "<float[5, 2] t = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, int64[1] one = {1}, int64 many = {40}>"
        "{ i = Cast<to = 7>(x) safe = Sub(i, i) s = Sigmoid(x) sound = Cast<to = 7>(s) " + use + " }"
    )
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", np.asarray(values, np.float32))
    return kiln("run", folder / "model.onnx", "-i", folder / "x.npy", "--backend", backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("use", USES)
def test_every_use(tmp_path, use, backend):
    printed = run(tmp_path, USES[use], [0, 4, -5, 5, 1, 2, 3], backend)
    assert 'node "bad"' in printed and "expected indices from -5 to 4, got 5" in printed, printed


@pytest.mark.parametrize("backend", BACKENDS[:2])
@pytest.mark.parametrize("seed", range(3))
def test_one_among_many(tmp_path, seed, backend):
    random = np.random.default_rng(seed)
    values = random.integers(-5, 5, random.integers(131_073, 1_400_000)).astype(np.float32)
    assert "expected" not in run(tmp_path, USES["Gather"], values, backend)
    values[random.integers(len(values))] = bad = [-6, 2**40, -(2**33)][seed]
    assert f"got {bad}" in run(tmp_path, USES["Gather"], values, backend)
