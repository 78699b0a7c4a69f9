"""A drawn graph, what is known of its values' precision, and its form as an ONNX model."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Dim = tuple[int, ...]
"""One size for each run."""
Shape = tuple[Dim, ...]

FLOAT32_ROUNDING = 2e-6
FLOAT16_ROUNDING = 2.0**-10


@dataclass(frozen=True)
class Value:
    """No element exceeds `bound`. Where `grid` is not 0, each is a multiple of it, which no sound kernel can round."""

    name: str
    dtype: np.dtype[Any]
    shape: Shape
    bound: float
    grid: float

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_real(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_empty(self) -> bool:
        return any(0 in dim for dim in self.shape)


@dataclass(frozen=True)
class Step:
    """An error in an input grows by at most `gain`; in a `bilinear` step, also by the size of the other operand."""

    op_type: str
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    attributes: dict[str, Any]
    gain: float = 1
    bilinear: bool = False


@dataclass(frozen=True)
class DrawnGraph:
    runs: tuple[int, ...]
    feeds: dict[Value, list[Array]] = field(default_factory=dict)
    weights: dict[Value, Array] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def results(self) -> list[Value]:
        return [value for step in self.steps for value in step.outputs]

    def computing(self, outputs: list[Value]) -> "DrawnGraph":
        """Only what these outputs need. A value that is fed is no longer computed."""
        needed: set[Value | None] = set(outputs)
        steps = []
        for step in reversed(self.steps):
            if any(value in needed and value not in self.feeds for value in step.outputs):
                needed.update(step.inputs)
                steps.append(step)
        return replace(
            self,
            feeds={value: data for value, data in self.feeds.items() if value in needed},
            weights={value: data for value, data in self.weights.items() if value in needed},
            steps=steps[::-1],
            outputs=outputs,
        )

    def to_onnx(self) -> onnx.ModelProto:
        def declared(value: Value) -> onnx.ValueInfoProto:
            sizes = [{dim[run] for run in self.runs} for dim in value.shape]
            shape = [size.pop() if len(size) == 1 else None for size in sizes]
            return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)

        nodes = [
            helper.make_node(
                step.op_type,
                [value.name if value else "" for value in step.inputs],
                [value.name for value in step.outputs],
                **step.attributes,
            )
            for step in self.steps
        ]
        graph = helper.make_graph(
            nodes,
            "drawn",
            [declared(value) for value in self.feeds],
            [declared(value) for value in self.outputs],
            [numpy_helper.from_array(data, value.name) for value, data in self.weights.items()],
        )
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def magnitude(arrays: list[Array]) -> float:
    return float(np.max([np.abs(array.astype(np.float64)).max(initial=0) for array in arrays]))


def error_bounds(graph: DrawnGraph, results: dict[Value, list[Array]]) -> dict[Value, float]:
    """How far each value may lie from `results` through rounding alone, however its steps are fused and stored."""
    sizes = {value: magnitude(arrays) for value, arrays in (graph.feeds | results).items()}
    sizes |= {value: magnitude([array]) for value, array in graph.weights.items()}
    errors = dict.fromkeys([*graph.feeds, *graph.weights], 0.0)
    for step in graph.steps:
        inputs = [value for value in step.inputs if value]
        operands = [value for value in inputs if value.is_real] or inputs
        gains = [step.gain] * len(operands)
        if step.bilinear and len(operands) > 1:
            gains[:2] = step.gain * sizes[operands[1]], step.gain * sizes[operands[0]]
            gains[2:] = [1.0] * len(gains[2:])
        inherited = sum(gain * errors[value] for gain, value in zip(gains, operands))
        terms = max(gain * sizes[value] for gain, value in zip(gains, operands))
        for value in step.outputs:
            errors[value] = 0
            if value.grid:
                continue
            errors[value] = inherited + FLOAT32_ROUNDING * (sizes[value] + terms)
            if value.dtype == np.float16:
                errors[value] += FLOAT16_ROUNDING * sizes[value] + 2.0**-14
            if not sizes[value] + errors[value] < float(np.finfo(value.dtype).max) / 2:
                errors[value] = np.inf
    return errors
