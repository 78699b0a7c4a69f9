"""Takes the ill-conditioned steps out of Kokoro, after which ONNX Runtime disagrees even with itself.

Its vocoder takes the sine of an angle of thousands of radians, then the phase of a spectrum, which jumps by 2 pi with
the sign of a rounding error, and last the sine and exponential of values up to 30. Here those arguments are scaled
down, the phase is zero, and the spectrum is an output.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

# What divides the input of each of these nodes.
DIVISORS = {"l_sin_gen/Sin": 1024, "generator/Sin": 32, "generator/Exp": 32}


def scale_down(graph: onnx.GraphProto, name: str, divisor: float) -> None:
    position, node = next((i, node) for i, node in enumerate(graph.node) if node.name.endswith(name))
    argument, node.input[0] = node.input[0], f"{name}/small"
    graph.initializer.append(numpy_helper.from_array(np.array(divisor, np.float32), f"{name}/divisor"))
    graph.node.insert(position, helper.make_node("Div", [argument, f"{name}/divisor"], [node.input[0]]))


def zero_phase(graph: onnx.GraphProto) -> None:
    phases: set[str] = set()
    for position, node in enumerate(graph.node):
        if node.op_type == "Concat" and phases.intersection(node.input):
            magnitude, node.input[1] = node.input[0], "zero_phase"
            graph.node.insert(position, helper.make_node("Sub", [magnitude, magnitude], ["zero_phase"]))
            return
        if node.op_type == "Atan" or phases.intersection(node.input):
            phases.update(node.output)


def make_comparable(source: Path, target: Path, keep_waveform: bool) -> None:
    model = onnx.load(source)
    for name, divisor in DIVISORS.items():
        scale_down(model.graph, name, divisor)
    zero_phase(model.graph)
    if not keep_waveform:
        del model.graph.output[:]
    spectrum = next(node for node in model.graph.node if node.op_type == "STFT").output[0]
    model.graph.output.append(helper.make_tensor_value_info(spectrum, onnx.TensorProto.FLOAT, [None] * 4))
    onnx.save(model, target)
