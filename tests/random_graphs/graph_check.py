"""Compares graphs on the GPU with the reference back end, through the kiln command, and shrinks those that differ."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from drawn_graph import Array, DrawnGraph, Value, error_bounds, magnitude
from onnx import numpy_helper

MAX_RELATIVE_ERROR = 0.02
"""An output that rounding alone could move by more than this share of its size would hide faults, and is left out."""
SECONDS_PER_COMMAND = 300
OUT_OF_TIME = "it did not end"


class ReferenceFailedError(Exception):
    """The reference back end refused a graph, or gave a shape other than the drawn one."""


@dataclass(frozen=True)
class Case:
    graph: DrawnGraph
    results: dict[Value, list[Array]]
    """Of every step, for each run that the graph has kept."""
    tolerance: float

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.graph.to_onnx(), folder / "model.onnx")
        (folder / "data.json").write_text(json.dumps({"rtol": 0, "atol": self.tolerance}))
        for number, run in enumerate(self.graph.runs):
            data = folder / f"test_data_set_{number}"
            data.mkdir(exist_ok=True)
            inputs = [arrays[run] for arrays in self.graph.feeds.values()]
            outputs = [self.results[value][number] for value in self.graph.outputs]
            for role, arrays in (("input", inputs), ("output", outputs)):
                for position, array in enumerate(arrays):
                    onnx.save_tensor(numpy_helper.from_array(array), str(data / f"{role}_{position}.pb"))


@dataclass(frozen=True)
class Kiln:
    command: tuple[str, ...]
    test_flags: tuple[str, ...] = ()

    def reference_results(self, graph: DrawnGraph) -> dict[Value, list[Array]]:
        results: dict[Value, list[Array]] = {value: [] for value in graph.results()}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            onnx.save(replace(graph, outputs=list(results)).to_onnx(), folder / "model.onnx")
            for run in graph.runs:
                arguments = ["run", f"{folder}/model.onnx", "--backend=reference", f"--output-dir={folder}"]
                for value, arrays in graph.feeds.items():
                    np.save(folder / value.name, arrays[run])
                    arguments.append(f"--input={value.name}={folder / value.name}.npy")
                done = subprocess.run(
                    [*self.command, *arguments], capture_output=True, text=True, timeout=SECONDS_PER_COMMAND
                )
                if done.returncode != 0:
                    raise ReferenceFailedError(done.stderr.strip() or f"exit status {done.returncode}")
                for value, arrays in results.items():
                    arrays.append(array := np.load(folder / f"{value.name}.npy"))
                    if (array.dtype, array.shape) != (drawn := (value.dtype, tuple(dim[run] for dim in value.shape))):
                        raise ReferenceFailedError(f"{value.name}: expected {drawn}, got {array.dtype}{array.shape}")
        return results

    def case_of(self, graph: DrawnGraph) -> Case | None:
        """None where no output can be compared tightly enough."""
        results = self.reference_results(graph)
        errors = error_bounds(graph, results)
        outputs = [
            v for v in graph.outputs if errors[v] < np.inf and errors[v] <= MAX_RELATIVE_ERROR * magnitude(results[v])
        ]
        if not outputs:
            return None
        # A case has one tolerance, which must suit its smallest output too.
        outputs.sort(key=errors.__getitem__)
        smallest = min((magnitude(results[v]) or np.inf for v in outputs if v.is_real), default=0)
        outputs = outputs[:1] + [v for v in outputs[1:] if errors[v] <= MAX_RELATIVE_ERROR * smallest]
        return Case(graph.computing(outputs), results, errors[outputs[-1]])

    def failures(self, cases: list[Case]) -> dict[int, str]:
        """What went wrong, by position. A crash or a hang counts against the case that was running."""
        failures = {}
        with tempfile.TemporaryDirectory() as name:
            folders = [f"{name}/{position}" for position in range(len(cases))]
            for case, folder in zip(cases, folders):
                case.save(Path(folder))
            finished = 0
            while finished < len(cases):
                output, ending = self._test(folders[finished:])
                verdicts = re.findall(r"^(?:ok|WRONG|REFUSED) +\d+\b.*", output, re.MULTILINE)
                for line in verdicts:
                    if not line.startswith("ok"):
                        failures[finished] = re.sub(r" +\d+", "", line, count=1)
                    finished += 1
                is_only_slow = ending == OUT_OF_TIME and verdicts
                if finished < len(cases) and not is_only_slow:
                    failures[finished] = f"CRASHED: {ending}"
                    finished += 1
        return failures

    def _test(self, folders: list[str]) -> tuple[str, str]:
        arguments = [*self.command, "test", "--poison", "--verify-passes", *self.test_flags, *folders]
        try:
            done = subprocess.run(arguments, capture_output=True, text=True, timeout=SECONDS_PER_COMMAND)
        except subprocess.TimeoutExpired as expired:
            return (expired.stdout or b"").decode(), OUT_OF_TIME
        return done.stdout, f"exit status {done.returncode}: {done.stderr.strip()[-300:]}"

    def shrink(self, case: Case, failure: str) -> tuple[Case, str]:
        """A case that still fails, and none of whose simplifications does."""
        while True:
            graphs = sorted(_simplifications(case), key=lambda graph: (len(graph.steps), len(graph.runs)))
            for start in range(0, len(graphs), 4):
                candidates = [candidate for graph in graphs[start : start + 4] if (candidate := self.case_of(graph))]
                if failures := self.failures(candidates):
                    case, failure = candidates[min(failures)], failures[min(failures)]
                    break
            else:
                return case, failure


def _simplifications(case: Case) -> Iterator[DrawnGraph]:
    graph = case.graph
    for value in graph.results():
        if (alone := graph.computing([value])).outputs != graph.outputs:
            yield alone
    if len(graph.outputs) > 2:
        for left_out in graph.outputs:
            yield graph.computing([value for value in graph.outputs if value != left_out])
    for step in graph.steps:
        if not set(step.outputs) & set(graph.outputs):
            fed = {value: _by_run(graph, case.results[value]) for value in step.outputs}
            yield replace(graph, feeds=graph.feeds | fed).computing(graph.outputs)
    if len(graph.runs) > 1:
        for left_out_run in graph.runs:
            yield replace(graph, runs=tuple(run for run in graph.runs if run != left_out_run))


def _by_run(graph: DrawnGraph, arrays: list[Array]) -> list[Array]:
    """Results as a feed, which has an entry for the runs that were dropped too."""
    known = dict(zip(graph.runs, arrays))
    return [known.get(run, arrays[0]) for run in range(max(graph.runs) + 1)]
