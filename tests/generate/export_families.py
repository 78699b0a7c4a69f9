"""Exports small models of today's families with the exporters that people use. Each gets a folder.

    build/family-exporter/bin/python export_families.py FOLDER [NAME...]

A folder's expected.json names its files, and holds a prompt with ONNX Runtime's greedy continuation:

    model, encoder, embeddings   ONNX files; the last two only where the model has them
    encoder_inputs               a .npy file for each input of the encoder
    prompt, tokens               what the decoder reads, and what it then writes, past any end of text
    logprobs, margin             each new token's log-probability, and the least gap between the two highest logits
"""

import argparse
import importlib
import io
import multiprocessing
import shutil
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from families import FAMILIES, Genai, Optimum

# Optimum needs an older transformers than the newest families do, so its packages lie in front of the environment's.
EXPORTERS = {Genai: ("export_genai", []), Optimum: ("export_optimum", [str(Path(sys.prefix) / "optimum")])}


def export_all(module: str, packages: list[str], root: Path, names: list[str]) -> None:
    sys.path[:0] = packages
    from greedy import write_expected

    for name in names:
        family, folder, log = FAMILIES[name], root / name, io.StringIO()
        shutil.rmtree(folder, ignore_errors=True)
        try:
            with redirect_stdout(log), redirect_stderr(log), tempfile.TemporaryDirectory() as temporary:
                export, reference = importlib.import_module(module).export, folder
                files = export(family, folder)
                if isinstance(family, Genai) and family.reference:
                    reference = Path(temporary)
                    export(family.reference, reference)
                write_expected(folder, files, reference)
        except Exception as error:
            raise RuntimeError(f"{name} failed after this output:\n{log.getvalue()}") from error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=f"by default all: {', '.join(FAMILIES)}")
    options = parser.parse_args()
    if unknown := set(options.names) - set(FAMILIES):
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")
    jobs = [
        (module, packages, options.folder, [n for n in options.names or FAMILIES if isinstance(FAMILIES[n], kind)])
        for kind, (module, packages) in EXPORTERS.items()
    ]
    with multiprocessing.Pool(len(jobs), maxtasksperchild=1) as pool:
        pool.starmap(export_all, jobs, chunksize=1)


if __name__ == "__main__":
    main()
