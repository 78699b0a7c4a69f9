"""Times workloads on Kiln and on onnxruntime-web, each in a fresh Chromium, and prints a table of ratios and errors.

    PYTHONPATH=bench python3 -m compare.web [WORKLOAD...]

With no name it takes every exported workload. It needs only Python's standard library; browse.py says how to choose
the browser. It fails if a workload does not run on Kiln or is outside its error bound. In the table, ORT is
onnxruntime-web.
"""

import argparse
import json
import math
import statistics
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

from browse import Json, add_options, browse, chosen_folders

KILN, ORT = "/kiln/ort.js", "/onnxruntime-web/ort.webgpu.bundle.min.mjs"
WORKLOADS = (
    "shader-720p",
    "ingest-4k",
    "face-detector",
    "depthwise-layout",
    "efficientnet-b5",
    "inception-v4",
    "matting-720p-f16",
    "matting-1080p-f16",
    "clip-vit-b16",
    "sam-vit-b-f16",
    "distilbert-384",
    "detr-r50",
    "whisper-encoder",
    "whisper-decoder",
    "t5-decoder",
    "llm-1b-q4f16",
    "sd-vae",
    "sd-vae-f16",
    "sd-unet-f16",
)
COLUMNS = {
    "workload": 18,
    "steady ms": 9,
    "ORT ms": 8,
    "ratio": 6,
    "cold ms": 7,
    "ORT cold": 9,
    "cold ratio": 10,
    "error": 7,
    "bound": 7,
    "ORT error": 10,
    "weights MB": 10,
    "activations MB": 14,
    "allowed MB": 10,
    "notes": 0,
}


def error_bound(workload: str, ort_error: float) -> float:
    if workload.endswith(("q8", "qdq")):
        # Most of the error is the quantisation's, and no two runtimes have the same sample of it.
        return 1.5 * ort_error if math.isfinite(ort_error) else 0.5
    if workload.endswith("f16"):
        return 0.015 if workload.startswith("llm") else 0.005
    return max(1e-4, 3 * ort_error) if math.isfinite(ort_error) else 1e-4


@dataclass
class Measurement:
    steady_ms: float = math.nan
    create_ms: float = math.nan
    first_ms: float = math.nan
    prefill_ms: float = math.nan
    error: float = math.nan  # the worse of runs 1 and 13
    failed: str = ""
    memory: dict[str, int] = field(default_factory=dict)  # from Kiln's report, in bytes

    @staticmethod
    def of(result: Json) -> "Measurement":
        if "failed" in result:
            return Measurement(failed=result["failed"])
        errors = [float(result["error"]), float(result["later_error"])]
        error = math.inf if any(map(math.isnan, errors)) else max(errors)
        times = (result.get(key, math.nan) for key in ("steady_ms", "create_ms", "first_ms", "prefill_ms"))
        steady, create, first, prefill = times
        return Measurement(steady, create, first, prefill, error, memory=result.get("memory") or {})

    def megabytes(self, kind: str) -> float:
        return self.memory.get(kind, math.nan) / 1e6

    @property
    def allowed_megabytes(self) -> float:
        """What activations may take."""
        return 1.25 * self.megabytes("live") + 4

    @property
    def cold_ms(self) -> float:
        return self.create_ms + self.first_ms


@dataclass
class Comparison:
    workload: str
    kiln: Measurement
    plain: Measurement
    captured: Measurement

    @property
    def capture_wins(self) -> bool:
        as_right = self.captured.error <= max(2 * self.plain.error, 1e-3)
        return as_right and self.captured.steady_ms < self.plain.steady_ms

    @property
    def ort(self) -> Measurement:
        return self.captured if self.capture_wins else self.plain

    @property
    def bound(self) -> float:
        return error_bound(self.workload, self.ort.error)

    @property
    def right(self) -> bool:
        return self.kiln.error <= self.bound

    def ratio(self, figure: str) -> float:
        """A time counts only when the result is right."""
        return float(getattr(self.ort, figure) / getattr(self.kiln, figure)) if self.right else math.nan

    def notes(self) -> str:
        notes = [f"FAILED: {self.kiln.failed}"] if self.kiln.failed else ["WRONG"] * (not self.right)
        notes += [f"ORT failed: {self.plain.failed}"] * bool(self.plain.failed)
        notes += ["too much memory"] * (self.kiln.megabytes("activations") > self.kiln.allowed_megabytes)
        notes += ["ORT captured"] * self.capture_wins
        if math.isfinite(self.kiln.prefill_ms):
            notes.append(f"prefill {self.kiln.prefill_ms:.1f} ms, ratio {show(self.ratio('prefill_ms'), '.2f')}")
        return "; ".join(notes)


