"""Takes the one ill-conditioned step out of Kokoro.

Its vocoder takes the phase of a spectrum, which jumps by 2 pi with the sign of a rounding error. So two right
runtimes give waveforms that sound the same and cannot be compared. Here the phase is zero, and the spectrum an output.
"""

from pathlib import Path

import onnx
from onnx import helper


def zero_phase(source: Path, target: Path, keep_waveform: bool) -> None:
    model = onnx.load(source)
    nodes = model.graph.node
    spectrum = next(node for node in nodes if node.op_type == "STFT").output[0]
    phases: set[str] = set()
    for node in nodes:
        if node.op_type == "Concat" and phases.intersection(node.input):
            magnitude, node.input[1] = node.input[0], "zero_phase"
            nodes.insert(list(nodes).index(node), helper.make_node("Sub", [magnitude, magnitude], ["zero_phase"]))
            break
        if node.op_type == "Atan" or phases.intersection(node.input):
            phases.update(node.output)
    if not keep_waveform:
        del model.graph.output[:]
    model.graph.output.append(helper.make_tensor_value_info(spectrum, onnx.TensorProto.FLOAT, [None] * 4))
    onnx.save(model, target)
