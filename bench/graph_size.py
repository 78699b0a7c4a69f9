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
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

KILN = Path(__file__).parents[1] / "build/native/kiln"
SIZES = (5_000, 50_000)
# Ten times the nodes may cost this much more: caches and sorting add a little.
ALLOWED_GROWTH = 15
WIDTH = 16


class Builder:
    """A graph of about `size` nodes, whose input `x` is float32[4, WIDTH]."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, value: ArrayLike) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.random(shape or (WIDTH, WIDTH), np.float32) / WIDTH)

    def layer(self, source: str, weight: str = "") -> str:
        return self("Softmax", self("Tanh", self("Add", self("MatMul", source, weight or self.weight()), source)))

    def chain(self, step: Callable[[str], str], start: str = "x") -> list[str]:
        """The results of all steps, each of which takes that of the one before."""
        results = [step(start)]
        while len(self.nodes) < self.size:
            results.append(step(results[-1]))
        return results

    def branches(self, weight: str = "") -> list[str]:
        return self.chain(lambda _: self.layer("x", weight))


def gru(g: Builder) -> list[str]:
    """A recurrent layer that an exporter has written out, with the results of all steps."""
    update, reset, candidate = g.weight(), g.weight(), g.weight()
    one = g.constant(np.float32(1))

    def step(h: str) -> str:
        z, r = (g("Sigmoid", g("Add", g("MatMul", h, weight), "x")) for weight in (update, reset))
        new = g("Tanh", g("Add", g("MatMul", g("Mul", r, h), candidate), "x"))
        return g("Add", g("Mul", g("Sub", one, z), new), g("Mul", z, h))

    return [g("Concat", *g.chain(step), axis=0)]


def residual(g: Builder) -> list[str]:
    return g.chain(lambda h: g("Add", h, g("Tanh", g("MatMul", h, g.weight()))))[-1:]


def attention(g: Builder) -> list[str]:
    def step(h: str) -> str:
        query, key, value = (g("MatMul", h, g.weight()) for _ in range(3))
        return g("Add", h, g("MatMul", g("Softmax", g("MatMul", query, g("Transpose", key))), value))

    return g.chain(step)[-1:]


def elementwise(g: Builder) -> list[str]:
    return g.chain(lambda h: g("Neg", g("Mul", g("Tanh", g("Add", h, "x")), "x")))[-1:]


def before_product(g: Builder) -> list[str]:
    start = g("MatMul", "x", g.weight())
    return [g("MatMul", g.chain(lambda h: g("Tanh", g("Add", h, start)), start)[-1], g.weight())]


def affine(g: Builder) -> list[str]:
    """Constant offsets and scales, which fold into the product before them."""
    start = g("MatMul", "x", g.weight())
    return g.chain(lambda h: g("Mul", g("Add", h, g.weight(WIDTH)), g.weight(WIDTH)), start)[-1:]


def offsets(g: Builder) -> list[str]:
    return g.chain(lambda h: g("Add", h, g.weight(WIDTH)), g("MatMul", "x", g.weight()))[-1:]


def movement(g: Builder) -> list[str]:
    shape = g.constant([4, WIDTH])
    return g.chain(lambda h: g("Reshape", g("Transpose", h), shape))[-1:]


def constants(g: Builder) -> list[str]:
    """Each step of a chain of constants is read."""
    terms = g.chain(lambda w: g("Tanh", g("Neg", g("Cos", g("Neg", w)))), g.weight(WIDTH))
    return [g("Sum", "x", *terms)]


def at_load(g: Builder) -> list[str]:
    """Products of weights that are too large to fold on the host."""
    factor = g.weight(80, 80)
    return [g("MatMul", "x", g.chain(lambda w: g("Tanh", g("MatMul", w, factor)), g.weight(WIDTH, 80))[-1])]


def shapes(g: Builder) -> list[str]:
    first, rest = g.constant([0]), g.constant([-1])

    def step(h: str) -> str:
        return g("Tanh", g("Reshape", h, g("Concat", g("Gather", g("Shape", h), first), rest, axis=0)))

    return g.chain(step)[-1:]


def appends(g: Builder) -> list[str]:
    return g.chain(lambda rows: g("Concat", rows, g.layer("x"), axis=0))[-1:]


def scatters(g: Builder) -> list[str]:
    row = g.constant([[1]])
    return g.chain(lambda h: g("ScatterND", h, row, g("Tanh", g("ReduceSum", h, g.constant([0])))))[-1:]


def slices(g: Builder) -> list[str]:
    """Each step reads its own part of a wide Concat."""
    g.size //= 2
    parts = g.branches()
    whole = g("Concat", *parts, axis=0)
    h = "x"
    for i in range(len(parts)):
        h = g("Tanh", g("MatMul", g("Add", h, g("Gather", whole, g.constant(4 * i))), g.weight()))
    return [h]


def shared_statistic(g: Builder) -> list[str]:
    row = g("LayerNormalization", g("Gather", "x", g.constant([0])), g.weight(WIDTH))
    return [g("Concat", *g.chain(lambda _: g("Tanh", g("MatMul", row, g.weight()))), axis=0)]


def loops(g: Builder) -> list[str]:
    """Recurrent layers of 16 steps. Each counts, with its Reshape, for the ten nodes that it stands for."""
    g.size //= 5
    sequence = g.constant([WIDTH, 1, 4])

    def step(h: str) -> str:
        return g("RNN", g("Reshape", h, sequence), g.weight(1, 4, 4), g.weight(1, 4, 4))

    return g.chain(step)[-1:]


def conditions(g: Builder) -> list[str]:
    """Each If waits for the layers before it, and so starts a segment."""
    zero = g.constant(np.float32(0))

    def branch(operator: str, h: str) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(f"{h}_{operator}", TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(operator, [h], [result.name])], operator, [], [result])

    def step(h: str) -> str:
        h = g.layer(g.layer(h))
        is_positive = g("Greater", g("ReduceSum", h, keepdims=0), zero)
        return g("If", is_positive, then_branch=branch("Neg", h), else_branch=branch("Abs", h))

    return g.chain(step)[-1:]


# Each gives the graph's outputs.
GRAPHS: dict[str, Callable[[Builder], list[str]]] = {
    "deep-layers": lambda g: g.chain(g.layer)[-1:],
    "deep-gru": gru,
    "deep-residual": residual,
    "deep-attention": attention,
    "deep-elementwise": elementwise,
    "deep-between": before_product,
    "deep-affine": affine,
    "deep-offsets": offsets,
    "deep-movement": movement,
    "deep-constants": constants,
    "deep-at-load": at_load,
    "deep-shapes": shapes,
    "deep-appends": appends,
    "deep-scatters": scatters,
    "deep-loops": loops,
    "deep-conditions": conditions,
    "wide-concat": lambda g: [g("Concat", *g.branches(), axis=0)],
    "wide-sum": lambda g: [g("Sum", *g.branches())],
    "wide-slices": slices,
    "wide-outputs": lambda g: g.branches(),
    "shared-weight": lambda g: [g("Concat", *g.branches(g.weight()), axis=0)],
    "shared-statistic": shared_statistic,
}


def write(name: str, size: int, path: Path) -> None:
    builder = Builder(size)
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in GRAPHS[name](builder)]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [4, WIDTH])
    graph = helper.make_graph(builder.nodes, "graph", [x], outputs, builder.weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def measure(path: Path, backend: str) -> tuple[float, float, float]:
    """The seconds that loading takes, and the processor seconds and megabytes of the whole command."""
    command = [str(KILN), "bench", str(path), "--backend", backend, "--runs", "1", "--no-check", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        text = process.stdout.read() if process.stdout else b""
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(text)["times"]["create_ms"] / 1e3, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS), help=", ".join(GRAPHS))
    parser.add_argument("--backend", choices=["gpu", "cpu"], default="cpu")
    arguments = parser.parse_args()
    is_linear = True
    print(f"{'graph':18}{'nodes':>8}{'load s':>9}{'CPU s':>9}{'peak MB':>9}")
    for name in arguments.graphs:
        figures = []
        for size in SIZES:
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                # In processes of their own, since a command's peak memory starts at that of its parent.
                with ProcessPoolExecutor(1) as writer:
                    writer.submit(write, name, size, Path(file.name)).result()
                with ProcessPoolExecutor(1) as runner:
                    figures.append(runner.submit(measure, Path(file.name), arguments.backend).result())
            print(f"{name:18}{size:8}" + "".join(f"{figure:9.2f}" for figure in figures[-1]), flush=True)
        growth = [large / small for small, large in zip(*figures)]
        print(f"{'':18}{'growth':>8}" + "".join(f"{factor:8.1f}x" for factor in growth))
        # The clock also counts whatever else the machine does.
        is_linear = is_linear and max(growth[1:]) <= ALLOWED_GROWTH
    sys.exit(0 if is_linear else 1)


if __name__ == "__main__":
    main()
