"""The node tests of the newest ONNX. Every case passes, or is listed here with the reason why not."""

import re
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import pytest
from casekit import BACKENDS, kiln_test, onnx_reference
from onnx import numpy_helper
from onnx_cases import write_data
from suite_exceptions import NOISY, RANDOM, REFUSED, matches

# The GPU runs these in the suite of the installed ONNX, and a software adapter takes minutes over them.
EARLIER = {folder.name for folder in (Path(sysconfig.get_path("purelib")) / "onnx/backend/test/data/node").iterdir()}

# ONNX 1.21 and ONNX Runtime agree on other results. The casts are out of range, which the standard leaves undefined.
DISPUTED = r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True|cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?"
# These store the results of the operator, which its expansion rounds to 0.
UNREACHABLE = r"logsoftmax_small_log_probability_.*_expanded.*"
# These store results that were rounded after each step. Kiln computes in float32, so they are checked in that.
ROUNDED = r"attention_.*_bf16(_expanded)?"


def arrays(values):
    return [numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value for value in values]


def write(root, case, model=None, data_sets=None):
    folder = root / case.name
    folder.mkdir()
    onnx.save(model or case.model, folder / "model.onnx")
    data_sets = [(arrays(inputs), arrays(outputs)) for inputs, outputs in data_sets or case.data_sets]
    if any(matches(pattern, folder) for pattern in REFUSED):
        # An output that is no tensor fails the run, and such an input the load.
        data_sets = [([a for a in data_sets[0][0] if isinstance(a, np.ndarray | np.generic)], [])]
    write_data(folder, *zip(*data_sets), case.rtol, case.atol)
    return folder


def is_right(folder, outcome):
    if error := next((error for pattern, error in REFUSED.items() if matches(pattern, folder)), None):
        return outcome.verdict == "REFUSED" and re.search(error, outcome.detail)
    if matches("|".join([RANDOM, DISPUTED, UNREACHABLE, ROUNDED]), folder) or folder.name in NOISY:
        return outcome.verdict != "REFUSED"
    return outcome.verdict == "ok"


def assert_all_pass(folders, backend):
    outcomes = kiln_test(folders, backend)
    assert len(outcomes) == len(folders) > 0
    assert not {name: outcome for name, outcome in outcomes.items() if outcome.verdict != "ok"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_suite(backend, cases, tmp_path):
    folders = [write(tmp_path, case) for case in cases if backend != "gpu" or case.name not in EARLIER]
    assert len(folders) > 500
    outcomes = kiln_test([tmp_path], backend)
    assert not {folder.name: outcomes[folder.name] for folder in folders if not is_right(folder, outcomes[folder.name])}


@pytest.mark.parametrize("backend", BACKENDS)
def test_bfloat16_attention_is_that_of_float32_rounded_once(backend, cases, tmp_path):
    folders = []
    for case in cases:
        if matches(ROUNDED, Path(case.name)) and not case.name.endswith("_expanded"):
            ((inputs, (stored,)),) = case.data_sets
            wide = {
                v.name: a.astype(np.float32) if a.dtype == stored.dtype else a
                for v, a in zip(case.model.graph.input, inputs)
            }
            ((result,),) = onnx_reference(case.model, [wide])
            folders.append(write(tmp_path, case, data_sets=[(inputs, [result.astype(stored.dtype)])]))
    assert_all_pass(folders, backend)
