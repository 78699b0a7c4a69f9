"""Small test cases from ONNX's text syntax, written in the layout of its backend tests and run by `kiln test`."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import KILN, write_data

Array = NDArray[Any]
Arrays = Mapping[str, Array]

BACKENDS = {
    "reference": ["--backend", "reference"],
    "gpu": ["--backend", "gpu", "--poison", "--verify-passes"],
    "cpu": ["--backend", "cpu", "--poison", "--verify-passes", "--threads", "3"],
}
DEVICE_PROFILES = ["nvidia", "apple", "intel", "amd", "adreno", "mali", "swiftshader", "software", "portable"]
# For tests whose many shaders take a software adapter long to compile.
SLOW_ON_GPU = [pytest.param(name, marks=[pytest.mark.slow] * (name == "gpu")) for name in BACKENDS]


class Draw:
    """Seeded arrays. Each module has its own, so its cases do not depend on what else is collected."""

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)

    def normal(self, *shape: int) -> Array:
        return np.asarray(self.rng.standard_normal(shape, np.float32))

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        return np.asarray(self.rng.uniform(low, high, shape), np.float32)

    def integers(self, low: int, high: int, *shape: int, dtype: Any = np.int64) -> Array:
        return np.asarray(self.rng.integers(low, high, shape)).astype(dtype)

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def sizes(self, low: int, high: int, count: int) -> list[int]:
        return [int(size) for size in self.rng.integers(low, high + 1, count)]


def f32(*values: float) -> Array:
    return np.array(values, np.float32)


def i32(*values: int) -> Array:
    return np.array(values, np.int32)


def i64(*values: int) -> Array:
    return np.array(values, np.int64)


def attributes(**values: object) -> str:
    """In the text syntax, leaving out those that are None."""
    given = [f"{name}={json.dumps(value)}" for name, value in values.items() if value is not None]
    return f"<{', '.join(given)}>" if given else ""


def widen(tensors: Arrays) -> Arrays:
    return {name: a.astype(np.float32) if a.dtype == np.float16 else a for name, a in tensors.items()}


def onnx_runtime(model: onnx.ModelProto, runs: Sequence[Arrays]) -> list[list[Array]]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [session.run(None, run) for run in runs]


def onnx_reference(model: onnx.ModelProto, runs: Sequence[Arrays]) -> list[list[Array]]:
    evaluator = ReferenceEvaluator(model)
    return [[np.asarray(a) for a in evaluator.run(None, dict(run))] for run in runs]


class Case:
    """A graph and the inputs of one or more runs on one session.

    Expected values are `expect`, or else the oracle's with float16 widened to float32. `same_as` is another body for the
    oracle to run. With `error`, Kiln must refuse the case with a message that matches it. All runs together may
    compile at most `plans`.
    """

    def __init__(
        self,
        body: str,
        *runs: Arrays,
        weights: Arrays | None = None,
        outputs: str = "y",
        opset: int = 21,
        ml_opset: int = 5,
        expect: Sequence[Array] | None = None,
        oracle: Callable[[onnx.ModelProto, Sequence[Arrays]], list[list[Array]]] = onnx_runtime,
        same_as: str | None = None,
        error: str | None = None,
        plans: int | None = None,
    ) -> None:
        self.body, self.outputs, self.opset, self.ml_opset = body, outputs, opset, ml_opset
        self.runs = [{name: np.asarray(a) for name, a in run.items()} for run in runs or [{}]]
        self.weights = {name: np.asarray(a) for name, a in (weights or {}).items()}
        self.expect, self.oracle, self.same_as, self.error = expect, oracle, same_as, error
        self.limits = {} if plans is None else {"max_compilations": plans}
        self.half = any(a.dtype == np.float16 for a in [*self.runs[0].values(), *self.weights.values()])

    def model(self, body: str, runs: Sequence[Arrays], weights: Arrays, dynamic: bool = False) -> onnx.ModelProto:
        """Sizes that differ between the runs are left dynamic, and with `dynamic` all are."""
        imports = f'"": {self.opset}, "com.microsoft": 1, "ai.onnx.ml": {self.ml_opset}'
        model = onnx.parser.parse_model(
            f"<ir_version: 10, opset_import: [{imports}]> g () => ({self.outputs}) {{ {body} }}"
        )
        for name, array in runs[0].items():
            fixed = [not dynamic and all(run[name].shape[i] == n for run in runs) for i, n in enumerate(array.shape)]
            shape = [size if is_fixed else None for size, is_fixed in zip(array.shape, fixed)]
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in weights.items())
        return model

    def results(self) -> list[list[Array]]:
        if self.error:
            return [[f32() for _ in self.outputs.split(",")] for _ in self.runs]
        if self.expect is not None:
            return [[np.asarray(a) for a in self.expect]]
        runs = [widen(run) for run in self.runs]
        results = self.oracle(self.model(self.same_as or self.body, runs, widen(self.weights), True), runs)
        return [[a.astype(np.float16) if self.half and a.dtype == np.float32 else a for a in r] for r in results]

    def save(self, folder: Path, dynamic: bool = False) -> None:
        results = self.results()
        model = self.model(self.body, self.runs, self.weights, dynamic)
        for output, array in zip(model.graph.output, [] if self.error else results[0]):
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            output.type.CopyFrom(helper.make_tensor_type_proto(element, [None] * array.ndim))
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / "model.onnx")
        reals = [a for result in results for a in result if a.dtype.kind == "f"]
        scale = max((float(np.abs(a[np.isfinite(a)]).max(initial=0)) for a in reals), default=0)
        tolerance = 1e-2 if self.half else 2e-4
        write_data(
            folder, [run.values() for run in self.runs], results, tolerance, tolerance * min(scale, 1.0), **self.limits
        )

    def input_flags(self, folder: Path) -> list[str]:
        """Gives the kiln command the first run's inputs, as saved in that folder."""
        return [f"--input={name}={folder}/test_data_set_0/input_{i}.pb" for i, name in enumerate(self.runs[0])]


