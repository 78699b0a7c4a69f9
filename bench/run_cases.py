"""Runs folders in the layout of ONNX's backend tests through ort.js in Chromium.

    python3 bench/run_cases.py DIR...

Each DIR is a case, or has cases below it. Every data set of a case runs on one session, within the tolerances of its
data.json if it has one. A case that fails is REFUSED if Kiln gave an error, and WRONG if it gave other values.
It needs numpy and onnx; browse.py says how to choose the browser.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import onnx
from browse import Json, add_options, browse, chosen_folders
from onnx import numpy_helper

# Those of ONNX's own runner.
TOLERANCES = {"rtol": 1e-3, "atol": 1e-7}
PLAIN_TYPES = {"bool", "float16", "float32", "float64"} | {f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}


class NotPlainError(Exception):
    pass


def numbered(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern), key=lambda path: int(path.stem.rpartition("_")[2]))


def unpack(source: Path, target: Path) -> Json:
    """Writes a TensorProto's elements as raw bytes, which a page reads with no parser."""
    array = numpy_helper.to_array(onnx.load_tensor(source))
    if array.dtype.name not in PLAIN_TYPES:
        raise NotPlainError(f"{source.name} holds {array.dtype}")
    target.write_bytes(array.tobytes())
    return {"type": array.dtype.name, "dims": array.shape, "file": target.name}


def stage(case: Path, folder: Path) -> Json:
    """Lays a case out in `folder` for cases.js."""
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    if other := [value.name for value in (*graph.input, *graph.output) if not value.type.HasField("tensor_type")]:
        raise NotPlainError(f"{other[0]} is no tensor")
    folder.mkdir()
    sets = [
        {
            kind: [unpack(path, folder / f"{data.name}_{path.stem}.bin") for path in numbered(data, f"{kind}_*.pb")]
            for kind in ("input", "output")
        }
        for data in numbered(case, "test_data_set_*")
    ]
    external = sorted({e.value for t in graph.initializer for e in t.external_data if e.key == "location"})
    for name in ("model.onnx", *external):
        (folder / name).symlink_to((case / name).resolve())
    settings = json.loads((case / "data.json").read_text()) if (case / "data.json").exists() else {}
    return TOLERANCES | settings | {"folder": folder.name, "sets": sets, "external": external}


def export(cases: list[Path], folder: Path) -> None:
    """Writes a folder that any page can run: the cases, their list and cases.js."""
    with tempfile.TemporaryDirectory() as staged:
        layouts = [stage(case, Path(staged, case.name)) for case in cases]
        shutil.copytree(staged, folder, dirs_exist_ok=True)
    (folder / "cases.json").write_text(json.dumps(layouts))
    shutil.copy(Path(__file__).parent / "pages/cases.js", folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the cases whose path has a match")
    parser.add_argument("--plain", action="store_true", help="leave out cases of sequences, strings or rare types")
    parser.add_argument("--no-host", action="store_true", help="make computing a node on the CPU an error")
    parser.add_argument("--default-limits", action="store_true", help="use a device with no feature or raised limit")
    parser.add_argument("--provider", default="webgpu", choices=("webgpu", "wasm"), help="what runs the models")
    parser.add_argument("--no-fma", action="store_true", help="give the wasm provider no relaxed SIMD")
    parser.add_argument("--verbose", action="store_true", help="also name the cases that pass")
    parser.add_argument("--export", type=Path, metavar="OUT", help="run nothing, and lay the cases out for a page")
    add_options(parser, "kiln")
    options = parser.parse_intermixed_args()
    models = (model for folder in options.folders for model in sorted(folder.rglob("model.onnx")))
    cases = [model.parent for model in models if re.search(options.only, str(model.parent))]
    if not cases:
        parser.error("found no folder with a model.onnx")
    if options.export:
        export(cases, options.export)
        return 0

    faults: list[str] = []
    waiting: list[tuple[Path, Json]] = []

    def record(case: Path, fault: str) -> None:
        faults.append(fault)
        if fault or options.verbose:
            print(f"{case.name}: {fault or 'passed'}", flush=True)

    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary)
        for index, case in enumerate(cases):
            try:
                waiting.append((case, stage(case, staged / str(index))))
            except NotPlainError as error:
                if not options.plain:
                    record(case, f"REFUSED: onnxruntime-web's API takes plain numeric tensors, but {error}")
        # A page that hangs or dies costs only the case that it was running.
        while waiting:
            (staged / "cases.json").write_text(json.dumps([layout for _, layout in waiting]))
            args = {"noHost": options.no_host, "defaultLimits": options.default_limits}
            args |= {"provider": options.provider, "noFma": options.no_fma}
            folders = chosen_folders(options) | {"cases": staged}
            result = browse(
                folders, "/bench/pages/cases.js", args, options.patience, lambda f: record(waiting.pop(0)[0], f)
            )
            if waiting:
                record(waiting.pop(0)[0], f"CRASHED: {result.get('failed')}")
            elif "adapter" in result:
                print(f"adapter: {result['adapter']}")
    print(f"{faults.count('')} passed, {len(faults) - faults.count('')} failed")
    return any(faults)


if __name__ == "__main__":
    sys.exit(main())
