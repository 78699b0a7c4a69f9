"""Holds includes and imports to the layers, and folders to a size that can be taken in at a glance.

    python3 tools/check_layers.py

It reads the files that git tracks or would add, and prints each fault on a line.
"""

import graphlib
import posixpath
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

PUBLIC_HEADERS = "include/kiln"
# A layer may use those in the rows above it. Layers that share a row may not use each other. A file belongs to the
# longest path that holds it, so a sub-folder needs a row only to have an order of its own.
LAYERS = (
    PUBLIC_HEADERS,
    "src/base",
    "src/device",
    "src/ir/expr",
    "src/ir/graph",
    "src/ir/plan",
    "src/tensor",
    "src/reference",
    "src/onnx/read",
    "src/onnx/ops",
    "src/onnx/lower",
    "src/onnx/trace",
    "src/compile",
    "src/compile/rewrite",
    "src/compile/layout",
    "src/compile/fuse",
    "src/compile/memory",
    "src/compile/schedule",
    "src/backend",
    "src/backend/wgsl src/backend/webgpu src/backend/cpu",
    "web/wasm/cpu",
    "src/exec",
    "src/runtime",
    "src/checks",
    "src/tune",
    "src/api",
    "src/generate",
    "cli web/wasm",
    "python/core",
    "web/src/base",
    "web/src/host",
    "web/src/bridge",
    "web/src/files",
    "web/src/gpu",
    "web/src/cpu",
    "web/src/runtime",
    "web/src/media",
    "web/src/api",
    "web/src/index.ts",
    "web/src/ort web/src/chat",
    "web/src/ort.ts web/src/chat.ts",
    "web/src/companion",
)
# These use Kiln as any program does, through the public headers alone.
CLIENTS = ("cli", "python/core", "web/wasm")
MAX_FILES = 30

ROWS = {layer: row for row, layers in enumerate(LAYERS) for layer in layers.split()}
SOURCE = re.compile(r"(include|src|cli|python/core|web/wasm|web/src)/.*\.(h|cpp|ts)")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.*?)[">]', re.M)
IMPORT = re.compile(r'\b(?:from|import)\s*\(?\s*"(\.\.?/.*?)"')

# The text of each file by its path. That of a file which is no source may be empty.
Files = Mapping[str, str]


def layer_of(path: str) -> str | None:
    return max((layer for layer in ROWS if f"{path}/".startswith(f"{layer}/")), key=len, default=None)


def uses(path: str, files: Files) -> Iterator[tuple[int, str]]:
    """The line and the path of each file of the repository that a source includes or imports."""
    text, folder, is_script = files[path], posixpath.dirname(path), path.endswith(".ts")
    for match in (IMPORT if is_script else INCLUDE).finditer(text):
        name = re.sub(r"\.js$", ".ts", match[1])
        roots = [folder] if is_script else [folder, "src", "include"]
        candidates = (posixpath.normpath(f"{root}/{name}") for root in roots)
        if used := next((candidate for candidate in candidates if candidate in files), None):
            yield text.count("\n", 0, match.end()) + 1, used


def may_use(layer: str, other: str | None) -> bool:
    if layer in CLIENTS:
        return other in (layer, PUBLIC_HEADERS) or (other in CLIENTS and ROWS[other] < ROWS[layer])
    return other == layer or (other is not None and ROWS[other] < ROWS[layer])


def layer_faults(files: Files) -> Iterator[str]:
    for path in filter(SOURCE.fullmatch, files):
        if not (layer := layer_of(path)):
            yield f"{path}: is in no layer; move it, or add its folder to LAYERS in tools/check_layers.py"
            continue
        allowed = PUBLIC_HEADERS if layer in CLIENTS else "the layers above it"
        for line, used in uses(path, files):
            if not may_use(layer, layer_of(used)):
                yield f"{path}:{line}: uses {used}, but {layer} may use only {allowed}"


def cycle_faults(files: Files) -> Iterator[str]:
    graph = {path: [used for _, used in uses(path, files)] for path in filter(SOURCE.fullmatch, files)}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"a cycle: {' uses '.join(reversed(error.args[1]))}"


def size_faults(files: Files) -> Iterator[str]:
    for folder, count in Counter(map(posixpath.dirname, files)).items():
        if count > MAX_FILES:
            yield f"{folder or '.'}: has {count} files side by side, of {MAX_FILES} allowed"


def faults(files: Files) -> list[str]:
    return [*layer_faults(files), *cycle_faults(files), *size_faults(files)]


def read_files(repository: Path) -> Files:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.check_output(command, cwd=repository, text=True).split("\0")
    paths = [path for path in sorted(listed) if (repository / path).is_file()]
    return {path: (repository / path).read_text() if SOURCE.fullmatch(path) else "" for path in paths}


def main() -> int:
    found = faults(read_files(Path(__file__).resolve().parents[1]))
    for fault in found:
        print(fault)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
