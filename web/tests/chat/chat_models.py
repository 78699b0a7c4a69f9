"""Writes tiny chat models in the Hub's layouts: `python chat_models.py OUT [FOLDER_WITH_A_TOKENIZER]`.

The scripted ones answer anything with one text, in tokens that their tokenizer would not choose. The random one, which
takes the given tokenizer, draws all tokens about equally often.
"""

import json
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

HEAD = 16
SPECIAL = ["<|start|>", "<|end|>", "<|aside|>"]
END = SPECIAL.index("<|end|>")
TEMPLATE = (
    "{% if messages[-1].role != 'user' %}{{ raise_exception('the user speaks last') }}{% endif %}{{ preamble }}"
    "{% for m in messages %}{{ bos_token + m.role + '\\n' + m.content + eos_token }}{% endfor %}"
    "{{ bos_token + 'assistant\\n' }}"
)
TOKENIZER_CONFIG = {"bos_token": {"content": "<|start|>"}, "eos_token": "<|end|>", "chat_template": TEMPLATE}
PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
# How byte-level tokenizers spell each byte.
LETTERS = {byte: chr(byte) for byte in PRINTABLE} | {
    byte: chr(256 + i) for i, byte in enumerate(byte for byte in range(256) if byte not in PRINTABLE)
}


def spelled(data):
    return "".join(LETTERS[byte] for byte in data)


def tokenizer(words, merges, model, **parts):
    added = [{"id": i, "content": token, "special": True} for i, token in enumerate(SPECIAL)]
    vocabulary = {word: i for i, word in enumerate([*SPECIAL, *words, *map("".join, merges)])}
    model = {"type": "BPE", "vocab": vocabulary, "merges": merges, **model}
    return {"added_tokens": added, "normalizer": None, "post_processor": None, "model": model, **parts}


def byte_level():
    """Says "Hi there, 😀é!". The token of a byte has the id 3 + byte."""
    merges = [("H", "i"), ("Ġ", "t"), ("h", "e"), ("r", "e"), (spelled(b"\x80"), spelled(b"\xc3"))]
    splitter = {"type": "ByteLevel", "add_prefix_space": False}
    words = [LETTERS[byte] for byte in range(256)]
    script = [b"\n", b"H", b"i", b" t", b"he", b"re", b",", b" ", b"\xf0", b"\x9f", b"\x98", b"\x80\xc3", b"\xa9", b"!"]
    return tokenizer(words, merges, {}, pre_tokenizer=splitter, decoder=splitter), [*map(spelled, script)]


def sentence_piece():
    """Says "Hi é y", with a special token before the last word."""
    words = [*(f"<0x{byte:02X}>" for byte in range(256)), *"▁Hiy"]
    merges = [("▁", "H"), ("▁H", "i"), ("▁", "y")]
    space = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    steps = [space, {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1}]
    parts = {
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"},
        "decoder": {"type": "Sequence", "decoders": steps},
    }
    script = ["<0x0A>", "▁H", "i", "▁", "<0xC3>", "<0xA9>", "<|aside|>", "▁y"]
    return tokenizer(words, merges, {"byte_fallback": True}, **parts), script


def save(path, graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> model {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(array), name) for name, array in weights.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}_data")


def write_decoder(path, table, head, gain, embeddings=None):
    """One head of attention, whose share of the logits is `gain`."""
    ids, embeds = "int64[batch, length] input_ids", f"float[batch, length, {HEAD}] inputs_embeds"
    lookup = "inputs_embeds = Gather(table, input_ids)"
    past = [f'float[batch, 1, past, {HEAD}] "past_key_values.0.{part}"' for part in ("key", "value")]
    present = [f'float[batch, 1, total, {HEAD}] "present.0.{part}"' for part in ("key", "value")]
    graph = f"""({embeds if embeddings else ids}, int64[batch, total] attention_mask, {", ".join(past)})
    => (float[batch, length, {head.shape[1]}] logits, {", ".join(present)})
    <int64[1] across = {{1}}, int64 one = {{1}}> {{
      {"" if embeddings else lookup}
      counts = ReduceSum(attention_mask, across)  last = Sub(counts, one)  lasts = Cast<to = 6>(last)
      shape = Shape(attention_mask)  size = Gather(shape, one)  known = Cast<to = 6>(size)
      mixed, "present.0.key", "present.0.value" =
        com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(inputs_embeds, inputs_embeds,
          inputs_embeds, "past_key_values.0.key", "past_key_values.0.value", lasts, known)
      share = Mul(mixed, gain)  hidden = Add(inputs_embeds, share)  logits = MatMul(hidden, head)
    }}"""
    save(path, graph, head=head, gain=gain, **({} if embeddings else {"table": table}))
    if embeddings:
        save(path.with_name(embeddings), f"({ids}) => ({embeds}) {{ {lookup} }}", table=table)


def write_json(folder, **files):
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))


def write_scripted(folder, speech, files, embeddings=None, **configs):
    """Each token of the script gives the next a logit of 20, and all others 0."""
    words, script = speech
    vocabulary = words["model"]["vocab"]
    ids = [*(vocabulary[word] for word in script), END]
    table, head = np.zeros((len(vocabulary), HEAD)), np.zeros((HEAD, len(vocabulary)))
    for step, (before, after) in enumerate(pairwise(ids)):
        table[before, step], head[step, after] = 1, 20
    for file in files:
        write_decoder(folder / file, table, head, 1e-9, embeddings)
    defaults = {"config": {"max_position_embeddings": 2048}, "tokenizer_config": TOKENIZER_CONFIG}
    write_json(folder, tokenizer=words, **(defaults | configs))


def write_random(folder, source):
    random, words = np.random.default_rng(0), json.loads((source / "config.json").read_text())["vocab_size"]
    table, head = random.normal(size=(words, HEAD)), random.normal(size=(HEAD, words)) / HEAD
    write_decoder(folder / "onnx/model.onnx", table, head, 1)
    for file in source.glob("*.json"):
        shutil.copy(file, folder)


def main():
    folder = Path(sys.argv[1])
    write_scripted(folder / "talker", byte_level(), ["onnx/model.onnx", "onnx/model_q4.onnx", "onnx/model_q4f16.onnx"])
    write_scripted(
        folder / "multimodal",
        sentence_piece(),
        ["onnx/decoder_model_merged_q4.onnx"],
        embeddings="embed_tokens.onnx",
        config={"text_config": {"max_position_embeddings": 64}},
        tokenizer_config=TOKENIZER_CONFIG | {"chat_template": "{{ raise_exception('outdated') }}"},
    )
    (folder / "multimodal/chat_template.jinja").write_text(TEMPLATE)
    genai = {
        "model": {"decoder": {"filename": "talker.onnx"}, "eos_token_id": [END, 3 + ord(",")], "context_length": 48},
        "search": {"do_sample": False, "temperature": 100},
    }
    write_scripted(folder / "genai/gpu/int4", byte_level(), ["talker.onnx"], genai_config=genai)
    sampling = {"do_sample": True, "temperature": 100, "max_new_tokens": 12}
    write_scripted(folder / "sampler", byte_level(), ["model.onnx"], generation_config=sampling)
    if len(sys.argv) > 2:
        write_random(folder / "random", Path(sys.argv[2]))


if __name__ == "__main__":
    main()
