"""Adds the libraries of the site's pages that load models from the Hugging Face Hub."""

import shutil
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
TRANSFORMERS = REPOSITORY / "web/tests/hub/node_modules/@huggingface/transformers/dist/transformers.web.min.js"


def write_hub_pages(folder: Path) -> None:
    shutil.copy(TRANSFORMERS, folder / "transformers.js")
