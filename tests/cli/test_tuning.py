"""`kiln tune` and its store. What wins depends on the machine, so winners are written into the store here."""

import json
import os
import subprocess

import onnx
import pytest
from onnx_cases import KILN, parse

PRODUCT = "g (float[24, 200] a, float[200, 40] b) => (float[24, 40] y) { y = MatMul(a, b) }"


@pytest.fixture
def kiln(tmp_path):
    onnx.save(parse(PRODUCT), tmp_path / "model.onnx")
    environment = {name: value for name, value in os.environ.items() if name != "KILN_TUNING_STORE"}
    environment["XDG_CACHE_HOME"] = str(tmp_path)

    def run(command, *flags, **variables):
        arguments = [KILN, command, tmp_path / "model.onnx", "--json", "--device-profile", "portable", *flags]
        return json.loads(
            subprocess.run(arguments, capture_output=True, check=True, env=environment | variables).stdout
        )

    return run


def tuned(report):
    return report["kernels"][0]["tuned"]


def test_what_tune_stores_reaches_later_commands(kiln, tmp_path):
    store = tmp_path / "kiln/tuning"
    # Noise may leave a class undecided, and so unstored.
    for _ in range(10):
        (found,) = kiln("tune", "--budget", "100")["classes"]
        if store.exists():
            break
    (kept,) = [candidate["schedule"] for candidate in found["candidates"] if candidate["outcome"] == "kept"]
    assert len(found["candidates"]) > 1
    owner, key, schedule, _ = store.read_text().split(";")
    assert (key, schedule) == (f"portable {found['name']}", kept)

    store.write_text(f"{owner};{key};nvidia;50\n")
    winner = {"schedule": "nvidia", "speedup": 2}
    assert tuned(kiln("inspect")) == winner
    assert tuned(kiln("inspect", "--no-tuning")) is None
    assert tuned(kiln("inspect", KILN_TUNING_STORE="")) is None
    assert tuned(kiln("bench", "--runs", "1")["report"]) is None
    assert tuned(kiln("bench", "--runs", "1", "--tuned")["report"]) == winner
    store.rename(tmp_path / "named")
    assert tuned(kiln("inspect", "--tuning-store", tmp_path / "named")) == winner


def test_a_store_that_is_corrupt_or_no_file_changes_nothing(kiln, tmp_path):
    (tmp_path / "noise").write_bytes(bytes(range(256)) * 9)
    kernels = kiln("inspect", "--no-tuning")["kernels"]
    for store in (tmp_path, tmp_path / "noise", tmp_path / "noise/below"):
        assert kiln("inspect", "--tuning-store", store)["kernels"] == kernels
    assert kiln("tune", "--budget", "100", "--tuning-store", tmp_path / "noise/below")["classes"]
