"""Prints each model's worst pipeline on each chip, as its spills, and the threads or waves that fit at once.

It fails if any pipeline spills, or if one of the built-in models fits fewer than a chip needs.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from chips.kernels import save_models
from chips.mesa import CHIPS, NATIVE, Driver, Fit


def fits_of(driver: Driver, model: Path, profile: str) -> list[Fit]:
    adapter = json.dumps(json.loads(driver.adapter) | {"profile": profile})
    printed = subprocess.check_output([NATIVE / "bench/chips/chip_shaders", adapter, model])
    return driver.fits(json.loads(printed)["shaders"])


def cell(fits: list[Fit]) -> str:
    occupancy = min(fit.occupancy for fit in fits)
    return f"{max(fit.spills for fit in fits)}" + (f" / {occupancy}" if occupancy else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesa", type=Path, help="the folder that bench/chips/install has filled")
    parser.add_argument("workloads", type=Path, nargs="*", help="folders of exported workloads, to check as well")
    parser.add_argument("--device-profile", default="", help="in place of each chip's own")
    parser.add_argument("--chip", action="append", choices=[chip.stand_in for chip in CHIPS], help="by default all")
    options = parser.parse_args()
    drivers = [Driver(chip, options.mesa) for chip in CHIPS if not options.chip or chip.stand_in in options.chip]
    kernels = {path.stem: path for path in save_models(options.mesa / "models")}
    workloads = {folder.name: folder / "model.onnx" for folder in options.workloads}

    print("| Model |", " | ".join(driver.chip.name for driver in drivers), "|\n|---|" + "---:|" * len(drivers))
    misfits: dict[Fit, str] = {}
    for name, model in (kernels | workloads).items():
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs = [pool.submit(fits_of, driver, model, options.device_profile) for driver in drivers]
        row = [job.result() for job in jobs]
        print(f"| `{name}` |", " | ".join(map(cell, row)), "|", flush=True)
        for driver, fits in zip(drivers, row, strict=True):
            least = driver.chip.least_occupancy if name in kernels else 0
            misfits |= {fit: name for fit in fits if fit.spills > 0 or fit.occupancy < least}
    for fit, name in misfits.items():
        print(f"{name}: {fit.shader} has {fit.spills} spills, and an occupancy of {fit.occupancy}")
    sys.exit(bool(misfits))


if __name__ == "__main__":
    main()
