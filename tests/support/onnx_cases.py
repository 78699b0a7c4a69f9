"""Builds cases from ONNX's text syntax, and runs them through the kiln command."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

KILN = Path(__file__).parents[2] / "build/native/kiln"
onnxruntime.set_default_logger_severity(4)


def parse(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def kiln(*arguments):
    done = subprocess.run([KILN, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout + done.stderr


def write_data(folder, runs, results, rtol=1e-5, atol=1e-5, **limits):
    (folder / "data.json").write_text(json.dumps({"rtol": rtol, "atol": atol, **limits}))
    for number, (inputs, outputs) in enumerate(zip(runs, results)):
        data = folder / f"test_data_set_{number}"
        data.mkdir(exist_ok=True)
        for role, arrays in (("input", inputs), ("output", outputs)):
            for position, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(np.asarray(array)), data / f"{role}_{position}.pb")


def assert_gives(folder, model, runs, results, backend="reference", flags=()):
    (folder / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    write_data(folder, runs, results)
    printed = kiln("test", "--poison", "--verify-passes", "--no-host", "--backend", backend, *flags, folder)
    assert "1 passed, 0 failed" in printed, printed


def assert_matches_onnxruntime(folder, model, runs, backend, flags=()):
    options = onnxruntime.SessionOptions()
    # On several threads, its ScatterND races where indices repeat.
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in session.get_inputs()]
    results = [session.run(None, dict(zip(names, map(np.asarray, run)))) for run in runs]
    assert_gives(folder, model, runs, results, backend, flags)


def refusal(folder, model, inputs=()):
    (folder / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    write_data(folder, [inputs], [[]])
    printed = kiln("test", "--backend", "reference", folder)
    assert "REFUSED" in printed, printed
    return printed
