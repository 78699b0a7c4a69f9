"""Writes a model that takes a LoRA adapter, and an adapter for it: `python lora_models.py OUT`."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper

GRAPH = """<ir_version: 10, opset_import: ["": 21]>
lora (float[1, 2] x, float[2, rank] down, float[rank, 2] up) => (float[1, 2] y)
{ low = MatMul(x, down) change = MatMul(low, up) y = Add(x, change) }"""
WEIGHTS = {"down": np.array([[1], [2]], np.float32), "up": np.array([[10, 100]], np.float32)}


def main() -> None:
    folder = Path(sys.argv[1])
    model = onnx.parser.parse_model(GRAPH)
    for name, shape in (("down", (2, 0)), ("up", (0, 2))):
        model.graph.initializer.append(numpy_helper.from_array(np.zeros(shape, np.float32), name))
    onnx.save(model, folder / "lora.onnx")
    adapter = onnxruntime.AdapterFormat()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in WEIGHTS.items()}
    adapter.set_parameters(values)
    adapter.export_adapter(str(folder / "lora.onnx_adapter"))


if __name__ == "__main__":
    main()
