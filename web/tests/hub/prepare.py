"""Fills a folder with published models, laid out as transformers.js expects. What is there already is kept.

    PYTHONPATH=bench/workloads python prepare.py FOLDER

A model is downloaded as ONNX where that can be had, and else exported from its published weights. Exports, and the
precisions that are not downloaded, need the packages of requirements.txt; `--quick` does not.
"""

import argparse
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import snapshot_download
from kokoro import make_comparable
from kokoro_voice import add_kokoro_voice

TEXT_FILES = ("config.json", "generation_config.json", "preprocessor_config.json", "tokenizer*.json")
QUICK = ("all-MiniLM-L6-v2", "whisper-tiny", "kokoro", "piper")
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "ðə hˈaʊs ɪz smˈɔːl."  # noqa: RUF001


@dataclass(frozen=True)
class Model:
    repository: str
    downloads: tuple[str, ...] = ()
    export_task: str = ""
    precisions: tuple[str, ...] = ()


MODELS = {
    "all-MiniLM-L6-v2": Model(
        "Xenova/all-MiniLM-L6-v2",
        downloads=("onnx/model.onnx", "onnx/model_quantized.onnx"),
        precisions=("fp16", "int8", "uint8", "q4", "q4f16", "bnb4"),
    ),
    "whisper-tiny": Model(
        "Xenova/whisper-tiny",
        downloads=tuple(
            f"onnx/{part}{precision}.onnx"
            for part in ("encoder_model", "decoder_model_merged")
            for precision in ("", "_quantized")
        ),
    ),
    "piper": Model("rhasspy/piper-voices", downloads=(PIPER_VOICE, f"{PIPER_VOICE}.json")),
    "kokoro": Model("onnx-community/Kokoro-82M-v1.0-ONNX", downloads=("onnx/model.onnx", "onnx/model_quantized.onnx")),
    "t5-small": Model("google-t5/t5-small", export_task="text2text-generation-with-past"),
    "SmolLM2-135M-Instruct": Model(
        "HuggingFaceTB/SmolLM2-135M-Instruct", export_task="text-generation-with-past", precisions=("q4",)
    ),
    "distilbert-squad": Model("distilbert/distilbert-base-cased-distilled-squad", export_task="question-answering"),
    "vit-base": Model("google/vit-base-patch16-224", export_task="image-classification"),
    "detr-resnet-50": Model("facebook/detr-resnet-50", export_task="object-detection"),
}


def download(model: Model, folder: Path) -> None:
    snapshot_download(model.repository, allow_patterns=[*TEXT_FILES, *model.downloads], local_dir=folder)


def export(model: Model, folder: Path) -> None:
    command = [sys.executable, "-m", "optimum.exporters.onnx", "--model", model.repository]
    subprocess.run([*command, "--task", model.export_task, "--opset", "18", folder], check=True)
    (folder / "onnx").mkdir()
    for file in folder.glob("*.onnx"):
        # The merged decoder holds both of the others.
        if file.stem in ("decoder_model", "decoder_with_past_model"):
            file.unlink()
        else:
            file.rename(folder / "onnx" / file.name)


def prepare(model: Model, folder: Path) -> None:
    """Makes `folder` whole or not at all, so that an interrupted run leaves nothing that looks finished."""
    if folder.exists():
        return
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    (export if model.export_task else download)(model, partial)
    partial.rename(folder)


def add_precisions(model: Model, folder: Path) -> None:
    from precisions import convert

    for precision in model.precisions:
        target = folder / f"onnx/model_{precision}.onnx"
        if not target.exists():
            partial = target.with_suffix(".partial.onnx")
            convert(folder / "onnx/model.onnx", partial, precision)
            partial.rename(target)


def add_photograph(folder: Path) -> None:
    from PIL import Image
    from skimage import data

    Image.fromarray(data.chelsea()[:, 75:375]).resize((224, 224)).save(folder / "cat.png")


def add_speech(folder: Path) -> None:
    """Has Piper say "The house is small", for Whisper to hear at 16 kHz."""
    voice = folder / "piper" / PIPER_VOICE
    config = json.loads(Path(f"{voice}.json").read_text())
    phonemes = "^" + "".join(f"_{phoneme}" for phoneme in PHONEMES) + "_$"
    ids = [config["phoneme_id_map"][phoneme][0] for phoneme in phonemes]
    feeds = {"input": [ids], "input_lengths": [len(ids)], "scales": np.array([0, 1, 0], np.float32)}
    audio = onnxruntime.InferenceSession(voice).run(None, feeds)[0].ravel()
    times = np.arange(0, len(audio), config["audio"]["sample_rate"] / 16000)
    np.interp(times, np.arange(len(audio)), audio).astype(np.float32).tofile(folder / "speech.f32")
    (folder / "phonemes.json").write_text(json.dumps(ids))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--quick", action="store_true", help="only what the quick cases need")
    options = parser.parse_args()
    for name in QUICK if options.quick else MODELS:
        prepare(MODELS[name], options.folder / name)
    add_kokoro_voice(options.folder)
    add_speech(options.folder)
    if options.quick:
        return
    for name, model in MODELS.items():
        add_precisions(model, options.folder / name)
    add_photograph(options.folder)
    kokoro = options.folder / "kokoro/onnx"
    make_comparable(kokoro / "model.onnx", kokoro / "model_comparable.onnx", keep_waveform=True)
    make_comparable(kokoro / "model_quantized.onnx", kokoro / "model_quantized_spectrum.onnx", keep_waveform=False)


if __name__ == "__main__":
    main()
