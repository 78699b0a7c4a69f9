"""Llama-shaped decoders in the form of the q4 and q4f16 downloads: MatMulNBits and GroupQueryAttention."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

HEAD, BLOCK = 64, 32


class Decoder(NamedTuple):
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int
    dtype: type[np.floating[Any]]


LLAMA_1B = Decoder(layers=16, hidden=8192, heads=32, kv_heads=8, vocabulary=128256, dtype=np.float16)
SMOLLM_135M = Decoder(layers=30, hidden=1536, heads=9, kv_heads=3, vocabulary=49152, dtype=np.float32)


def build(decoder: Decoder) -> onnx.ModelProto:
    layers, hidden, heads, kv_heads, vocabulary, dtype = decoder
    width, element = heads * HEAD, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[TensorProto] = []

    def constant(value: np.ndarray) -> str:
        weights.append(numpy_helper.from_array(value, f"w{len(weights)}"))
        return weights[-1].name

    def node(op: str, inputs: list[str], outputs: list[str] | None = None, domain: str = "", **attributes: Any) -> str:
        outputs = outputs or [f"t{len(nodes)}"]
        nodes.append(helper.make_node(op, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def linear(x: str, k: int, n: int) -> str:
        nibbles = rng.integers(1, 16, (2, n, k // BLOCK, BLOCK // 2), dtype=np.uint8)
        scales = np.full(n * k // BLOCK, 0.23 / k**0.5, dtype)
        inputs = [x, constant(nibbles[0] | nibbles[1] << 4), constant(scales)]
        return node("MatMulNBits", inputs, domain="com.microsoft", K=k, N=n, bits=4, block_size=BLOCK)

    def add_norm(x: str, residual: str) -> tuple[str, str]:
        outputs = [f"n{len(nodes)}", "", "", f"r{len(nodes)}"]
        node("SkipSimplifiedLayerNormalization", [x, residual, ones], outputs, "com.microsoft", epsilon=1e-5)
        return outputs[0], outputs[3]

    angles = np.outer(np.arange(4096), 500000.0 ** (-np.arange(0, HEAD, 2) / HEAD))
    cos, sin = constant(np.cos(angles).astype(dtype)), constant(np.sin(angles).astype(dtype))
    ones, one = constant(np.ones(width, dtype)), constant(np.array([1]))
    last = node("Cast", [node("Sub", [node("ReduceSum", ["attention_mask", one]), one])], to=TensorProto.INT32)
    total = node("Gather", [node("Shape", ["attention_mask"]), constant(np.array(1))])
    total = node("Cast", [total], to=TensorProto.INT32)
    table = rng.standard_normal((vocabulary, width), np.float32).astype(dtype)
    residual = node("Gather", [constant(table), "input_ids"])
    x = node("SimplifiedLayerNormalization", [residual, ones], epsilon=1e-5)
    for i in range(layers):
        qkv = [linear(x, width, n * HEAD) for n in (heads, kv_heads, kv_heads)]
        x = node(
            "GroupQueryAttention",
            [*qkv, f"past.{i}.key", f"past.{i}.value", last, total, cos, sin],
            [f"attention{i}", f"present.{i}.key", f"present.{i}.value"],
            "com.microsoft",
            num_heads=heads,
            kv_num_heads=kv_heads,
            do_rotary=1,
        )
        x, residual = add_norm(linear(x, width, width), residual)
        gate = linear(x, width, hidden)
        x = node("Mul", [node("Mul", [gate, node("Sigmoid", [gate])]), linear(x, width, hidden)])
        x, residual = add_norm(linear(x, hidden, width), residual)
    x = node("Slice", [x, constant(np.array([-1])), constant(np.array([2**31])), one])
    node("Identity", [linear(x, width, vocabulary)], ["logits"])

    def cache(prefix: str) -> list[onnx.ValueInfoProto]:
        names = [f"{prefix}.{i}.{part}" for i in range(layers) for part in ("key", "value")]
        return [helper.make_tensor_value_info(n, element, [1, kv_heads, prefix, HEAD]) for n in names]

    inputs = [
        helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "new"]),
        helper.make_tensor_value_info("attention_mask", TensorProto.INT64, [1, "present"]),
        *cache("past"),
    ]
    outputs = [helper.make_tensor_value_info("logits", element, [1, 1, vocabulary]), *cache("present")]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "llm", inputs, outputs, weights), opset_imports=opsets, ir_version=10
    )
