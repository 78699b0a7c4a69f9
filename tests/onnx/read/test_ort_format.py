"""ONNX Runtime's .ort files."""

import struct

import numpy as np
import onnxruntime
import pytest
from casekit import kiln_test
from onnx_cases import assert_gives, refusal, write_data
from ort_files import MODELS, write_ort_files


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    write_ort_files(folder := tmp_path_factory.mktemp("ort"))
    return folder


@pytest.mark.parametrize(("style", "backend"), [("", "gpu"), ("", "cpu"), (".with_runtime_opt", "reference")])
@pytest.mark.parametrize("name", MODELS)
def test_converted_models_give_the_results_of_onnx_runtime(files, tmp_path, name, style, backend):
    _, _, inputs, optimised = MODELS[name]
    converted = (files / f"{name}{style}.ort").read_bytes()
    assert style or all(word.encode() in converted for word in optimised)
    results = onnxruntime.InferenceSession(files / f"{name}.onnx").run(None, inputs)
    assert_gives(tmp_path, converted, [inputs.values()], [results], backend)


def test_a_truncated_file_is_named(files, tmp_path):
    whole = (files / "fused.ort").read_bytes()
    for length in 8, 100, len(whole) // 2, len(whole) - 200:
        assert "no sound .ort model: it is truncated" in refusal(tmp_path, whole[:length])


def test_corrupt_files_end_no_process(files, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(200):
        name = list(MODELS)[number % len(MODELS)]
        data = np.fromfile(files / f"{name}.ort", np.uint8)
        data[rng.integers(8, len(data), 3)] = rng.integers(0, 256, 3)
        (folder := tmp_path / str(number)).mkdir()
        data.tofile(folder / "model.onnx")
        write_data(folder, [MODELS[name][2].values()], [[]])
    details = [outcome.detail for outcome in kiln_test([tmp_path], "reference").values()]
    assert len(details) == 200
    assert any("no sound .ort model" in detail for detail in details)
    assert not any("internal error" in detail for detail in details)


def test_references_cannot_multiply_a_file(tmp_path):
    """Each of 20,000 imports names the same domain of 100 kB."""
    count, size = 20_000, 100_000
    # A layout with fields 0, 1 and 7 in one place. Each table is the distance back to it, and that one reference.
    layout = struct.pack("<10H", 20, 8, 4, 4, 0, 0, 0, 0, 0, 4)
    head = struct.pack("<I4s", 28, b"ORTM") + layout + struct.pack("<iIiI", 20, 4, 28, 4)
    imports = struct.pack(f"<{count + 1}I", count, *range(4 * count, 0, -4))
    domain = struct.pack("<iII", len(head) + len(imports) - 8, 4, size) + b"a" * size
    assert "refers to the same parts over and over" in refusal(tmp_path, head + imports + domain)
