"""Adds the libraries of the site's pages that load models from the Hugging Face Hub."""

import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
PACKAGES = REPOSITORY / "web/tests/hub/node_modules"
# Each stays a file of its own, beside its licence.
LIBRARIES = {
    "transformers": ("@huggingface/transformers", "dist/transformers.web.min.js"),
    "kokoro": ("kokoro-js", "dist/kokoro.js"),
    "phonemizer": ("phonemizer", "dist/phonemizer.js"),
}
# Import maps do not apply in workers, so the libraries' imports are rewritten.
ALIASES = {
    "onnxruntime-web/webgpu": "./kiln/ort.js",
    "onnxruntime-common": "./kiln/ort.js",
    **{package: f"./{name}.js" for name, (package, _) in LIBRARIES.items()},
}


def write_hub_pages(folder: Path) -> None:
    command = [str(REPOSITORY / "node_modules/.bin/esbuild"), "--bundle", "--format=esm", "--minify", "--outdir=."]
    command += [f"{name}={PACKAGES / package / script}" for name, (package, script) in LIBRARIES.items()]
    command += [f"--alias:{package}={file}" for package, file in ALIASES.items()]
    command += [f"--external:{file}" for file in ALIASES.values()]
    subprocess.run([*command, "--log-level=error"], cwd=folder, check=True)
    for name, (package, _) in LIBRARIES.items():
        shutil.copy(PACKAGES / package / "LICENSE", folder / f"{name}.LICENSE.txt")
