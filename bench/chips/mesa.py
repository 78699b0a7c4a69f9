"""Mesa's drivers for the chips, and what they say of a shader."""

import hashlib
import json
import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from shutil import which
from typing import NamedTuple

HERE = Path(__file__).parent
NATIVE = HERE.parents[1] / "build/native"


class Chip(NamedTuple):
    name: str
    stand_in: str
    # The driver's names for its count of spills, and for how many threads or waves fit at once.
    spills: str
    occupancy: str | None
    # With fewer, it cannot hide the latency of loads.
    least_occupancy: int


CHIPS = [
    Chip("Apple M1", "apple", "Spills", "Threads", 768),
    Chip("Iris Xe", "intel:tgl", "Spills", None, 0),
    Chip("Lunar Lake", "intel:lnl", "Spills", None, 0),
    Chip("Adreno 740", "adreno:740", "STP Count", "Max Waves Per Core", 8),
    Chip("Adreno 830", "adreno:830", "STP Count", "Max Waves Per Core", 8),
    Chip("Vega 7", "amd:renoir", "Spilled VGPRs", "Subgroups per SIMD", 2),
    Chip("Radeon 780M", "amd:phoenix", "Spilled VGPRs", "Subgroups per SIMD", 8),
]


class Fit(NamedTuple):
    shader: Path
    spills: int
    occupancy: int


@dataclass
class Driver:
    chip: Chip
    # Where `install` has put Mesa. Shaders and their statistics are kept there, named by their text's hash.
    folder: Path

    @cached_property
    def adapter(self) -> str:
        """As JSON, for chip_shaders."""
        return next(text for kind, text in self._compile([]) if kind == "adapter")

    def fits(self, shaders: list[str]) -> list[Fit]:
        paths = [self._save(shader) for shader in shaders]
        if unknown := [path for path in paths if not self._statistics_of(path).exists()]:
            shader = None
            for kind, text in self._compile(unknown):
                if kind == "shader":
                    shader = Path(text)
                elif kind == "statistics" and shader:
                    self._statistics_of(shader).write_text(text)
        return [self._fit_of(path) for path in paths]

    def _save(self, shader: str) -> Path:
        path = self.folder / "shaders" / self.chip.stand_in / f"{hashlib.sha1(shader.encode()).hexdigest()[:12]}.wgsl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(shader)
        return path

    def _statistics_of(self, shader: Path) -> Path:
        return shader.with_suffix(".json")

    def _fit_of(self, shader: Path) -> Fit:
        statistics = json.loads(self._statistics_of(shader).read_text())
        occupancy = statistics[self.chip.occupancy] if self.chip.occupancy else 0
        return Fit(shader, int(statistics[self.chip.spills]), int(occupancy))

    def _compile(self, shaders: list[Path]) -> list[tuple[str, str]]:
        layer = {"VK_LAYER_PATH": str(NATIVE / "bench/chips"), "VK_INSTANCE_LAYERS": "VK_LAYER_statistics"}
        command = [HERE / "on", self.folder, self.chip.stand_in, which("node"), HERE / "compile.js", *shaders]
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, env=os.environ | layer, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"{self.chip.name}: {done.stdout[-200:]}{done.stderr[-1000:]}")
        return [(kind, text) for kind, _, text in (line.partition(" ") for line in done.stdout.splitlines())]
