"""Small models, and their .ort files as ONNX Runtime's converter writes them by default: `python ort_files.py OUT`."""

import contextlib
import io
import sys
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime.tools.convert_onnx_models_to_ort import OptimizationStyle, convert_onnx_models_to_ort

Arrays = dict[str, NDArray[np.generic]]


def normal(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def small_integers(*shape: int) -> NDArray[np.int8]:
    return (normal(*shape) * 20).astype(np.int8)


QUANTISATION: Arrays = {
    "s": np.array(0.0625, np.float32),
    "t": np.array(0.37, np.float32),
    "z": np.array(128, np.uint8),
    "wz": np.array(0, np.int8),
}
# The graph, its weights, its inputs, and operators that the converter is to put in it.
MODELS: dict[str, tuple[str, Arrays, Arrays, list[str]]] = {
    "fused": (
        """(float[n, 3, 6, 6] x) => (float[n, 5] y, float[n, 5] z) <float half = {0.5}> {
            c = Conv<pads=[1, 1, 1, 1]>(x, w) r = Relu(c) f = Flatten(r) g = Gemm(f, u) y = Sigmoid(g)
            m = MatMul(y, v) z = Mul(m, half) }""",
        {"w": normal(2, 3, 3, 3), "u": normal(72, 5) / 9, "v": normal(5, 5)},
        {"x": normal(2, 3, 6, 6)},
        ["FusedConv", "FusedGemm", "FusedMatMul"],
    ),
    "quantised": (
        """(uint8[1, 4, 6, 6] x) => (uint8[1, 4, 2, 2] y) {
            c = QLinearConv(x, s, z, w, s, wz, t, z) y = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(c) }""",
        {"w": small_integers(4, 4, 3, 3), **QUANTISATION},
        {"x": (small_integers(1, 4, 6, 6) // 2 + 64).astype(np.uint8)},
        ["channels_last", "NhwcMaxPool"],
    ),
    "branches": (
        """(float[2] x, bool c) => (float[2] y) { y = If(c) <
            then_branch = t () => (float[2] a) { a = Add(x, w) }, else_branch = e () => (float[2] b) { b = Neg(x) }> }""",
        {"w": normal(2)},
        {"x": normal(2), "c": np.array(True)},
        [],
    ),
    "labelled": (
        """(string[n] x) => (string[n] y) <string[2] names = {"no", "sí"}> {
            h = ai.onnx.ml.OneHotEncoder<cats_strings=["a", "b"]>(x)
            l, p = ai.onnx.ml.TreeEnsembleClassifier<nodes_treeids=[0, 0, 0], nodes_nodeids=[0, 1, 2],
                nodes_featureids=[1, 0, 0], nodes_values=[0.5, 0.0, 0.0], nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
                nodes_truenodeids=[1, 0, 0], nodes_falsenodeids=[2, 0, 0], classlabels_int64s=[0, 1],
                class_treeids=[0, 0], class_nodeids=[1, 2], class_ids=[0, 0], class_weights=[0.0, 1.0]>(h)
            y = Gather(names, l) }""",
        {},
        {"x": np.array(["a", "b", "c"], object)},
        [],
    ),
}


def write_ort_files(folder: Path) -> None:
    """NAME.onnx, NAME.ort and NAME.with_runtime_opt.ort."""
    for name, (graph, weights, _, _) in MODELS.items():
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> g {graph}')
        model.graph.initializer.extend(onnx.numpy_helper.from_array(array, key) for key, array in weights.items())
        onnx.save(model, folder / f"{name}.onnx")
    with contextlib.redirect_stdout(io.StringIO()):
        convert_onnx_models_to_ort(folder, optimization_styles=list(OptimizationStyle))


if __name__ == "__main__":
    write_ort_files(Path(sys.argv[1]))
