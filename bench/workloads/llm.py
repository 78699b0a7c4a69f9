"""A Llama-3.2-1B-shaped decoder in the form of the q4f16 downloads: MatMulNBits and GroupQueryAttention."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LAYERS, WIDTH, HIDDEN, HEADS, KV_HEADS, HEAD, VOCABULARY, BLOCK = 16, 2048, 8192, 32, 8, 64, 128256, 32


def build(layers: int = LAYERS, vocabulary: int = VOCABULARY) -> onnx.ModelProto:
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
        scales = np.full(n * k // BLOCK, 0.23 / k**0.5, np.float16)
        inputs = [x, constant(nibbles[0] | nibbles[1] << 4), constant(scales)]
        return node("MatMulNBits", inputs, domain="com.microsoft", K=k, N=n, bits=4, block_size=BLOCK)

    def add_norm(x: str, residual: str) -> tuple[str, str]:
        outputs = [f"n{len(nodes)}", "", "", f"r{len(nodes)}"]
        node("SkipSimplifiedLayerNormalization", [x, residual, ones], outputs, "com.microsoft", epsilon=1e-5)
        return outputs[0], outputs[3]

    angles = np.outer(np.arange(4096), 500000.0 ** (-np.arange(0, HEAD, 2) / HEAD))
    cos, sin = constant(np.cos(angles).astype(np.float16)), constant(np.sin(angles).astype(np.float16))
    ones, one = constant(np.ones(WIDTH, np.float16)), constant(np.array([1]))
    last = node("Cast", [node("Sub", [node("ReduceSum", ["attention_mask", one]), one])], to=TensorProto.INT32)
    total = node("Gather", [node("Shape", ["attention_mask"]), constant(np.array(1))])
    total = node("Cast", [total], to=TensorProto.INT32)
    table = rng.standard_normal((vocabulary, WIDTH), np.float32).astype(np.float16)
    residual = node("Gather", [constant(table), "input_ids"])
    x = node("SimplifiedLayerNormalization", [residual, ones], epsilon=1e-5)
    for i in range(layers):
        qkv = [linear(x, WIDTH, n * HEAD) for n in (HEADS, KV_HEADS, KV_HEADS)]
        x = node(
            "GroupQueryAttention",
            [*qkv, f"past.{i}.key", f"past.{i}.value", last, total, cos, sin],
            [f"attention{i}", f"present.{i}.key", f"present.{i}.value"],
            "com.microsoft",
            num_heads=HEADS,
            kv_num_heads=KV_HEADS,
            do_rotary=1,
        )
        x, residual = add_norm(linear(x, WIDTH, WIDTH), residual)
        gate = linear(x, WIDTH, HIDDEN)
        x = node("Mul", [node("Mul", [gate, node("Sigmoid", [gate])]), linear(x, WIDTH, HIDDEN)])
        x, residual = add_norm(linear(x, HIDDEN, WIDTH), residual)
    x = node("Slice", [x, constant(np.array([-1])), constant(np.array([2**31])), one])
    node("Identity", [linear(x, WIDTH, vocabulary)], ["logits"])

    def cache(prefix: str) -> list[onnx.ValueInfoProto]:
        names = [f"{prefix}.{i}.{part}" for i in range(layers) for part in ("key", "value")]
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT16, [1, KV_HEADS, prefix, HEAD]) for n in names]

    inputs = [
        helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "new"]),
        helper.make_tensor_value_info("attention_mask", TensorProto.INT64, [1, "present"]),
        *cache("past"),
    ]
    outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT16, [1, 1, vocabulary]), *cache("present")]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "llm", inputs, outputs, weights), opset_imports=opsets, ir_version=10
    )
