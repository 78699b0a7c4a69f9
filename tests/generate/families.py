"""The small models that export_families.py makes, and the exporters' settings for each."""

from dataclasses import dataclass, field, replace
from typing import Any

VOCABULARY = 320


@dataclass(frozen=True)
class Family:
    architecture: str
    """A class of transformers."""
    config: dict[str, Any]


@dataclass(frozen=True)
class Genai(Family):
    precision: str = "fp32"
    provider: str = "webgpu"
    """Another is named only where the builder keeps an option from WebGPU."""
    options: dict[str, str] = field(default_factory=dict)
    community_interface: bool = False
    """Whether the export is then given the inputs and outputs of onnx-community's."""
    reference: "Genai | None" = None
    """Where ONNX Runtime's CPU cannot run the export or rounds too much, one of the same weights to run instead."""


@dataclass(frozen=True)
class Optimum(Family):
    task: str = "text-generation-with-past"
    merged: bool = False
    """For a decoder alone, whether to merge two graphs under an If. Encoder-decoders always have that form."""


def with_fused_norms(family: Genai) -> Genai:
    """For WebGPU, the builder's default is to normalise queries and keys inside GroupQueryAttention."""
    return replace(family, options=family.options | {"fuse_qk_norm_gqa": "true"}, reference=family)


TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TOKENS | {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "tie_word_embeddings": False,
}
TIED = {"tie_word_embeddings": True}
WINDOWED = {"head_dim": 32, "sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
ATTENTION_FIRST = {"layer_types": ["full_attention", "linear_attention", "linear_attention"]}
# At the builder's own level of 4, ONNX Runtime rounds activations to 8 bits, which changes these models' tokens.
UNROUNDED = {"accuracy_level": "1"}
INT4 = UNROUNDED | {"use_webgpu_fp32": "true"}

QWEN3 = Genai("Qwen3ForCausalLM", DECODER | {"head_dim": 32})
QWEN3_5 = Genai(
    "Qwen3_5ForConditionalGeneration",
    {
        "text_config": DECODER
        | {
            "head_dim": 64,
            "num_hidden_layers": 3,
            "layer_types": ["linear_attention", "linear_attention", "full_attention"],
            "linear_key_head_dim": 32,
            "linear_value_head_dim": 16,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 10000.0,
                "partial_rotary_factor": 0.25,
                "mrope_section": [3, 3, 2],
                "mrope_interleaved": True,
            },
        },
        "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 1},
    },
)
GEMMA3 = Genai("Gemma3ForCausalLM", DECODER | WINDOWED | {"query_pre_attn_scalar": 32, "rope_local_base_freq": 1000.0})
LFM2 = Genai(
    "Lfm2ForCausalLM",
    DECODER
    | TIED
    | {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"], "block_auto_adjust_ff_dim": False},
)
MULTIPLIERS = {
    "embedding_multiplier": 2.0,
    "residual_multiplier": 0.5,
    "attention_multiplier": 0.2,
    "logits_scaling": 0.5,
}
PHI3 = Genai("Phi3ForCausalLM", DECODER | {"original_max_position_embeddings": 256})
GPT_OSS = Genai("GptOssForCausalLM", DECODER | WINDOWED | {"num_local_experts": 4, "num_experts_per_tok": 2})
WHISPER = TOKENS | {
    "d_model": 64,
    "num_mel_bins": 80,
    "max_source_positions": 24,
    "max_target_positions": 64,
    "decoder_start_token_id": 1,
    "begin_suppress_tokens": None,
    **{
        f"{part}_{name}": size
        for part in ("encoder", "decoder")
        for name, size in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 128))
    },
}
GPT2 = Optimum("GPT2LMHeadModel", TOKENS | {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 256})

