"""`llm_gguf.py OUT.gguf` writes the shape of the 1B decoder in Q4_0, for llama.cpp. A byte is a token."""

import sys

import gguf
import numpy as np
from llm import BLOCK, HEAD, LLAMA_1B

SPECIAL = {"<unk>": gguf.TokenType.UNKNOWN, "<s>": gguf.TokenType.CONTROL, "</s>": gguf.TokenType.CONTROL}
LETTERS = slice(len(SPECIAL) + ord("a"), len(SPECIAL) + ord("z") + 1)


def main(path: str) -> None:
    layers, hidden, heads, kv_heads, vocabulary, _ = LLAMA_1B
    width, kv_width = heads * HEAD, kv_heads * HEAD
    rng = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(hidden)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)

    tokens = SPECIAL | {f"<0x{i:02X}>": gguf.TokenType.BYTE for i in range(256)}
    tokens |= {f"w{i}": gguf.TokenType.NORMAL for i in range(len(tokens), vocabulary)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_scores([0.0] * vocabulary)
    writer.add_token_types(list(tokens.values()))

    def matrix(name: str, rows: int, columns: int, used: slice = slice(None)) -> None:
        nibbles = rng.integers(1, 16, (2, rows, columns // BLOCK, 2 + BLOCK // 2), np.uint8)
        blocks = nibbles[0] | nibbles[1] << 4
        blocks[..., :2] = 0
        blocks[used, :, :2] = np.array([0.23 / columns**0.5], np.float16).view(np.uint8)
        writer.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=gguf.GGMLQuantizationType.Q4_0)

    matrix("token_embd", vocabulary, width)
    # Only letters are emitted, so the answer is valid text and never ends.
    matrix("output", vocabulary, width, LETTERS)
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    shapes = {"attn_q": (width, width), "attn_k": (kv_width, width), "attn_v": (kv_width, width)}
    shapes |= {"attn_output": (width, width), "ffn_gate": (hidden, width), "ffn_up": (hidden, width)}
    shapes |= {"ffn_down": (width, hidden)}
    for layer in range(layers):
        for name in "attn_norm", "ffn_norm":
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(width, np.float32))
        for name, shape in shapes.items():
            matrix(f"blk.{layer}.{name}", *shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
