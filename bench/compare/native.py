"""Times workloads with `kiln bench` and on onnxruntime-node's WebGPU provider, and prints a table of ratios and errors.

    PYTHONPATH=bench python3 -m compare.native [WORKLOAD...]

In both, a run uploads every input and reads back every output, but for state, which stays on the GPU. The language
model reads its prompt in each run. The error is that of the first run. It needs NumPy.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from browse import FOLDERS, REPOSITORY, Json
from numpy.typing import NDArray

from compare.web import WORKLOADS, error_bound, show

ORT = REPOSITORY / "web/tests/hub/node_modules/onnxruntime-node"
PATIENCE_S = 600
COLUMNS = ("steady ms", "ORT ms", "ratio", "cold ms", "ORT cold", "cold ratio", "error", "ORT error")


@dataclass
class Measurement:
    steady_ms: float = math.nan
    cold_ms: float = math.nan
    error: float = math.nan
    note: str = ""


def case_of(workload: Path) -> Json:
    return dict(json.loads((workload / "case.json").read_text()))


def read_tensor(workload: Path, entry: Json) -> NDArray[np.generic]:
    return np.fromfile(workload / entry["file"], entry["type"]).reshape(entry["dims"])


def input_flags(workload: Path, scratch: Path) -> list[str]:
    """Writes the workload's inputs as files that the kiln command reads."""
    flags = []
    for entry in case_of(workload)["inputs"]:
        file = scratch / f"{entry['name']}.npy"
        np.save(file, read_tensor(workload, entry))
        flags.append(f"--input={entry['name']}={file}")
    return flags


def error_of(workload: Path, actual: NDArray[np.generic]) -> float:
    case = case_of(workload)
    got, expected = (x.ravel().astype(np.float64) for x in (actual, read_tensor(workload, case["expected"][0])))
    if frame := case.get("frame"):
        length = expected.size // frame * frame
        got, expected = (
            np.linalg.norm(x[:length].reshape(-1, frame), axis=1) for x in (np.pad(got, (0, length)), expected)
        )
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def output_of(*command: str | Path) -> str:
    # The driver's own shader cache would hide compile time from every run but the first.
    environment = os.environ | {"__GL_SHADER_DISK_CACHE": "0"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=PATIENCE_S)
    if done.returncode != 0:
        raise subprocess.SubprocessError(f"status {done.returncode}: {' '.join(done.stderr.split())[-300:]}")
    return done.stdout


def on_kiln(workload: Path, scratch: Path, options: argparse.Namespace) -> Measurement:
    case, output = case_of(workload), scratch / "first-output.npy"
    model = [str(workload / "model.onnx"), *input_flags(workload, scratch)]
    state = [] if case.get("tokens") else [f"--state={source}={target}" for source, target in case["feedback"].items()]
    result = json.loads(
        output_of(options.kiln, "bench", *model, *state, f"--runs={options.runs}", "--no-check", "--json")
    )
    output_of(options.kiln, "run", *model, f"--output={case['expected'][0]['name']}={output}")
    times, note = result["times"], "a software adapter" * result["report"]["adapter"]["software"]
    return Measurement(times["median_ms"], times["cold_start_ms"], error_of(workload, np.load(output)), note)


def on_onnxruntime(workload: Path, scratch: Path, options: argparse.Namespace) -> Measurement:
    script, output = Path(__file__).with_name("measure_node.js"), scratch / "first-output.bin"
    times = json.loads(output_of(options.node, script, options.onnxruntime_node, workload, str(options.runs), output))
    width = output.stat().st_size // math.prod(case_of(workload)["expected"][0]["dims"])
    return Measurement(times["median_ms"], times["cold_start_ms"], error_of(workload, np.fromfile(output, f"f{width}")))


def measure(
    runtime: Callable[[Path, Path, argparse.Namespace], Measurement], name: str, options: argparse.Namespace
) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return runtime(options.workloads / name, Path(scratch), options)
        except subprocess.SubprocessError as error:
            return Measurement(note=f"failed {runtime.__name__.replace('_', ' ')}: {error}")


def print_row(name: str, cells: list[str], note: str = "") -> None:
    print(name.ljust(18), *(cell.rjust(10) for cell in cells), note, sep="  ", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--kiln", type=Path, default=REPOSITORY / "build/native/kiln", help="the kiln command")
    parser.add_argument("--node", default="node", help="the Node program")
    parser.add_argument("--onnxruntime-node", type=Path, default=ORT, metavar="DIR", help="that package")
    parser.add_argument("--workloads", type=Path, default=FOLDERS["workloads"], metavar="DIR")
    parser.add_argument("--runs", type=int, default=20, help="how many steady runs to time")
    options = parser.parse_intermixed_args()
    exported = [name for name in WORKLOADS if (options.workloads / name / "case.json").exists()]
    names = options.names or exported
    if missing := [name for name in names or WORKLOADS if name not in exported]:
        parser.error(f"{options.workloads} has no {', '.join(missing)}; `make bench` exports the workloads")

    print("ORT: onnxruntime-node", json.loads((options.onnxruntime_node / "package.json").read_text())["version"])
    print_row("workload", list(COLUMNS))
    counted = []
    for name in names:
        kiln, ort = measure(on_kiln, name, options), measure(on_onnxruntime, name, options)
        is_right = kiln.error <= error_bound(name, ort.error)
        steady, cold = (ort.steady_ms / kiln.steady_ms, ort.cold_ms / kiln.cold_ms) if is_right else [math.nan] * 2
        figures = (kiln.steady_ms, ort.steady_ms, steady, kiln.cold_ms, ort.cold_ms, cold, kiln.error, ort.error)
        forms = (".2f", ".2f", ".2f", ".0f", ".0f", ".2f", ".1e", ".1e")
        notes = filter(None, ["WRONG" * (not is_right), kiln.note, ort.note])
        print_row(name, list(map(show, figures, forms)), "; ".join(notes))
        if math.isfinite(steady):
            counted.append((steady, cold))
    if counted:
        means = [f"{statistics.geometric_mean(ratios):.2f}" for ratios in zip(*counted)]
        print_row("geometric mean", ["", "", means[0], "", "", means[1], "", ""], f"of {len(counted)} in {len(names)}")
    return len(counted) < len(names)


if __name__ == "__main__":
    sys.exit(main())
