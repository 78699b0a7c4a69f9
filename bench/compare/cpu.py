"""Times workloads on Kiln's CPU back end and on ONNX Runtime's, with the same threads, and prints their ratios.

    PYTHONPATH=bench python3 -m compare.cpu [--native] [WORKLOAD...]

ONNX Runtime (ORT) is onnxruntime-web's wasm provider, each measurement in a fresh Chromium. With --native it is the CPU
provider of the Python package, beside `kiln bench`. The two take turns, and each gets the best median of its rounds.
"""

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from browse import REPOSITORY, add_options, browse, chosen_folders

from compare.native import case_of, error_of, input_flags, output_of, print_row, read_tensor
from compare.web import KILN, Measurement, error_bound, show

ORT = "/onnxruntime-web/ort.wasm.bundle.min.mjs"
WORKLOADS = (
    "shader-720p",
    "face-detector",
    "depthwise-layout",
    "matting-720p-f16",
    "distilbert-384",
    "whisper-decoder",
    "minilm-q8",
    "whisper-encoder-q8",
    "whisper-decoder-q8",
    "kokoro-q8",
    "mobilenet-qdq",
    "llm-135m-q4",
)
COLUMNS = ("steady ms", "ORT ms", "ratio", "cold ms", "ORT cold", "error", "ORT error")
UNSTEADY_RUNS = 4


def in_browser(name: str, is_ort: bool, options: argparse.Namespace) -> Measurement:
    args = {"runtime": ORT if is_ort else KILN, "workload": name, "threads": options.threads}
    return Measurement.of(browse(chosen_folders(options), "/bench/pages/measure.js", args, options.patience))


def state_of(workload: Path) -> dict[str, str]:
    case = case_of(workload)
    return {} if case.get("tokens") else dict(case["feedback"])


def on_command(workload: Path, options: argparse.Namespace) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "first-output.npy")
        model = [str(workload / "model.onnx"), "--backend=cpu", f"--threads={options.threads}"]
        model += input_flags(workload, Path(scratch))
        state = [f"--state={source}={target}" for source, target in state_of(workload).items()]
        flags = [f"--runs={options.runs}", "--no-check", "--json"]
        times = json.loads(output_of(options.command, "bench", *model, *state, *flags))["times"]
        output_of(options.command, "run", *model, f"--output={case_of(workload)['expected'][0]['name']}={output}")
        error = error_of(workload, np.load(output))
    return Measurement(times["median_ms"], times["create_ms"], times["first_run_ms"], error=error)


def on_python_package(workload: Path, options: argparse.Namespace) -> Measurement:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = options.threads, 3
    feeds = {entry["name"]: read_tensor(workload, entry) for entry in case_of(workload)["inputs"]}
    state, times, error = state_of(workload), [], math.nan
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(workload / "model.onnx", settings, ["CPUExecutionProvider"])
    create_ms = (time.perf_counter() - start) * 1000
    names = [output.name for output in session.get_outputs()]
    for run in range(UNSTEADY_RUNS + options.runs):
        start = time.perf_counter()
        outputs = dict(zip(names, session.run(names, feeds)))
        times.append((time.perf_counter() - start) * 1000)
        error = error_of(workload, outputs[names[0]]) if run == 0 else error
        feeds |= {target: outputs[source] for source, target in state.items()}
    return Measurement(statistics.median(times[UNSTEADY_RUNS:]), create_ms, times[0], error=error)


def measure(name: str, is_ort: bool, options: argparse.Namespace) -> Measurement:
    if not options.native:
        return in_browser(name, is_ort, options)
    return (on_python_package if is_ort else on_command)(options.workloads / name, options)


def best(rounds: list[Measurement]) -> Measurement:
    """Or the first that failed."""
    return min(rounds, key=lambda one: -1 if one.failed else one.steady_ms, default=Measurement())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", default=WORKLOADS)
    parser.add_argument("--native", action="store_true", help="compare without a browser")
    parser.add_argument("--alone", action="store_true", help="leave out ONNX Runtime")
    parser.add_argument("--threads", type=int, default=min(os.cpu_count() or 1, 4))
    parser.add_argument("--rounds", type=int, default=2, help="how often each runtime is measured")
    parser.add_argument("--runs", type=int, default=20, help="how many steady runs a native round times")
    parser.add_argument("--command", type=Path, default=REPOSITORY / "build/native/kiln", help="the kiln command")
    add_options(parser, "kiln", "onnxruntime-web", "workloads")
    options = parser.parse_intermixed_args()
    if missing := [name for name in options.names if not (options.workloads / name / "case.json").exists()]:
        parser.error(f"{options.workloads} has no {', '.join(missing)}; `make bench DEVICE=cpu` exports the workloads")

    ort_name = f"ONNX Runtime {onnxruntime.__version__}'s CPU" if options.native else "onnxruntime-web's wasm"
    print(f"ORT: {ort_name} provider; threads: {options.threads}")
    print_row("workload", list(COLUMNS))
    ratios = []
    for name in options.names:
        rounds: dict[bool, list[Measurement]] = {False: [], True: []}
        for is_ort in ([False] if options.alone else [False, True]) * options.rounds:
            rounds[is_ort].append(measure(name, is_ort, options))
        kiln, ort = best(rounds[False]), best(rounds[True])
        is_right = all(one.error <= error_bound(name, ort.error) for one in rounds[False])
        ratio = ort.steady_ms / kiln.steady_ms if is_right else math.nan
        figures = (kiln.steady_ms, ort.steady_ms, ratio, kiln.cold_ms, ort.cold_ms, kiln.error, ort.error)
        notes = filter(None, [kiln.failed or "WRONG" * (not is_right), ort.failed and f"ORT failed: {ort.failed}"])
        print_row(name, list(map(show, figures, (".2f", ".2f", ".2f", ".0f", ".0f", ".1e", ".1e"))), "; ".join(notes))
        if is_right and math.isfinite(kiln.prefill_ms):
            prompt = (kiln.prefill_ms, ort.prefill_ms, ort.prefill_ms / kiln.prefill_ms)
            print_row("  its prompt", [show(figure, ".2f") for figure in prompt])
        ratios += [ratio] * is_right
    if counted := [ratio for ratio in ratios if math.isfinite(ratio)]:
        print_row("geometric mean", ["", "", f"{statistics.geometric_mean(counted):.2f}"], f"of {len(counted)}")
    return len(ratios) < len(options.names)


if __name__ == "__main__":
    sys.exit(main())
