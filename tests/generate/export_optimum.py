"""Exports with Optimum."""

# The exporters are only in build/family-exporter.
# mypy: disable-error-code="import-not-found"

from pathlib import Path
from typing import Any

from checkpoint import random_model
from families import Optimum
from optimum.exporters.onnx import onnx_export_from_model
from optimum.exporters.onnx.convert import export_pytorch
from optimum.exporters.tasks import TasksManager
from optimum.onnx import merge_decoders

OPSET = 18
BRANCHES = ("decoder_model.onnx", "decoder_with_past_model.onnx")
MERGED = "decoder_model_merged.onnx"


def export_merged(model: Any, folder: Path) -> None:
    """Older releases of Optimum did this for every decoder, and many published models have that form."""
    configure = TasksManager.get_exporter_config_constructor(
        "onnx", model, "text-generation", library_name="transformers"
    )
    model.config.save_pretrained(folder)
    for file, with_past in zip(BRANCHES, (False, True)):
        export_pytorch(
            model, configure(model.config, use_past=True, use_past_in_inputs=with_past), OPSET, folder / file
        )
    merge_decoders(*(folder / file for file in BRANCHES), save_path=folder / MERGED)


def export(family: Optimum, folder: Path) -> dict[str, str]:
    model = random_model(family)
    if family.merged:
        export_merged(model, folder)
    else:
        frames = {"nb_max_frames": 2 * model.config.max_source_positions} if "speech" in family.task else {}
        onnx_export_from_model(model, folder, opset=OPSET, task=family.task, do_validation=False, **frames)
    if not (folder / MERGED).exists():
        return {"model": "model.onnx"}
    for file in BRANCHES:
        (folder / file).unlink()
    return {"model": MERGED} | ({"encoder": "encoder_model.onnx"} if model.config.is_encoder_decoder else {})
