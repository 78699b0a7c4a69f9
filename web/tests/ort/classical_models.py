"""Writes the models of classical.test.js: `python classical_models.py OUT`."""

import sys
from pathlib import Path

import numpy as np
import onnx
from ort_files import write_ort_files

folder = Path(sys.argv[1]) / "classical"
folder.mkdir()
write_ort_files(folder)


def parse(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> g {graph}')


# As skl2onnx writes a classifier by default.
for kind, labels, zipped in ("string", 'strings=["no", "sí"]', "strings"), ("int64", "ints=[3, 7]", "int64s"):
    graph = f"""(float[n, 2] x) => ({kind}[n] label, seq(map({kind}, float[])) maps) {{
        label, p = ai.onnx.ml.LinearClassifier<classlabels_{labels}, coefficients=[1.0, -1.0, -1.0, 1.0],
            intercepts=[0.0, 0.0]>(x)
        maps = ai.onnx.ml.ZipMap<classlabels_{zipped}={labels.partition("=")[2]}>(p) }}"""
    onnx.save(parse(graph), folder / f"{kind}_labels.onnx")
onnx.save(
    parse("(float[2] x) => (float[2] y, seq(float[2]) s) { y = Neg(x) s = SequenceConstruct(x) }"),
    folder / "sequence.onnx",
)
overridable = parse("(float[1] x, float[n] w) => (float[n] y) { y = Add(x, w) }")
overridable.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
onnx.save(overridable, folder / "overridable.onnx")
for path in folder.iterdir():
    path.rename(folder.parent / path.name)
