"""`kiln tune` and its store. What wins depends on the machine, so winners are written into the store here."""

import json
import os
import subprocess

import onnx
import pytest
from onnx_cases import KILN, normal, parse, write_data
from onnx_cases import kiln as command

PRODUCT = "g (float[24, 200] a, float[200, 40] b) => (float[24, 40] y) { y = MatMul(a, b) }"


@pytest.fixture
def kiln(tmp_path):
    onnx.save(parse(PRODUCT), tmp_path / "model.onnx")
    environment = {key: value for key, value in os.environ.items() if key != "KILN_TUNING_STORE"}
    environment["XDG_CACHE_HOME"] = str(tmp_path)

    def run(name, *flags, **variables):
        arguments = [KILN, name, tmp_path / "model.onnx", "--json", "--device-profile", "portable", *flags]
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


@pytest.mark.parametrize("schedule", ["nvidia", "mali", "more-cores", "fewer-cores"])
def test_a_forced_candidate_gives_the_right_product(schedule, tmp_path):
    a, b = normal(24, 200), normal(200, 40)
    onnx.save(parse(PRODUCT), tmp_path / "model.onnx")
    write_data(tmp_path, [[a, b]], [[a @ b]], atol=1e-4)
    assert "1 passed" in command("test", tmp_path, "--device-profile", "adreno", "--schedule", schedule, "--poison")


def test_an_unknown_candidate_is_refused(tmp_path):
    onnx.save(parse(PRODUCT), tmp_path / "model.onnx")
    write_data(tmp_path, [[normal(24, 200), normal(200, 40)]], [[normal(24, 40)]])
    assert 'more-cores, fewer-cores, got "cpu"' in command("test", tmp_path, "--schedule", "cpu")
