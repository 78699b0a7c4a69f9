"""Writes three versions of a model with external data: `python cache_models.py OUT`.

A graph of version g with the weights of version w gives 10 g + w.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

for version, mebibytes in [(1, 1), (2, 1), (3, 3)]:
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        net (float[1] x) => (float[1] y) {{
            tens = Constant<value_float = {10.0 * version}>() ones = ReduceMax(w) y = Sum(x, tens, ones)
        }}""")
    model.graph.initializer.append(numpy_helper.from_array(np.full(mebibytes << 18, version, np.float32), "w"))
    folder = Path(sys.argv[1]) / f"v{version}"
    folder.mkdir()
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="net.data")
