"""A driver that loses the device in the middle of a run, as after a reset of the GPU."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_cases import KILN, parse


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    lavapipe = Path(sys.prefix) / f"share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"
    manifest = json.loads(lavapipe.read_text())
    real = Path(sys.prefix) / "lib" / Path(manifest["ICD"]["library_path"]).name
    source = Path(__file__).with_name("losing_driver.c")
    subprocess.run(["clang", "-shared", "-fPIC", source, "-o", folder / "losing.so", "-ldl"], check=True)
    manifest["ICD"]["library_path"] = str(folder / "losing.so")
    (folder / "losing.json").write_text(json.dumps(manifest))
    return os.environ | {"VK_DRIVER_FILES": str(folder / "losing.json"), "REAL_DRIVER": str(real)}


@pytest.mark.parametrize("function", ["vkQueueSubmit", "vkWaitSemaphores", "vkGetSemaphoreCounterValue"])
def test_a_loss_at_any_point_is_an_error(tmp_path, environment, function):
    onnx.save(parse("g (float[100000] x) => (float[100000] y) { y = Add(x, x) }"), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones(100_000, np.float32))
    failures = 0
    for call in range(8):
        command = [KILN, "run", tmp_path / "model.onnx", "-i", tmp_path / "x.npy"]
        settings = environment | {"LOSE_IN": function, "LOSE_AFTER": str(call)}
        done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=60)
        assert done.returncode in (0, 1), done.stderr
        if done.returncode == 0:
            assert "from 2 to 2" in done.stdout
            break
        assert "lost" in done.stderr.splitlines()[-1]
        failures += 1
    # Work that is done by the time it is needed is never waited for.
    assert failures > 0 or function == "vkWaitSemaphores"


def test_a_submit_that_is_dropped_in_silence_is_an_error(tmp_path, environment):
    onnx.save(parse("g (float[100000] x) => (float[100000] y) { y = Add(x, x) }"), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones(100_000, np.float32))
    # The upload, the run and the read-back.
    for submit in range(3):
        command = [KILN, "run", tmp_path / "model.onnx", "-i", tmp_path / "x.npy"]
        settings = environment | {"LOSE_IN": "", "DROP": str(submit)}
        done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=60)
        assert done.returncode == 1 and "dropped some of the work" in done.stderr, done.stdout + done.stderr
