"""The networks of the demo site's Measure page. Their weights and inputs are seeded, so the page makes them itself.

Each workload's folder has model.onnx without weights, what ONNX Runtime's CPU gives for two inputs, and a case.json as
in bench/workloads/export.py. Its `recipes` say how site/recipes.js makes the files that are left out.
"""

import json
import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

WEIGHTS, LATER_INPUT = "model.data", "later_input.bin"
HEAD, BLOCK = 64, 32


@dataclass
class Recipe:
    """`count` numbers: reals within `limit` of zero, or whole numbers below it."""

    type: str
    count: int
    limit: float
    seed: int

    def values(self) -> np.ndarray:
        bits = (np.arange(self.count, dtype=np.uint32) + np.uint32(self.seed << 24 & 0xFFFFFFFF)) ^ np.uint32(self.seed)
        for factor in (0x9E3779B1, 0x85EBCA6B):
            bits *= np.uint32(factor)
            bits ^= bits >> 15
        unit = bits / 2**32
        return ((2 * unit - 1 if self.type == "float32" else unit) * self.limit).astype(self.type)


class Network:
    def __init__(self) -> None:
        self.graph = helper.make_graph([], "network", [], [])
        self.inputs: list[dict[str, Any]] = []
        self.recipes: dict[str, list[Recipe]] = {WEIGHTS: []}
        self.weight_bytes = 0

    def add_recipe(self, file: str, dtype: str, count: int, limit: float) -> None:
        seed = 1 + sum(map(len, self.recipes.values()))
        self.recipes.setdefault(file, []).append(Recipe(dtype, count, limit, seed))

    def input(self, name: str, dims: Sequence[int], dtype: str = "float32", limit: float = 1) -> str:
        for file in [f"{name}.bin"] if self.inputs else [f"{name}.bin", LATER_INPUT]:
            self.add_recipe(file, dtype, math.prod(dims), limit)
        self.inputs.append({"name": name, "type": dtype, "dims": dims, "file": f"{name}.bin"})
        self.graph.input.append(helper.make_tensor_value_info(name, element_type(dtype), dims))
        return name

    def weight(self, dims: Sequence[int], limit: float, dtype: str = "float32") -> str:
        self.add_recipe(WEIGHTS, dtype, math.prod(dims), limit)
        length = math.prod(dims) * np.dtype(dtype).itemsize
        tensor = self.graph.initializer.add(name=f"w{len(self.graph.initializer)}", dims=dims)
        tensor.data_type, tensor.data_location = element_type(dtype), TensorProto.EXTERNAL
        for key, value in {"location": WEIGHTS, "offset": self.weight_bytes, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weight_bytes += length
        return str(tensor.name)

    def constant(self, value: Any, dtype: str = "float32") -> str:
        self.graph.initializer.append(
            numpy_helper.from_array(np.array(value, dtype), f"w{len(self.graph.initializer)}")
        )
        return str(self.graph.initializer[-1].name)

    def node(self, op: str, *inputs: str, outputs: Sequence[str] = (), **attributes: Any) -> str:
        outputs = outputs or [f"t{len(self.graph.node)}"]
        domain = "com.microsoft" if op in ("MatMulNBits", "GroupQueryAttention") else ""
        self.graph.node.append(helper.make_node(op, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def output(self, value: str, name: str = "output") -> None:
        self.node("Identity", value, outputs=[name])
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def reshape(self, x: str, *dims: int) -> str:
        return self.node("Reshape", x, self.constant(dims, "int64"))

    def conv(self, x: str, before: int, after: int, side: int, stride: int = 1, groups: int = 1) -> str:
        # These keep the size of the activations, so that the answer depends on the input through all layers.
        filters = self.weight([after, before // groups, side, side], math.sqrt(5 * groups / (before * side**2)))
        pads = [0 if stride == side else side // 2] * 4
        return self.node("Conv", x, filters, self.weight([after], 0.05), strides=[stride] * 2, pads=pads, group=groups)

    def relu_conv(self, x: str, before: int, after: int, side: int, stride: int = 1, groups: int = 1) -> str:
        return self.node("Relu", self.conv(x, before, after, side, stride, groups))

    def linear(self, x: str, before: int, after: int) -> str:
        product = self.node("MatMul", x, self.weight([before, after], math.sqrt(3 / before)))
        return self.node("Add", product, self.weight([after], 0.05))

    def int4_linear(self, x: str, before: int, after: int) -> str:
        nibbles = self.weight([after, before // BLOCK, BLOCK // 2], 256, "uint8")
        scales = self.weight([after * before // BLOCK], 0.35 / math.sqrt(before))
        return self.node("MatMulNBits", x, nibbles, scales, K=before, N=after, bits=4, block_size=BLOCK)

    def classify(self, x: str, channels: int) -> None:
        self.output(self.linear(self.node("Flatten", self.node("GlobalAveragePool", x)), channels, 1000))

    def layer_norm(self, x: str, width: int) -> str:
        return self.node("LayerNormalization", x, self.weight([width], 1.5), self.weight([width], 0.05))

    def encoder_layer(self, x: str, width: int) -> str:
        normal = self.layer_norm(x, width)
        query, key, value = (
            self.node(
                "Transpose", self.reshape(self.linear(normal, width, width), 1, -1, width // HEAD, HEAD), perm=perm
            )
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        shares = self.node("Softmax", self.node("Mul", self.node("MatMul", query, key), self.constant(HEAD**-0.5)))
        mixed = self.node("Transpose", self.node("MatMul", shares, value), perm=[0, 2, 1, 3])
        x = self.node("Add", x, self.linear(self.reshape(mixed, 1, -1, width), width, width))
        hidden = self.node("Gelu", self.linear(self.layer_norm(x, width), width, 4 * width))
        return self.node("Add", x, self.linear(hidden, 4 * width, width))

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10)


def element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def mobilenet() -> Network:
    net, channels = Network(), 32
    x = net.relu_conv(net.input("image", [1, 3, 224, 224]), 3, channels, 3, 2)
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for after, blocks, stride in stages:
        for block in range(blocks):
            wide = channels if after == 16 else 6 * channels
            y = x if wide == channels else net.relu_conv(x, channels, wide, 1)
            y = net.conv(net.relu_conv(y, wide, wide, 3, 1 if block else stride, wide), wide, after, 1)
            x, channels = net.node("Add", x, y) if block else y, after
    net.classify(net.relu_conv(x, channels, 1280, 1), 1280)
    return net


def resnet() -> Network:
    net, channels = Network(), 64
    x = net.relu_conv(net.input("image", [1, 3, 224, 224]), 3, channels, 7, 2)
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for after in (64, 64, 128, 128, 256, 256, 512, 512):
        y = net.conv(net.relu_conv(x, channels, after, 3, after // channels), after, after, 3)
        shortcut = x if after == channels else net.conv(x, channels, after, 1, 2)
        x, channels = net.node("Relu", net.node("Add", shortcut, y)), after
    net.classify(x, channels)
    return net


def unet(side: int = 192, widths: Sequence[int] = (16, 32, 64, 128)) -> Network:
    net = Network()
    levels = [net.relu_conv(net.input("image", [1, 3, side, side]), 3, widths[0], 3)]
    steps = list(pairwise(widths))
    for thin, wide in steps:
        levels.append(net.relu_conv(net.relu_conv(levels[-1], thin, wide, 3, 2), wide, wide, 3))
    x = levels.pop()
    for thin, wide in reversed(steps):
        larger = net.node("Resize", x, "", net.constant([1, 1, 2, 2]), mode="linear")
        x = net.relu_conv(net.node("Concat", larger, levels.pop(), axis=1), wide + thin, thin, 3)
    net.output(net.conv(x, widths[0], 1, 1))
    return net


def vision_transformer(width: int = 192) -> Network:
    net = Network()
    patches = net.conv(net.input("image", [1, 3, 224, 224]), 3, width, 16, 16)
    x = net.node("Transpose", net.reshape(patches, 1, width, -1), perm=[0, 2, 1])
    x = net.node("Add", x, net.weight([196, width], 0.5))
    for _ in range(12):
        x = net.encoder_layer(x, width)
    pooled = net.node("ReduceMean", net.layer_norm(x, width), net.constant([1], "int64"), keepdims=0)
    net.output(net.linear(pooled, width, 1000))
    return net


def text_encoder(tokens: int = 128, width: int = 384, layers: int = 6, words: int = 8192) -> Network:
    net = Network()
    x = net.node("Gather", net.weight([words, width], 1), net.input("tokens", [1, tokens], "int64", words))
    x = net.node("Add", x, net.weight([tokens, width], 0.5))
    for _ in range(layers):
        x = net.encoder_layer(x, width)
    net.output(net.node("ReduceMean", net.layer_norm(x, width), net.constant([1], "int64"), keepdims=0))
    return net


def decoder(tokens: int, past: int, width: int = 768, layers: int = 8, words: int = 8192) -> Network:
    """In the form of the int4 downloads, and with their cache of keys and values if there is a past."""
    net, hidden, heads = Network(), width * 8 // 3, width // HEAD
    x = net.node("Gather", net.weight([words, width], 1), net.input("tokens", [1, tokens], "int64", words))
    lengths = [net.constant([past + tokens - 1], "int32"), net.constant(past + tokens, "int32")]
    angles = np.outer(np.arange(past + tokens), 10000.0 ** (-np.arange(0, HEAD, 2) / HEAD))
    rotary = [net.constant(np.cos(angles)), net.constant(np.sin(angles))]
    caches = []

    def rms_norm(value: str) -> str:
        return net.node("SimplifiedLayerNormalization", value, net.weight([width], 1.5), epsilon=1e-5)

    for layer in range(layers):
        normal, names = rms_norm(x), [f"{layer}.key", f"{layer}.value"]
        qkv = [net.int4_linear(normal, width, count * HEAD) for count in (heads, heads // 3, heads // 3)]
        cache = [net.input(f"past.{name}", [1, heads // 3, past, HEAD]) if past else "" for name in names]
        attributes = {"num_heads": heads, "kv_num_heads": heads // 3, "do_rotary": 1}
        mixed = net.node(
            "GroupQueryAttention", *qkv, *cache, *lengths, *rotary, outputs=[f"a{layer}", *names], **attributes
        )
        caches += names
        x = net.node("Add", x, net.int4_linear(mixed, width, width))
        normal = rms_norm(x)
        gate = net.int4_linear(normal, width, hidden)
        gated = net.node(
            "Mul", net.node("Mul", gate, net.node("Sigmoid", gate)), net.int4_linear(normal, width, hidden)
        )
        x = net.node("Add", x, net.int4_linear(gated, hidden, width))
    last = net.node("Slice", x, *(net.constant([bound], "int64") for bound in (tokens - 1, tokens, 1)))
    net.output(net.int4_linear(rms_norm(last), width, words))
    net.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in caches)
    return net


def networks() -> dict[str, Network]:
    return {
        "MobileNetV2, 224 pixels": mobilenet(),
        "ResNet-18, 224 pixels": resnet(),
        "U-Net, 192 pixels": unet(),
        "ViT-Tiny, 224 pixels": vision_transformer(),
        "Text encoder, 128 tokens": text_encoder(),
        "Int4 language model, a prompt of 64 tokens": decoder(tokens=64, past=0),
        "Int4 language model, one token after 128": decoder(tokens=1, past=128),
    }


def write_workload(net: Network, folder: Path) -> None:
    made = {file: b"".join(recipe.values().tobytes() for recipe in recipes) for file, recipes in net.recipes.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for_page = net.model().SerializeToString()
    (folder / "model.onnx").write_bytes(for_page)
    with tempfile.TemporaryDirectory() as whole:
        Path(whole, WEIGHTS).write_bytes(made[WEIGHTS])
        Path(whole, "model.onnx").write_bytes(for_page)
        session = onnxruntime.InferenceSession(Path(whole, "model.onnx"), providers=["CPUExecutionProvider"])
        for answer, first in {"output.bin": net.inputs[0]["file"], "later_output.bin": LATER_INPUT}.items():
            inputs = [net.inputs[0] | {"file": first}, *net.inputs[1:]]
            feeds = {x["name"]: np.frombuffer(made[x["file"]], x["type"]).reshape(x["dims"]) for x in inputs}
            session.run(["output"], feeds)[0].tofile(folder / answer)
    case = {"inputs": net.inputs, "expected": [{"name": "output", "file": "output.bin"}], "feedback": {}}
    recipes = {file: list(map(asdict, recipes)) for file, recipes in net.recipes.items()}
    (folder / "case.json").write_text(json.dumps(case | {"recipes": recipes}))


def write_workloads(by_title: Mapping[str, Network], folder: Path) -> None:
    """Numbers their folders, and lists their titles in that order."""
    for number, net in enumerate(by_title.values()):
        write_workload(net, folder / str(number))
    (folder / "titles.json").write_text(json.dumps(list(by_title)))
