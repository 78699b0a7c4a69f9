"""Writes SmolLM2-135M-Instruct with 4-bit weights, laid out like the ONNX repositories on Hugging Face.

    python smollm.py FOLDER

The graph has the form that onnxruntime-genai's builder gives a Llama. It is built here, since that needs PyTorch.
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from huggingface_hub import parse_local_safetensors_file_metadata, snapshot_download
from onnx import TensorProto, helper, numpy_helper

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT_FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")
BLOCK = 32


def read_weights(file: Path) -> dict[str, np.ndarray]:
    header = 8 + int(np.fromfile(file, "<u8", 1)[0])
    data = np.memmap(file, np.uint8, "r", header)
    return {
        name: data[slice(*tensor.data_offsets)].view(ml_dtypes.bfloat16).reshape(tensor.shape)
        for name, tensor in parse_local_safetensors_file_metadata(file).tensors.items()
    }


def quantise(matrix: np.ndarray, bits: int) -> dict[str, np.ndarray]:
    """Rounds to the nearest step of each block's range. Without zero points, this small model loses simple facts."""

    def pack(steps: np.ndarray) -> np.ndarray:
        steps = steps.clip(0, 2**bits - 1).astype(np.uint8)
        return steps if bits == 8 else steps[..., ::2] | steps[..., 1::2] << 4

    blocks = matrix.astype(np.float32).reshape(len(matrix), -1, BLOCK)
    low, high = blocks.min(-1, keepdims=True, initial=0), blocks.max(-1, keepdims=True, initial=0)
    scales = (high - low) / (2**bits - 1)
    zero_points = np.rint(-low / scales)
    return {
        f"weight_Q{bits}": pack(np.rint(blocks / scales) + zero_points),
        "weight_scales": scales[..., 0],
        "weight_zero_points": pack(zero_points[..., 0]),
    }


def build(config: dict[str, Any], weights: dict[str, np.ndarray]) -> onnx.ModelProto:
    layers, heads, kv_heads = (config[f"num_{key}"] for key in ("hidden_layers", "attention_heads", "key_value_heads"))
    head, epsilon = config["hidden_size"] // heads, config["rms_norm_eps"]
    nodes: list[onnx.NodeProto] = []
    initializers: list[TensorProto] = []

    def constant(name: str, value: np.ndarray) -> str:
        initializers.append(numpy_helper.from_array(value, name))
        return name

    def weight(module: str) -> str:
        return constant(f"{module}.weight", weights[f"{module}.weight"].astype(np.float32))

    def node(op: str, inputs: list[str], outputs: list[str] | None = None, domain: str = "", **attributes: Any) -> str:
        name = f"{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, outputs or [f"{name}/output"], name, domain=domain, **attributes))
        return str(nodes[-1].output[0])

    def linear(x: str, module: str, outputs: list[str] | None = None, bits: int = 4) -> str:
        matrix = weights[f"{module}.weight"]
        parts = [constant(f"{module}.{name}", value) for name, value in quantise(matrix, bits).items()]
        n, k = matrix.shape
        return node("MatMulNBits", [x, *parts], outputs, "com.microsoft", K=k, N=n, bits=bits, block_size=BLOCK)

    def add_norm(x: str, residual: str, module: str) -> tuple[str, str]:
        inputs, outputs = [residual, x, weight(module)], [f"{module}/output", "", "", f"{module}/sum"]
        node("SkipSimplifiedLayerNormalization", inputs, outputs, "com.microsoft", epsilon=epsilon)
        return outputs[0], outputs[3]

    def caches(prefix: str, layer: int) -> list[str]:
        return [f"{prefix}.{layer}.key", f"{prefix}.{layer}.value"]

    frequencies = config["rope_theta"] ** (-np.arange(0, head, 2) / head)
    angles = np.outer(np.arange(config["max_position_embeddings"]), frequencies)
    cos = constant("cos_cache", np.cos(angles).astype(np.float32))
    sin = constant("sin_cache", np.sin(angles).astype(np.float32))
    one = constant("one", np.array([1]))
    last = node("Cast", [node("Sub", [node("ReduceSum", ["attention_mask", one]), one])], to=TensorProto.INT32)
    total = node("Gather", [node("Shape", ["attention_mask"]), constant("sequence_axis", np.array(1))])
    total = node("Cast", [total], to=TensorProto.INT32)
    residual = node("Gather", [weight("model.embed_tokens"), "input_ids"])
    x = node("SimplifiedLayerNormalization", [residual, weight("model.layers.0.input_layernorm")], epsilon=epsilon)
    for i in range(layers):
        layer = f"model.layers.{i}"
        qkv = [linear(x, f"{layer}.self_attn.{part}_proj") for part in "qkv"]
        x = node(
            "GroupQueryAttention",
            [*qkv, *caches("past_key_values", i), last, total, cos, sin],
            [f"{layer}.self_attn/output", *caches("present", i)],
            "com.microsoft",
            num_heads=heads,
            kv_num_heads=kv_heads,
            do_rotary=1,
        )
        x, residual = add_norm(linear(x, f"{layer}.self_attn.o_proj"), residual, f"{layer}.post_attention_layernorm")
        gate = linear(x, f"{layer}.mlp.gate_proj")
        x = node("Mul", [node("Mul", [gate, node("Sigmoid", [gate])]), linear(x, f"{layer}.mlp.up_proj")])
        next_norm = f"model.layers.{i + 1}.input_layernorm" if i + 1 < layers else "model.norm"
        x, residual = add_norm(linear(x, f"{layer}.mlp.down_proj"), residual, next_norm)
    # The head is tied to the embeddings, and suffers most from rounding.
    linear(x, "model.embed_tokens", ["logits"], bits=8)

    def declare(name: str, element: int, *dims: int | str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, element, ["batch_size", *dims])

    def declare_caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        names = [name for i in range(layers) for name in caches(prefix, i)]
        return [declare(name, TensorProto.FLOAT, kv_heads, length, head) for name in names]

    inputs = [
        declare("input_ids", TensorProto.INT64, "sequence_length"),
        declare("attention_mask", TensorProto.INT64, "total_sequence_length"),
        *declare_caches("past_key_values", "past_sequence_length"),
    ]
    outputs = [
        declare("logits", TensorProto.FLOAT, "sequence_length", config["vocab_size"]),
        *declare_caches("present", "total_sequence_length"),
    ]
    graph = helper.make_graph(nodes, "main_graph", inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    source = Path(snapshot_download(REPOSITORY, allow_patterns=[*TEXT_FILES, "model.safetensors"]))
    model = build(json.loads((source / "config.json").read_text()), read_weights(source / "model.safetensors"))
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    for name in TEXT_FILES:
        shutil.copyfile(source / name, folder / name)
    onnx.save(model, folder / "onnx/model_q4.onnx")


if __name__ == "__main__":
    main()
