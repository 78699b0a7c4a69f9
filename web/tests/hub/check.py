"""Runs published models on Kiln in Chromium and on ONNX Runtime's CPU, and compares them.

    PYTHONPATH=bench python web/tests/hub/check.py FOLDER [CASE...]

FOLDER is what prepare.py has filled. The cases are those of cases.js. The result of each is kept in FOLDER/results.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from browse import Json, add_options, browse
from numpy.typing import NDArray
from prepare import MODELS

HERE = Path(__file__).resolve().parent
TABLE_HEAD = "| Model | Task | Precision | Error | Bound | Result |\n|---|---|---|---:|---:|---|\n"


def on_cpu(*arguments: str | Path) -> Json:
    return dict(json.loads(subprocess.check_output(["node", HERE / "on_cpu.js", *arguments])))


def on_kiln(module: str, arguments: Json, options: argparse.Namespace) -> Json:
    folders = {
        "hub": HERE,
        "kiln": options.kiln,
        "models": options.folder,
        "transformers": HERE / "node_modules/@huggingface/transformers/dist",
    }
    return browse(folders, f"/hub/{module}", arguments, options.patience, lambda said: print(f"  {said}", flush=True))


def is_numbers(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, int | float) for item in value)


def relative_error(expected: list[float], actual: list[float | None]) -> float:
    """JSON has null for what is not finite."""
    if not expected or len(expected) != len(actual) or None in actual:
        return float("inf")
    return float(np.abs(np.subtract(expected, np.array(actual))).max() / np.abs(expected).max())


def spectrogram(samples: NDArray[np.float64]) -> NDArray[np.float64]:
    frames = np.lib.stride_tricks.sliding_window_view(samples, 512)[::128]
    return np.abs(np.fft.rfft(frames * np.hanning(512)))


def sound_errors(expected: list[float], actual: list[float | None]) -> dict[str, float]:
    """As shares of the expected root mean square, and of the expected spectrogram's norm."""
    if len(expected) != len(actual) or None in actual:
        return {"loudness": float("inf"), "spectrogram": float("inf")}
    wanted, heard = np.array(expected), np.array(actual)
    norm = np.linalg.norm
    return {
        "loudness": float(abs(norm(heard) / norm(wanted) - 1)),
        "spectrogram": float(norm(spectrogram(heard) - spectrogram(wanted)) / norm(spectrogram(wanted))),
    }


def session_faults(session: Json) -> Iterator[str]:
    runs = session["runs"]
    if on_host := [note for run in runs for note in run["host_nodes"]]:
        yield f"computed on the host: {on_host[0]}"
    plans = [run["compilations"] for run in runs]
    if session["decodes"] and (len(plans) < 4 or plans[-1] != plans[1]):
        yield f"expected four tokens or more, and no new plan after the second; the plans were {plans}"


def compare(expected: Json, actual: Json, tolerance: float) -> Json:
    if "failed" in actual:
        return {"faults": [actual["failed"]]}
    faults = [fault for session in actual["sessions"] for fault in session_faults(session)]
    errors: dict[str, float] = {}
    scope = ""
    for key, value in expected.items():
        if key == "sound":
            errors |= (heard := sound_errors(value, actual["outputs"][key]))
            scope = f"Unchanged: loudness within {heard['loudness']:.1%}, spectrogram {heard['spectrogram']:.1%}"
        elif is_numbers(value):
            errors[key] = relative_error(value, actual["outputs"][key])
        elif value != actual["outputs"][key]:
            faults.append(f"{key}: expected {value!r}, got {actual['outputs'][key]!r}")
    faults += [
        f"{key}: the error is {error:.1e}, over {tolerance:g}" for key, error in errors.items() if error > tolerance
    ]
    worst = max(errors.values(), default=None)
    return {"faults": faults, "error": worst, "text": expected.get("text", ""), "scope": scope}


def write_table(page: Path, cases: Json, results: Path) -> None:
    """Replaces the page's table of models by one of the cases that passed when they last ran."""
    rows = ""
    for name, case in cases.items():
        file = results / f"{name}.json"
        if not file.exists() or (result := json.loads(file.read_text()))["faults"]:
            continue
        text = " ".join(result["text"].split())
        cells = [f"`{MODELS[case['model']].repository}`", case["task"], case["precision"]]
        cells += ["", ""] if result["error"] is None else [f"{result['error']:.0e}", f"{case['tolerance']:.0e}"]
        cells.append(f'"{text}"' if text else result.get("scope") or case.get("scope", ""))
        rows += f"| {' | '.join(cells)} |\n"
    before, _, table_and_after = page.read_text().partition(TABLE_HEAD)
    after = f"\n{table_and_after}".partition("\n\n")[2]
    page.write_text(f"{before}{TABLE_HEAD}{rows}\n{after}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--quick", action="store_true", help="only the small cases, which need no export")
    parser.add_argument("--page", type=Path, help="the page whose table of models to rewrite")
    add_options(parser, "kiln")
    parser.set_defaults(patience=3600)
    options = parser.parse_intermixed_args()
    cases = on_cpu()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"expected some of {', '.join(cases)}, got {', '.join(unknown)}")
    results = options.folder / "results"
    results.mkdir(exist_ok=True)
    failed = False
    if not options.cases:
        misuse = on_kiln("misuse.js", {}, options)
        failed = misuse != {"faults": []}
        print("misuse:", f"FAILED: {misuse}" if failed else "ok", flush=True)
    for name in options.cases or [name for name, case in cases.items() if case.get("quick") or not options.quick]:
        result = compare(
            on_cpu(options.folder, name), on_kiln("on_kiln.js", {"name": name}, options), cases[name]["tolerance"]
        )
        (results / f"{name}.json").write_text(json.dumps(result))
        failed |= bool(result["faults"])
        error = "" if result.get("error") is None else f", error {result['error']:.1e}"
        verdict = "FAILED: " + "; ".join(result["faults"]) if result["faults"] else f"ok{error}"
        print(f"{name}: {verdict}", result.get("text") or result.get("scope", ""), flush=True)
    if options.page:
        write_table(options.page, cases, results)
    return failed


if __name__ == "__main__":
    sys.exit(main())
