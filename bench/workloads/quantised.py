"""Published 8-bit models, as transformers.js and kokoro-js load them by default, with inputs of a usual size."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from kokoro_voice import add_kokoro_voice
from onnxruntime import quantization

Feeds = dict[str, np.ndarray]
# "The house is small.", in Kokoro's phonemes.
SENTENCE = [0, 81, 83, 16, 50, 156, 43, 135, 61, 16, 102, 68, 16, 61, 55, 156, 76, 158, 54, 4, 0]


class Files(NamedTuple):
    quantised: str
    float32: str


def download(repository: str, name: str) -> Files:
    return Files(*(hf_hub_download(repository, f"onnx/{name}{suffix}.onnx") for suffix in ("_quantized", "")))


def minilm() -> tuple[Files, Feeds]:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, 34))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return download("Xenova/all-MiniLM-L6-v2", "model"), feeds


def whisper_encoder() -> tuple[Files, Feeds]:
    """It hears Kokoro's sentence."""
    from transformers import WhisperFeatureExtractor

    speaker, text = kokoro()
    sound = onnxruntime.InferenceSession(speaker.float32).run(None, text)[0].ravel()
    resampled = np.interp(np.arange(0, sound.size, 24 / 16), np.arange(sound.size), sound)
    features = WhisperFeatureExtractor()(resampled, sampling_rate=16000, return_tensors="np").input_features
    return download("Xenova/whisper-tiny", "encoder_model"), {"input_features": features}


def whisper_decoder() -> tuple[Files, Feeds]:
    """The step after a prompt of four tokens."""
    encoder, features = whisper_encoder()
    files = download("Xenova/whisper-tiny", "decoder_model_merged")
    decoder = onnxruntime.InferenceSession(files.float32)
    feeds = {
        "input_ids": np.array([[50258, 50259, 50359, 50363]]),
        "encoder_hidden_states": onnxruntime.InferenceSession(encoder.float32).run(None, features)[0],
        "use_cache_branch": np.array([False]),
    }
    caches = [entry.name for entry in decoder.get_inputs() if entry.name not in feeds]
    empty = dict.fromkeys(caches, np.zeros((1, 6, 0, 64), np.float32))
    presents = decoder.run([name.replace("past_key_values", "present") for name in caches], feeds | empty)
    return files, feeds | {"input_ids": np.array([[440]]), "use_cache_branch": np.array([True])} | dict(
        zip(caches, presents)
    )


def kokoro() -> tuple[Files, Feeds]:
    with TemporaryDirectory() as folder:
        # A voice has a style for each length of text.
        style = np.fromfile(add_kokoro_voice(Path(folder)), np.float32).reshape(-1, 1, 256)[len(SENTENCE) - 2]
    feeds = {"style": style, "input_ids": np.array([SENTENCE]), "speed": np.ones(1, np.float32)}
    return download("onnx-community/Kokoro-82M-v1.0-ONNX", "model"), feeds


PUBLISHED: dict[str, Callable[[], tuple[Files, Feeds]]] = {
    "minilm-q8": minilm,
    "whisper-encoder-q8": whisper_encoder,
    "whisper-decoder-q8": whisper_decoder,
    "kokoro-q8": kokoro,
}


def insert_qdq(path: Path, feeds: Feeds) -> None:
    """Quantises a float32 model in place, calibrated on one input."""

    class Calibration(quantization.CalibrationDataReader):
        pending = iter([feeds])

        def get_next(self) -> Feeds | None:
            return next(self.pending, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(path, path, Calibration(), per_channel=True, activation_type=unsigned)
