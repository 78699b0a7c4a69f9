"""What one small model compiles to, so that a review shows what a change does. KILN_UPDATE=1 rewrites the files."""

import os
import re
from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper
from onnx_cases import kiln, normal, parse

GOLDEN = Path(__file__).parent / "golden"
CLASSIFIER = """classifier (float[16, 80] x) => (float[16, 64] y) {
    [dense] sums = MatMul(x, weights)
    [shift] shifted = Add(sums, bias)
    [relu] logits = Relu(shifted)
    [softmax] y = Softmax(logits)
}"""


@pytest.fixture
def inspect(tmp_path):
    model = parse(CLASSIFIER)
    for name, array in {"weights": normal(80, 64), "bias": normal(64)}.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(model, tmp_path / "classifier.onnx")
    return lambda *flags: kiln(
        "inspect", tmp_path / "classifier.onnx", "--default-limits", "--device-profile=nvidia", *flags
    )


def assert_golden(name, text):
    if os.environ.get("KILN_UPDATE"):
        (GOLDEN / name).write_text(text)
    assert text == (GOLDEN / name).read_text()


@pytest.mark.parametrize("name", ["trace", "inline_maps", "fuse_kernels", "plan_memory"])
def test_dump(inspect, name):
    assert_golden(f"after_{name}.txt", inspect("--after", name))


def test_shaders(inspect, tmp_path):
    inspect("--wgsl", tmp_path / "shaders")
    for shader in (tmp_path / "shaders").iterdir():
        assert_golden(shader.name, shader.read_text())
    assert {path.name for path in GOLDEN.glob("*.wgsl")} == {path.name for path in (tmp_path / "shaders").iterdir()}


def test_a_pass_that_does_not_exist(inspect):
    assert re.search('expected one of the passes trace, .*inline_maps, .*, got "inline"', inspect("--after", "inline"))


def test_the_reference_back_end_has_no_passes(inspect):
    assert "runs no passes" in inspect("--after", "trace", "--backend", "reference")
