"""Writes tiny models with the interfaces of MiniLM, Whisper and Kokoro, and a recording: `python hub_models.py OUT`."""

import json
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def write(folder, graphs, **configs):
    """`graphs` has the text and the weights of each file. Its q8 form is a copy."""
    (folder / "onnx").mkdir(parents=True)
    for name, (graph, weights) in graphs.items():
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> model {graph}')
        model.graph.initializer.extend(numpy_helper.from_array(np.float32(w), key) for key, w in weights.items())
        for suffix in ("", "_quantized"):
            onnx.save(model, folder / f"onnx/{name}{suffix}.onnx")
    for name, contents in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))


def tokenizer(words):
    vocabulary = {word: i for i, word in enumerate(words)}
    return {
        "added_tokens": [{"id": i, "content": word, "special": True} for word, i in vocabulary.items() if "|" in word],
        "normalizer": None,
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": None,
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {"type": "WordPiece", "unk_token": words[0], "vocab": vocabulary},
    }


def write_embedder(folder):
    """Three words have a meaning in the plane, and the others a faint one."""
    meanings = {"?": [0, 1e-5], "pot": [1, 0], "Clay": [4, 3], "dough": [3, 4]}
    graph = (
        "(int64[b, n] input_ids) => (float[b, n, 2] last_hidden_state) { last_hidden_state = Gather(table, input_ids) }"
    )
    write(
        folder,
        {"model": (graph, {"table": list(meanings.values())})},
        config={"model_type": "bert"},
        tokenizer=tokenizer(list(meanings)),
        tokenizer_config={"model_max_length": 64},
    )


def write_whisper(folder):
    """Says "A low tone" or "A high tone", as the loudest pitch is below or above 1.7 kHz. In German it says "Ein"."""
    special = ["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|de|>", "<|transcribe|>", "<|notimestamps|>"]
    words = ["A", "Ein", "low", "high", "tone", *special]
    row = dict(zip(words, np.eye(len(words)), strict=True))
    pitches = row["low"] + row["high"]
    follows = {"<|notimestamps|>": row["A"] + row["Ein"], "A": pitches, "Ein": pitches, "low": row["tone"]}
    follows |= {"high": row["tone"], "tone": row["<|endoftext|>"]}
    articles = {"<|en|>": row["A"], "<|de|>": row["Ein"]}
    encoder = """(float[1, 80, 3000] input_features) => (float[1, 1, 2] last_hidden_state)
    <int64[4] shape = {1, 1, 2, -1}, int64[1] last = {3}>
    { halves = Reshape(input_features, shape)  last_hidden_state = ReduceMax<keepdims = 0>(halves, last) }"""
    decoder = """(int64[1, n] input_ids, float[1, 1, 2] encoder_hidden_states) => (float[1, n, ?] logits)
    <int64[1] along = {1}> {
      next = Gather(follows, input_ids)  each = Gather(articles, input_ids)  article = ReduceSum(each, along)
      pitch = MatMul(encoder_hidden_states, pitches)  logits = Sum(next, article, pitch)
    }"""
    weights = {
        "follows": [100 * follows.get(word, 0 * pitches) for word in words],
        "articles": [articles.get(word, 0 * pitches) for word in words],
        "pitches": [row["low"], row["high"]],
    }
    sizes = {f"{part}_{size}": 1 for part in ("encoder", "decoder") for size in ("layers", "attention_heads")}
    write(
        folder,
        {"encoder_model": (encoder, {}), "decoder_model_merged": (decoder, weights)},
        config={"model_type": "whisper", "is_encoder_decoder": True, "d_model": 2, "max_source_positions": 1500}
        | sizes,
        tokenizer=tokenizer(words),
        tokenizer_config={"tokenizer_class": "WhisperTokenizer"},
        preprocessor_config={
            "feature_extractor_type": "WhisperFeatureExtractor",
            "processor_class": "WhisperProcessor",
            "chunk_length": 30,
            "feature_size": 80,
            "hop_length": 160,
            "n_fft": 400,
            "n_samples": 480000,
            "nb_max_frames": 3000,
            "sampling_rate": 16000,
        },
        generation_config={
            "decoder_start_token_id": words.index("<|startoftranscript|>"),
            "eos_token_id": words.index("<|endoftext|>"),
            "no_timestamps_token_id": words.index("<|notimestamps|>"),
            "is_multilingual": True,
            "lang_to_id": {language: words.index(language) for language in articles},
            "task_to_id": {"transcribe": words.index("<|transcribe|>")},
        },
    )


def write_kokoro(folder):
    """Knows the phonemes h, . and !, as 1 to 3, and takes five at most. Each token is 240 samples of id / 8 + style.

    The style of n phonemes is n / 64 in the voice af_heart, and its negative in bf_emma.
    """
    graph = """(int64[1, n] input_ids, float[1, 256] style, float[1] speed) => (float[1, ?] waveform)
    <int64[1] last = {2}, int64[3] repeats = {1, 1, 240}, float eighth = {0.125}> {
      ids = Cast<to = 1>(input_ids)  pitch = Mul(ids, eighth)  colour = ReduceMean(style)  level = Add(pitch, colour)
      scaled = Mul(level, speed)  column = Unsqueeze(scaled, last)  held = Tile(column, repeats)  waveform = Flatten(held)
    }"""
    mark = {"SpecialToken": {"id": "$", "type_id": 0}}
    phonemes = tokenizer("$h.!") | {
        "normalizer": {"type": "Replace", "pattern": {"Regex": "[^h.!]"}, "content": ""},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": ""}, "behavior": "Isolated", "invert": False},
        "post_processor": {"type": "TemplateProcessing", "single": [mark, {"Sequence": {"id": "A"}}, mark]},
    }
    config = {"model_type": "style_text_to_speech_2"}
    write(folder, {"model": (graph, {})}, config=config, tokenizer=phonemes, tokenizer_config={"model_max_length": 8})
    (folder / "voices").mkdir()
    for voice, sign in {"af_heart": 1, "bf_emma": -1}.items():
        np.float32(sign * np.arange(6).repeat(256) / 64).tofile(folder / f"voices/{voice}.bin")


def write_tones(path, rate=22050):
    """In the right channel alone: 440 Hz for 24 seconds, silence for one, and 3 kHz for ten."""
    pitch = np.repeat([440, 0, 3000], np.array([24, 1, 10]) * rate)
    right = 16000 * np.sin(2 * np.pi * pitch * np.arange(len(pitch)) / rate)
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, rate, 0, "NONE", ""))
        file.writeframes(np.stack([0 * right, right], 1).astype("<i2").tobytes())


if __name__ == "__main__":
    out = Path(sys.argv[1])
    write_embedder(out / "embedder")
    write_whisper(out / "whisper")
    write_kokoro(out / "kokoro")
    write_tones(out / "tones.wav")