@dataclass
class Outcome:
    verdict: str  # ok, WRONG or REFUSED
    detail: str


def kiln_test(folders: Iterable[Path], backend: str, *flags: str) -> dict[str, Outcome]:
    """By the name of each case's folder."""
    done = subprocess.run([KILN, "test", *BACKENDS[backend], *flags, *folders], capture_output=True, text=True)
    assert re.search(r"^\d+ passed, \d+ failed$", done.stdout, re.M), done.stdout[-1000:] + done.stderr[-1000:]
    lines = re.findall(r"^(ok|WRONG|REFUSED) +([^\s:]+)(.*)$", done.stdout, re.M)
    return {name: Outcome(verdict, detail) for verdict, name, detail in lines}


def check_cases(cases: Mapping[str, Case], backends: Iterable[object] = BACKENDS) -> Callable[..., None]:
    """A test of each case on each back end, with static and with dynamic sizes. One command runs them all."""

    @cache
    def written(base: Path) -> tuple[Path, dict[str, Exception]]:
        root, failures = Path(tempfile.mkdtemp(dir=base)), {}
        for name, case in cases.items():
            try:
                case.save(root / name)
                case.save(root / f"{name}.dynamic", dynamic=True)
            except Exception as error:
                failures[name] = error
        return root, failures

    @cache
    def outcomes(root: Path, backend: str) -> dict[str, Outcome]:
        return kiln_test([root], backend)

    @pytest.mark.parametrize("name", cases)
    @pytest.mark.parametrize("backend", backends)
    def test(backend: str, name: str, tmp_path_factory: pytest.TempPathFactory) -> None:
        (root, failures), error = written(tmp_path_factory.getbasetemp()), cases[name].error
        assert name not in failures, f"{name} has no expected values: {failures[name]}"
        for folder in (name, f"{name}.dynamic"):
            outcome = outcomes(root, backend)[folder]
            context = f"{root / folder}{outcome.detail}\n{cases[name].body}"
            assert outcome.verdict == ("REFUSED" if error else "ok"), context
            assert not error or re.search(error, outcome.detail), context

    return test
