"""How load time and memory grow from 5,000 to 50,000 nodes. Fails where they grow faster than the graph."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

KILN = Path(__file__).parents[1] / "build/native/kiln"
SIZES = (5_000, 50_000)
# Ten times the nodes may cost this much more: caches and sorting add a little.
ALLOWED_GROWTH = 15
WIDTH = 16


def layer(source: str, index: int) -> list[NodeProto]:
    return [
        helper.make_node("MatMul", [source, f"w{index}"], [f"m{index}"]),
        helper.make_node("Add", [f"m{index}", source], [f"a{index}"]),
        helper.make_node("Tanh", [f"a{index}"], [f"t{index}"]),
        helper.make_node("Softmax", [f"t{index}"], [f"v{index}"]),
    ]


def deep_layers(count: int) -> list[NodeProto]:
    return [node for i in range(count // 4) for node in layer(f"v{i - 1}" if i else "x", i)]


def deep_elementwise(count: int) -> list[NodeProto]:
    steps = [("Add", ["x"]), ("Tanh", []), ("Mul", ["x"]), ("Neg", [])]
    names = ["x", *(f"v{i}" for i in range(count))]
    return [helper.make_node(steps[i % 4][0], [names[i], *steps[i % 4][1]], [names[i + 1]]) for i in range(count)]


def wide(join: str) -> Callable[[int], list[NodeProto]]:
    def nodes(count: int) -> list[NodeProto]:
        last = helper.make_node(join, [f"v{i}" for i in range(count // 4)], ["y"])
        if join == "Concat":
            last.attribute.append(helper.make_attribute("axis", 0))
        return [*(node for i in range(count // 4) for node in layer("x", i)), last]

    return nodes


GRAPHS = {
    "deep-layers": deep_layers,
    "deep-elementwise": deep_elementwise,
    "wide-concat": wide("Concat"),
    "wide-sum": wide("Sum"),
}


def write(name: str, size: int, path: Path) -> None:
    nodes = GRAPHS[name](size)
    random = np.random.default_rng(0)
    names = [node.input[1] for node in nodes if node.op_type == "MatMul"]
    weights = [numpy_helper.from_array(random.random((WIDTH, WIDTH), np.float32), name) for name in names]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [4, WIDTH])
    y = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "graph", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def measure(path: Path) -> tuple[float, float, float]:
    """The seconds that loading takes, and the processor seconds and megabytes of the whole command."""
    command = [str(KILN), "bench", str(path), "--runs", "1", "--no-check", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        text = process.stdout.read() if process.stdout else b""
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(text)["times"]["create_ms"] / 1e3, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS), help=", ".join(GRAPHS))
    is_linear = True
    print(f"{'graph':18}{'nodes':>8}{'load s':>9}{'CPU s':>9}{'peak MB':>9}")
    for name in parser.parse_args().graphs:
        figures = []
        for size in SIZES:
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                # In a process of its own, since a command's peak memory starts at that of its parent.
                with ProcessPoolExecutor(1) as writer:
                    writer.submit(write, name, size, Path(file.name)).result()
                figures.append(measure(Path(file.name)))
            print(f"{name:18}{size:8}" + "".join(f"{figure:9.2f}" for figure in figures[-1]), flush=True)
        growth = [large / small for small, large in zip(*figures)]
        print(f"{'':18}{'growth':>8}" + "".join(f"{factor:8.1f}x" for factor in growth))
        # The clock also counts whatever else the machine does.
        is_linear = is_linear and max(growth[1:]) <= ALLOWED_GROWTH
    sys.exit(0 if is_linear else 1)


if __name__ == "__main__":
    main()
