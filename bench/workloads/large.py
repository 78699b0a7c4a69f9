"""Writes a model that is little but weights, for bench/pages/large.js: a chain of products with distinct matrices.

    python3 bench/workloads/large.py build/workloads

The default has 4.83 GB in one external file, so offsets in it pass 32 bits. This file needs only numpy and onnx.
"""

import argparse
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

DATA = "model.data"


def matrix(layer: int, width: int) -> NDArray[np.float32]:
    """Scaled so that a product keeps the length of a vector."""
    values = np.random.default_rng(layer).random((width, width), dtype=np.float32)
    values -= 0.5
    values *= (12 / width) ** 0.5
    return values


def chain(layers: int, width: int, rows: int | str) -> onnx.ModelProto:
    size = 4 * width * width
    weights = []
    for layer in range(layers):
        weight = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[width, width])
        weight.data_location = TensorProto.EXTERNAL
        for key, value in {"location": DATA, "offset": layer * size, "length": size}.items():
            weight.external_data.add(key=key, value=str(value))
        weights.append(weight)
    names = ["x", *(f"h{layer}" for layer in range(1, layers)), "y"]
    nodes = [helper.make_node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(layers)]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows, width]) for name in "xy")
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def write(folder: Path, layers: int, width: int, rows: int | str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(chain(layers, width, rows), folder / "model.onnx")
    x = y = np.random.default_rng(layers).standard_normal(width, dtype=np.float32)
    threads = min(os.cpu_count() or 1, 8)
    with (folder / DATA).open("wb") as file, ThreadPoolExecutor(threads) as pool:
        for first in range(0, layers, threads):
            for weights in pool.map(matrix, range(first, min(first + threads, layers)), [width] * threads):
                file.write(weights.data)
                y = y @ weights
    (folder / "expected.json").write_text(json.dumps({"x": x.tolist(), "y": y.tolist()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", type=Path, help="the model goes into its folder `large`")
    parser.add_argument("--layers", type=int, default=72)
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--dynamic", action="store_true", help="leave the number of rows open")
    options = parser.parse_args()
    write(options.workloads / "large", options.layers, options.width, "rows" if options.dynamic else 1)


if __name__ == "__main__":
    main()
