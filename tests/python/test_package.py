"""The wheel as it is installed: its files, its types, its command, and the examples of its guide."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import kiln_onnx
import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx_cases import parse

REPOSITORY = Path(__file__).parents[2]
PACKAGE = Path(kiln_onnx.__file__).parent
KILN = Path(sys.executable).with_name("kiln")
MODEL = "g (float[batch, 3, 224, 224] pixel_values) => (float[batch, 3, 1, 1] logits) { logits = GlobalMaxPool(pixel_values) }"


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def check(folder, model, *flags, **options):
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, size_threshold=0)
    done = run(KILN, "check", folder / "model.onnx", "--json", *flags, **options)
    return done.returncode, json.loads(done.stdout)["answers"]["agrees"]


def test_it_is_a_manylinux_wheel_that_needs_nothing_of_the_checkout():
    assert "manylinux_2_34" in distribution("kiln-onnx").read_text("WHEEL")
    assert not PACKAGE.is_relative_to(REPOSITORY)
    (module,) = PACKAGE.glob("_core.*.so")
    libraries = run("ldd", module).stdout
    assert f"libwgpu_native.so => {PACKAGE}" in libraries
    assert not re.search(r"/\.env/|not found", libraries)
    # Nor may it look for drivers there.
    for library in [module, *(PACKAGE / "lib").iterdir()]:
        assert not re.search(re.escape(bytes(REPOSITORY)) + rb"/\.env/(etc|share)", library.read_bytes()), library


def test_all_parts_have_one_version():
    version = json.loads((REPOSITORY / "package.json").read_text())["version"]
    assert kiln_onnx.__version__ == run(KILN, "--version").stdout.strip() == version


def test_the_stubs_are_those_of_the_module(tmp_path):
    """KILN_UPDATE=1 rewrites them."""
    committed = REPOSITORY / "python/kiln_onnx/_core.pyi"
    stubs = committed if os.environ.get("KILN_UPDATE") else tmp_path / "_core.pyi"
    run(sys.executable, "-m", "nanobind.stubgen", "--module", "kiln_onnx._core", "--output-file", stubs, check=True)
    for ruff in (["check", "--select=I", "--fix"], ["format"]):
        run("ruff", *ruff, "--config", REPOSITORY / "pyproject.toml", stubs, check=True)
    assert stubs.read_text() == committed.read_text() == (PACKAGE / "_core.pyi").read_text()
    assert (PACKAGE / "py.typed").exists()


def test_the_guides_examples_run(tmp_path):
    onnx.save(parse(MODEL), tmp_path / "model.onnx")
    (tmp_path / "decoder.onnx").write_bytes((REPOSITORY / "build/families/optimum-llama/model.onnx").read_bytes())
    listings = re.findall(r"^```python\n(.*?)^```", (REPOSITORY / "docs/guide/python.md").read_text(), re.M | re.S)
    done = run(sys.executable, "-c", "".join(listings), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "(1, 3, 1, 1)" in done.stdout and "GFLOP/s" in done.stdout


def test_the_command_runs_on_the_cpu_without_a_gpu(tmp_path):
    onnx.save(parse(MODEL), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.full((1, 3, 224, 224), 2))
    no_gpu = os.environ | {"VK_DRIVER_FILES": "/absent"}
    done = run(KILN, "run", "model.onnx", "-i", "x.npy", cwd=tmp_path, env=no_gpu)
    assert "no GPU was found, so the CPU back end is used" in done.stderr
    assert "float32[1,3,1,1]: 2, 2, 2" in done.stdout
    assert run(KILN, "run", "model.onnx", "--backend", "gpu", cwd=tmp_path, env=no_gpu).returncode == 1


@pytest.mark.parametrize("backend", ["gpu", "cpu"])
def test_check_compares_with_onnxruntime(tmp_path, backend):
    status, answer = check(tmp_path, parse(MODEL), "--backend", backend)
    assert (status, answer["summary"]) == (0, "every output is within 0.003 of onnxruntime's")


def test_check_does_not_fail_a_published_model_whose_quantisation_drifts():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    done = run(KILN, "check", path)
    assert done.returncode == 0, done.stdout
    assert re.search(r"^(ok|warning) +agrees: .* of onnxruntime's$", done.stdout, re.M)


def test_check_names_the_first_node_that_differs(tmp_path):
    # An onnxruntime with one wrong operator.
    (tmp_path / "sitecustomize.py").write_text(
        """import onnxruntime
real = onnxruntime.InferenceSession
onnxruntime.InferenceSession = lambda model, *rest, **named: real(model.replace(b"Sinh", b"Cosh"), *rest, **named)"""
    )
    model = parse("""g (float[n, 4] x) => (float[n, 4] y) <float[4] w = {1, 2, 3, 4}>
        { a = Mul(x, w)  b = Relu(a)  c = Sigmoid(b)  d = Sinh(c)  e = Add(d, a)  f = Neg(e)  y = Mul(f, w) }""")
    status, answer = check(tmp_path, model, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (status, answer["verdict"]) == (1, "FAILED")
    assert answer["details"][-1].startswith('the first node that differs is Sinh d, at its result "d": float32[1,4]')


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("g (float[4, 4] x) => (float[4, 4] y) { r = RandomNormalLike(x)  y = Add(r, x) }", "other random numbers"),
        ("g (int16[4] x) => (int16[4] y) <int64 axis = {0}> { y = CumSum(x, axis) }", "onnxruntime cannot run it"),
    ],
)
def test_check_takes_the_reference_where_onnxruntime_cannot_judge(tmp_path, text, reason):
    status, answer = check(tmp_path, parse(text))
    assert status == 0 and "the reference back end's" in answer["summary"] and reason in answer["details"][-1]
