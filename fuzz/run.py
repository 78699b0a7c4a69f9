"""Runs the fuzzers, seeded: a short run by default. A finding is left in build/fuzz."""

import argparse
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from pathlib import Path

import numpy as np
from onnx.backend.test.case.node import collect_testcases

ROOT = Path(__file__).parents[1]
WORK = ROOT / "build/fuzz"
MAX_BYTES = 4096
SHORT_RUNS = {"model": 30_000, "npy": 100_000}


def seed_model(corpus: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        models = {case.name: case.model.SerializeToString() for case in collect_testcases("") if case.model}
    # The environment's own ONNX has the PyTorch cases, with their older opsets.
    for path in sorted((Path(sysconfig.get_path("purelib")) / "onnx/backend/test/data").glob("*/*/model.onnx")):
        models.setdefault(path.parent.name, path.read_bytes())
    for name, model in models.items():
        if len(model) <= MAX_BYTES:
            (corpus / name).write_bytes(model)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, ROOT / "tests/support/ort_files.py", folder], check=True)
        for path in Path(folder).glob("*.o*"):
            if path.stat().st_size <= MAX_BYTES:
                shutil.copy(path, corpus)


def seed_npy(corpus: Path) -> None:
    for number, dtype in enumerate(["?", "u1", ">i2", "f2", "f4", ">f8", "i8", "U2"]):
        array = np.arange(6).reshape(1, 2, 3).astype(dtype)
        for form, variant in enumerate([array, np.asfortranarray(array), array[0, 0, 0], array[:, :0]]):
            np.save(corpus / f"{number}-{form}.npy", variant)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(SHORT_RUNS), help="model, npy or both")
    parser.add_argument("--seconds", type=int, help="how long to run each, going on from the last run's corpus")
    arguments = parser.parse_args()
    for target in arguments.targets:
        corpus = WORK / target
        if not arguments.seconds:
            shutil.rmtree(corpus, ignore_errors=True)
        corpus.mkdir(parents=True, exist_ok=True)
        {"model": seed_model, "npy": seed_npy}[target](corpus)
        length = f"-max_total_time={arguments.seconds}" if arguments.seconds else f"-runs={SHORT_RUNS[target]}"
        flags = [
            "-seed=1",
            f"-max_len={MAX_BYTES}",
            "-timeout=60",
            "-verbosity=0",
            "-print_funcs=0",
            "-print_final_stats=1",
        ]
        subprocess.run([ROOT / f"build/native/fuzz/fuzz_{target}", corpus, length, *flags], cwd=WORK, check=True)


if __name__ == "__main__":
    main()
