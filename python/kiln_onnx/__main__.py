"""The `kiln` command, with onnxruntime at hand for `kiln check` where that is installed."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx

from kiln_onnx import _core
from kiln_onnx._arrays import array_of, tensor_of


def run_onnxruntime(path: str, inputs: Mapping[str, _core.Tensor], values: Sequence[str]) -> dict[str, _core.Tensor]:
    """The values of these names in the model's main graph, as far as they are tensors."""
    import onnxruntime

    model = onnx.load(path, format="protobuf", load_external_data=False)
    outputs = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in values if name not in outputs)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # The model as it is written, and not as another compiler rewrites it.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(Path(path).parent))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    results = session.run(list(values), {name: array_of(tensor) for name, tensor in inputs.items()})
    return {name: tensor_of(result) for name, result in zip(values, results) if isinstance(result, np.ndarray)}


def main() -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    arguments = [os.fsencode(argument) for argument in sys.argv[1:]]
    return _core.run_command(arguments, run_onnxruntime if find_spec("onnxruntime") else None)


if __name__ == "__main__":
    sys.exit(main())
