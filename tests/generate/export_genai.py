"""Exports with the model builder of onnxruntime-genai."""

# The exporters are only in build/family-exporter.
# mypy: disable-error-code="import-not-found"

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime_genai
from checkpoint import random_model
from families import VOCABULARY, Genai
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer
from tokenizers.models import BPE
from transformers import PreTrainedTokenizerFast

# The builder is a script, which imports its neighbours by their bare names.
sys.path.append(str(Path(onnxruntime_genai.__file__).parent / "models"))
import builder


def add_fp4_experts(file: Path) -> None:
    """The builder quantises GPT-OSS's experts from MXFP4 tensors. Those in float32 get the same values."""
    tensors, rng = load_file(file), np.random.default_rng(0)
    for name in [name for name in tensors if re.search(r"experts\.\w+_proj$", name)]:
        experts, k, n = tensors[name].shape
        codes = rng.integers(16, size=(experts, n, k // 32, 32), dtype=np.uint8)
        scales = rng.integers(121, 124, (experts, n, k // 32), np.uint8)
        values = np.ldexp(codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32), scales[..., None].astype(int) - 127)
        tensors[name] = values.reshape(experts, n, k).swapaxes(1, 2).copy()
        tensors[f"{name}_blocks"], tensors[f"{name}_scales"] = codes[..., ::2] | codes[..., 1::2] << 4, scales
    save_file(tensors, file, {"format": "pt"})


def flatten_rotations(config: Any) -> None:
    """The builder expects Gemma 3's two rotations where transformers 4 had them."""
    if config.model_type == "gemma3_text":
        config.rope_local_base_freq = config.rope_parameters["sliding_attention"]["rope_theta"]
        config.rope_parameters = config.rope_parameters["full_attention"]


def write_cache_scales(file: Path, scheme: str, config: dict[str, Any]) -> None:
    """Steps that cover about ±4, as keys and values here need."""
    count = config["num_key_value_heads"] * config["head_dim"] if scheme.endswith("per_channel") else 1
    step = 4 / (127 if scheme.startswith("int8") else 7)
    keys, values = step * np.random.default_rng(0).uniform(0.8, 1.2, (2, config["num_hidden_layers"], count))
    file.write_text(json.dumps({"scales": {"k_scales": keys.tolist(), "v_scales": values.tolist()}}))


def write_embeddings(file: Path, table: np.ndarray) -> None:
    """The builder leaves this model to others."""
    dims: list[str | int] = ["batch_size", "sequence_length"]
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["inputs_embeds"])],
        "embed_tokens",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, dims)],
        [helper.make_tensor_value_info("inputs_embeds", TensorProto.FLOAT, [*dims, table.shape[1]])],
        [numpy_helper.from_array(table, "table")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), file)


def give_community_interface(file: Path) -> None:
    """Gives a model the names that transformers.js feeds, and its input num_logits_to_keep, of which 0 means all."""

    def renamed(name: str) -> str:
        return re.sub(r"^(past|present)\.(\d+)\.(conv|recurrent)$", r"\1_\3.\2", name)

    model = onnx.load(file, load_external_data=False)
    graph = model.graph
    for value in (*graph.input, *graph.output, *graph.value_info):
        value.name = renamed(value.name)
    for node in graph.node:
        node.input[:], node.output[:] = map(renamed, node.input), map(renamed, node.output)
    # transformers.js starts a cache with 0 for each named size but the batch's.
    head = json.loads(file.with_name("genai_config.json").read_text())["model"]["decoder"]["head_size"]
    for value in (*graph.input, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param == "kv_cache_dim":
                dim.dim_value = head
    index, lm_head = next((i, node) for i, node in enumerate(graph.node) if "logits" in node.output)
    keep = onnx.parser.parse_graph("""
        keep (int64 num_logits_to_keep) => (kept) <int64[1] keep_axis = {1}, int64[1] keep_end = {2147483647}> {
            keep_count = Reshape(num_logits_to_keep, keep_axis)
            keep_start = Neg(keep_count)
            kept = Slice(hidden, keep_start, keep_end, keep_axis)
        }""")
    keep.node[-1].input[0], lm_head.input[0] = lm_head.input[0], "kept"
    for node in reversed(keep.node):
        graph.node.insert(index, node)
    graph.input.extend(keep.input)
    graph.initializer.extend(keep.initializer)
    logits = next(value for value in graph.output if value.name == "logits")
    logits.type.tensor_type.shape.dim[1].dim_param = "num_logits_to_keep"
    onnx.save(model, file)
    file.with_name("genai_config.json").unlink()


def export(family: Genai, folder: Path) -> dict[str, str]:
    model, options = random_model(family), {"hf_token": "false", "fuse_qk_norm_gqa": "false", **family.options}
    with tempfile.TemporaryDirectory() as temporary:
        source = Path(temporary)
        model.save_pretrained(source)
        vocabulary = {f"<{token}>": token for token in range(VOCABULARY)}
        special = {"unk_token": "<0>", "pad_token": "<0>", "eos_token": "<2>"}
        PreTrainedTokenizerFast(tokenizer_object=Tokenizer(BPE(vocabulary, [])), **special).save_pretrained(source)
        add_fp4_experts(source / "model.safetensors")
        if scheme := options.get("kv_cache_quant_scheme"):
            write_cache_scales(source / "scales.json", scheme, family.config)
            options["kv_cache_scale_file"] = str(source / "scales.json")
        arguments = (None, temporary, str(folder), family.precision, family.provider, str(source / "cache"))
        settings = builder.parse_extra_options(*arguments, [f"{key}={value}" for key, value in options.items()])
        flatten_rotations(settings["hf_details"]["hf_config"])
        builder.create_model(*arguments, **settings)
    model.config.save_pretrained(folder)
    if model.config.is_encoder_decoder:
        return {"model": "decoder.onnx", "encoder": "encoder.onnx"}
    if family.community_interface:
        give_community_interface(folder / "model.onnx")
    if "exclude_embeds" not in options:
        return {"model": "model.onnx"}
    write_embeddings(folder / "embed_tokens.onnx", model.get_input_embeddings().weight.numpy())
    return {"model": "model.onnx", "embeddings": "embed_tokens.onnx"}
