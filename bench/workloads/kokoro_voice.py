"""Fetches one of Kokoro's voices."""

import subprocess
import tarfile
import tempfile
from pathlib import Path

KOKORO_VOICES = "kokoro-js@1.2.1"


def add_kokoro_voice(folder: Path) -> Path:
    """From the package alone: installing it would bring a second transformers.js and ONNX Runtime."""
    voice = folder / "af_heart.bin"
    if voice.exists():
        return voice
    with tempfile.TemporaryDirectory(dir=folder) as download:
        name = subprocess.check_output(["npm", "pack", "--silent", KOKORO_VOICES], cwd=download, text=True).strip()
        with tarfile.open(Path(download, name)) as package:
            package.extract(f"package/voices/{voice.name}", download, filter="data")
        return Path(download, "package/voices", voice.name).rename(voice)