FAMILIES: dict[str, Genai | Optimum] = {
    "qwen3": QWEN3,
    "qwen3-q4": replace(QWEN3, config=QWEN3.config | TIED, precision="int4", options=INT4),
    "qwen3-f16": replace(QWEN3, precision="fp16"),
    "qwen3-fused-norms": with_fused_norms(QWEN3),
    # All of the builder's defaults for WebGPU.
    "qwen3-q4f16": replace(
        with_fused_norms(QWEN3), precision="int4", reference=replace(QWEN3, precision="int4", options=UNROUNDED)
    ),
    "qwen3-embeddings": replace(QWEN3, options={"exclude_embeds": "true"}),
    "qwen3-pruned": replace(QWEN3, options={"prune_lm_head": "true"}),
    "qwen3-graph-capture": replace(QWEN3, options={"enable_webgpu_graph": "true"}),
    "qwen3-cache-int8": replace(QWEN3, provider="cpu", options={"kv_cache_quant_scheme": "int8_per_channel"}),
    "qwen3-cache-int4": replace(QWEN3, provider="cpu", options={"kv_cache_quant_scheme": "int4_per_tensor"}),
    "qwen3.5": QWEN3_5,
    "qwen3.5-embeddings": replace(QWEN3_5, precision="int4", options=INT4 | {"exclude_embeds": "true"}),
    "qwen3.5-community": replace(QWEN3_5, options={"exclude_embeds": "true"}, community_interface=True),
    # In float32, this provider's attention is MultiHeadAttention, whose mask needs layer 0 to have keys.
    # That mask fits several new tokens only while the cache is empty.
    "qwen3.5-delta-net": replace(
        QWEN3_5,
        config=QWEN3_5.config | {"text_config": QWEN3_5.config["text_config"] | ATTENTION_FIRST},
        provider="cuda",
        options={"linear_attn_op": "gated_delta_net"},
    ),
    "qwen3.5-delta-net-f16": replace(
        QWEN3_5, precision="fp16", provider="cuda", options={"linear_attn_op": "gated_delta_net"}
    ),
    "gemma3": GEMMA3,
    "gemma3-fused-norms": with_fused_norms(GEMMA3),
    "gemma3-sliding-cache": replace(GEMMA3, provider="cpu"),
    "lfm2": LFM2,
    "lfm2-fused-norms": with_fused_norms(LFM2),
    "lfm2-community": replace(LFM2, community_interface=True),
    "granite": Genai("GraniteForCausalLM", DECODER | MULTIPLIERS),
    # The builder has no Mamba layers.
    "granite-hybrid": Genai(
        "GraniteMoeHybridForCausalLM",
        DECODER
        | MULTIPLIERS
        | {
            "layer_types": ["full_attention"] * 2,
            "position_embedding_type": "rope",
            "shared_intermediate_size": 128,
            "num_local_experts": 0,
        },
    ),
    "phi3": PHI3,
    # Phi-4-mini's rotation: of part of each head, and with other frequencies once the context is longer than 128.
    "phi4": replace(
        PHI3,
        config=DECODER
        | {
            "hidden_size": 256,
            "original_max_position_embeddings": 128,
            "partial_rotary_factor": 0.75,
            "rope_scaling": {"type": "longrope", "short_factor": [1.0] * 24, "long_factor": [2.0] * 24},
        },
        precision="int4",
        options=INT4,
    ),
    "gpt-oss": GPT_OSS,
    "gpt-oss-q4": replace(GPT_OSS, precision="int4", options=INT4),
    "gpt-oss-fp4": replace(
        GPT_OSS,
        precision="int4",
        provider="cuda",
        # As published, only the experts are quantised.
        options={"moe_quant_type": "mxfp4", "op_types_to_quantize": "none", "windowed_kv_cache": "false"},
        reference=replace(GPT_OSS, precision="fp16"),
    ),
    "whisper": Genai("WhisperForConditionalGeneration", WHISPER | {"max_source_positions": 1500}, provider="cpu"),
    "optimum-gpt2": GPT2,
    "optimum-gpt2-merged": replace(GPT2, merged=True),
    "optimum-llama": Optimum("LlamaForCausalLM", DECODER),
    "optimum-t5": Optimum(
        "T5ForConditionalGeneration",
        TOKENS
        | {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4}
        | {"decoder_start_token_id": 0, "tie_word_embeddings": False},
        task="text2text-generation-with-past",
    ),
    "optimum-whisper": Optimum("WhisperForConditionalGeneration", WHISPER, "automatic-speech-recognition-with-past"),
}
