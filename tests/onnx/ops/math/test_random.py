"""Random operators, by the moments of what they draw. Each bound is about five standard errors."""

import subprocess

import numpy as np
import onnx
import pytest
from casekit import BACKENDS, Case, f32
from onnx_cases import KILN

COUNT = 40000
ERROR = 5 / COUNT**0.5


@pytest.fixture(params=BACKENDS)
def sample(request, tmp_path):
    def run(body, outputs="y", **weights):
        case = Case(body, weights={"like": np.ones(COUNT, np.float32), **weights}, outputs=outputs)
        onnx.save(case.model(body, case.runs, case.weights), tmp_path / "model.onnx")
        command = [KILN, "run", tmp_path / "model.onnx", "--backend", request.param, "--output-dir", tmp_path]
        subprocess.run(command, check=True, capture_output=True)
        return [np.load(tmp_path / f"{name}.npy") for name in outputs.split(", ")]

    return run


def test_uniform_fills_its_range_evenly_and_independently(sample):
    y, z = sample(f"y = RandomUniform<shape=[{COUNT}], low=2.0, high=6.0>() z = RandomUniformLike(like)", "y, z")
    assert y.min() >= 2 and y.max() <= 6
    assert np.histogram(y, 10, (2, 6))[0] / COUNT == pytest.approx(0.1, abs=0.3 * ERROR)
    assert abs(np.corrcoef(y, z)[0, 1]) < ERROR
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < ERROR


@pytest.mark.parametrize("body", ["RandomNormal<shape=[200,200], {}>()", "RandomNormalLike<{}>(like)"])
def test_normal_has_its_moments(sample, body):
    standard = (sample("y = " + body.format("mean=3.0, scale=2.0"))[0] - 3) / 2
    for power, moment, spread in [(1, 0, 1), (2, 1, 1.5), (3, 0, 4), (4, 3, 10)]:
        assert np.mean(standard**power) == pytest.approx(moment, abs=spread * ERROR)


def test_a_seed_fixes_the_values(sample):
    first, second, other = (sample(f"y = RandomUniformLike<seed={seed}.0>(like)")[0] for seed in (1, 1, 2))
    assert np.array_equal(first, second)
    assert abs(np.corrcoef(first, other)[0, 1]) < ERROR


def test_bernoulli_follows_each_chance(sample):
    chances = f32(0, 0.2, 1)
    (y,) = sample("y = Bernoulli(p)", p=np.tile(chances, (COUNT, 1)))
    assert set(y.flat) == {0, 1}
    assert y.mean(0) == pytest.approx(chances, abs=0.4 * ERROR)


def test_multinomial_follows_each_row(sample):
    chances = np.float32([[0.1, 0.6, 0.3], [0.5, 0.25, 0.25]])
    (y,) = sample(f"y = Multinomial<sample_size={COUNT}>(logits)", logits=np.log(chances) + 100)
    assert np.array([np.bincount(row) for row in y]) / COUNT == pytest.approx(chances, abs=0.5 * ERROR)


def test_dropout_in_training_drops_its_ratio_and_rescales(sample):
    y, mask = sample("y, mask = Dropout(like, ratio, on)", "y, mask", ratio=np.float32(0.75), on=np.array(True))
    assert mask.mean() == pytest.approx(0.25, abs=0.45 * ERROR)
    assert np.array_equal(y, mask * 4)
