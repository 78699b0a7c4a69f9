"""ONNX's own backend tests. Every case passes, or is listed with the reason why not."""

import re
from pathlib import Path

import onnx
import pytest
from casekit import BACKENDS, SLOW_ON_GPU, kiln_test, onnx_runtime
from onnx import numpy_helper
from onnx_cases import write_data
from suite_exceptions import CORRECTED, MISSING_EPSILON, NOISY, RANDOM, REFUSED, SATURATING, matches

DATA = Path(onnx.__file__).parent / "backend/test/data"
FOLDERS = [
    f for part in ("node", "pytorch-converted", "pytorch-operator", "simple") for f in sorted((DATA / part).iterdir())
]


def problems(outcomes, folders, backend):
    for folder in folders:
        outcome = outcomes[folder.name]
        error = next((error for pattern, error in REFUSED.items() if matches(pattern, folder)), None)
        if error:
            is_right = outcome.verdict == "REFUSED" and re.search(error, outcome.detail)
        elif matches(RANDOM, folder) or folder.name in [*SATURATING, *NOISY, MISSING_EPSILON]:
            is_right = outcome.verdict != "REFUSED"
        elif matches(CORRECTED, folder):
            is_right = outcome.verdict == "WRONG"
        else:
            is_right = outcome.verdict == "ok" and (
                "host" not in outcome.detail or (backend == "gpu" and needs_host(folder))
            )
        if not is_right:
            yield f"{outcome.verdict} {folder.name}{outcome.detail}"


def needs_host(folder):
    """Only float64 arithmetic may leave the GPU."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(folder / "model.onnx")).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    return any(value.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for value in values)


def tensors(folder, role):
    return [
        numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(folder.glob(f"*_0/{role}_*.pb"), key=number)
    ]


def number(path):
    return int(path.stem.split("_")[1])


def assert_passes(folder, model, inputs, outputs, backend, atol=1e-7):
    onnx.save(model, folder / "model.onnx")
    write_data(folder, [inputs], [outputs], 1e-3, atol)
    outcome = kiln_test([folder], backend)[folder.name]
    assert outcome.verdict == "ok", outcome.detail


@pytest.mark.parametrize("backend", SLOW_ON_GPU)
def test_suite(backend):
    assert len(FOLDERS) > 1800
    found = list(problems(kiln_test(FOLDERS, backend), FOLDERS, backend))
    assert not found, "\n".join(found)


def test_suite_with_every_size_dynamic(tmp_path):
    for folder in FOLDERS:
        model = onnx.load(folder / "model.onnx")
        weights = {weight.name for weight in model.graph.initializer}
        for value in model.graph.input:
            for size in [] if value.name in weights else value.type.tensor_type.shape.dim:
                size.Clear()
        (tmp_path / folder.name).mkdir()
        onnx.save(model, tmp_path / folder.name / "model.onnx")
        for data in folder.glob("test_data_set_*"):
            (tmp_path / folder.name / data.name).symlink_to(data)
    found = [
        line for backend in ("reference", "cpu") for line in problems(kiln_test([tmp_path], backend), FOLDERS, backend)
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("backend", BACKENDS)
def test_cases_that_onnx_has_corrected_match_onnx_runtime(backend, tmp_path):
    corrected = [folder for folder in FOLDERS if matches(CORRECTED, folder)]
    for folder in corrected:
        model, inputs = onnx.load(folder / "model.onnx"), tensors(folder, "input")
        results = onnx_runtime(model, [{value.name: a for value, a in zip(model.graph.input, inputs)}])
        (tmp_path / folder.name).mkdir()
        onnx.save(model, tmp_path / folder.name / "model.onnx")
        write_data(tmp_path / folder.name, [inputs], results)
    outcomes = kiln_test([tmp_path], backend)
    assert len(outcomes) == 12
    assert not {name: outcome.detail for name, outcome in outcomes.items() if outcome.verdict != "ok"}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", SATURATING)
def test_qlinear_matmul_saturates_where_the_stored_result_wraps(name, backend, tmp_path):
    folder = DATA / "node" / name
    inputs = tensors(folder, "input")
    # ONNX Runtime takes only float32 scales.
    wide = onnx.load(DATA / "node" / name.replace("float16", "float32") / "model.onnx")
    run = {value.name: a.astype("float32") if a.dtype.kind == "f" else a for value, a in zip(wide.graph.input, inputs)}
    assert_passes(tmp_path, onnx.load(folder / "model.onnx"), inputs, onnx_runtime(wide, [run])[0], backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", NOISY)
def test_inverse_dft_is_zero_where_the_stored_result_is_rounding_noise(name, backend, tmp_path):
    folder = DATA / "node" / name
    (stored,) = tensors(folder, "output")
    assert_passes(
        tmp_path, onnx.load(folder / "model.onnx"), tensors(folder, "input"), [stored * (abs(stored) > 1e-6)], backend
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_adam_with_the_epsilon_that_the_stored_result_used(backend, tmp_path):
    folder = DATA / "node" / MISSING_EPSILON
    model = onnx.load(folder / "model.onnx")
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("epsilon", 1e-2))
    assert_passes(tmp_path, model, tensors(folder, "input"), tensors(folder, "output"), backend)