def show(value: float, form: str) -> str:
    return "-" if math.isnan(value) else format(value, form)


def print_row(cells: dict[str, str]) -> None:
    padded = (cells.get(name, "").rjust(width) for name, width in list(COLUMNS.items())[1:])
    print(cells["workload"].ljust(COLUMNS["workload"]), *padded, sep="  ", flush=True)


def print_comparison(row: Comparison) -> None:
    cells = [
        row.workload,
        show(row.kiln.steady_ms, ".2f"),
        show(row.ort.steady_ms, ".2f"),
        show(row.ratio("steady_ms"), ".2f"),
        show(row.kiln.cold_ms, ".0f"),
        show(row.ort.cold_ms, ".0f"),
        show(row.ratio("cold_ms"), ".2f"),
        *(show(error, ".1e") for error in (row.kiln.error, row.bound, row.ort.error)),
        *(show(row.kiln.megabytes(kind), ".1f") for kind in ("weights", "activations")),
        show(row.kiln.allowed_megabytes, ".1f"),
        row.notes(),
    ]
    print_row(dict(zip(COLUMNS, cells)))


def print_means(rows: list[Comparison]) -> None:
    if counted := [row for row in rows if math.isfinite(row.ratio("steady_ms"))]:
        means = {
            column: f"{statistics.geometric_mean(row.ratio(figure) for row in counted):.2f}"
            for column, figure in (("ratio", "steady_ms"), ("cold ratio", "cold_ms"))
        }
        print_row({"workload": "geometric mean", "notes": f"of {len(counted)} in {len(rows)}", **means})


def compare(workload: str, options: argparse.Namespace) -> Comparison:
    def measure(runtime: str, capture: bool = False) -> Measurement:
        args = {"runtime": runtime, "workload": workload, "capture": capture, "experimental": options.experimental}
        args["deviceProfile"] = options.device_profile
        return Measurement.of(browse(chosen_folders(options), "/bench/pages/measure.js", args, options.patience))

    # onnxruntime-web's graph capture needs fixed shapes and buffers, which state that is fed back does not have.
    stateless = not json.loads((options.workloads / workload / "case.json").read_text())["feedback"]
    kiln = measure(KILN)
    plain = Measurement() if options.alone else measure(ORT)
    captured = measure(ORT, capture=True) if stateless and not options.alone else Measurement()
    return Comparison(workload, kiln, plain, captured)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--alone", action="store_true", help="leave out onnxruntime-web")
    parser.add_argument("--experimental", action="store_true", help="show both runtimes experimental GPU features")
    parser.add_argument("--device-profile", metavar="NAME", help="for Kiln, in place of the adapter's own")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every measurement here")
    add_options(parser, "kiln", "onnxruntime-web", "workloads")
    options = parser.parse_intermixed_args()
    exported = [path.parent.name for path in options.workloads.glob("*/case.json")]
    names = options.names or [name for name in WORKLOADS if name in exported]
    if missing := [name for name in names or WORKLOADS if name not in exported]:
        parser.error(f"{options.workloads} has no {', '.join(missing)}; `make bench` exports the workloads")

    adapter = browse(chosen_folders(options), "/bench/kernels/ceilings.js", {"quick": True}, options.patience)
    if "failed" in adapter:
        sys.exit(f"found no WebGPU adapter: {adapter['failed']}")
    software = ", a software adapter: its times say nothing about a GPU" * (adapter["architecture"] == "swiftshader")
    print(f"adapter: {adapter['vendor']} {adapter['architecture']}{software}")
    print_row({name: name for name in COLUMNS})
    rows = []
    for name in names:
        rows.append(compare(name, options))
        print_comparison(rows[-1])
        if options.json:
            options.json.write_text(json.dumps([asdict(row) for row in rows], indent=1))
    print_means(rows)
    return not all(row.right for row in rows)


if __name__ == "__main__":
    sys.exit(main())
