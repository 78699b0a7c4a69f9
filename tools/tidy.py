"""Runs clang-tidy on source files, with the flags of the native build.

    python3 tools/tidy.py [--jobs N] FILE...

Most of clang-tidy's time on a file goes to the standard headers. So files with the same flags are joined into one,
as in a unity build. Where that is not clean, for whatever reason, it is split, so a finding is always of one file.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
BUILD = REPOSITORY / "build/native"
FILES_IN_A_BATCH = 40

INCLUDE = re.compile(r"^#include .*$", re.M)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.M | re.S)
# clang-format leaves a namespace's own declarations unindented.
TYPE_NAME = re.compile(r"^(?:class|struct|enum class|using(?! enum)) (\w+) ", re.M)
VALUE_NAME = re.compile(r"^(?!template|using|class|struct|enum)\w[^(={\n]*? (\w+)(?:[(\[{;]| =)", re.M)
USING_DECLARATION = re.compile(r"^using [\w:]+::(\w+);", re.M)


@dataclass
class Batch:
    flags: Sequence[str]
    paths: Sequence[Path]


def read_flags(build: Path) -> dict[Path, list[str]]:
    """Without the precompiled header, which may not have been built, and whose contents count as the system's."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = re.sub(r"-Xclang -include(-pch)? -Xclang \S+", "", entry["command"].partition(" -o ")[0])
        flags[Path(entry["file"]).resolve()] = shlex.split(command)[1:]
    return flags


def can_be_joined(text: str) -> bool:
    """Macros and using-directives would reach the files that follow, and those could hide an unused declaration."""
    is_unused = any(len(re.findall(rf"\b{name}\b", text)) == 1 for name in USING_DECLARATION.findall(text))
    return not is_unused and not re.search(r"^(#(?!include)|using namespace)", text, re.M)


def private_names(text: str) -> set[str]:
    """But for those that a public function shares."""
    private, public = "".join(UNNAMED_NAMESPACE.findall(text)), UNNAMED_NAMESPACE.sub("", text)
    return {*TYPE_NAME.findall(private), *VALUE_NAME.findall(private)} - set(VALUE_NAME.findall(public))


def join(texts: Sequence[str]) -> str:
    """One source in which each file keeps its private names to itself, and includes only what is new."""
    users = Counter(word for text in texts for word in set(re.findall(r"\w+", text)))
    parts: list[str] = []
    included: set[str] = set()
    for number, text in enumerate(texts):
        includes = set(INCLUDE.findall(text))
        for line in includes & included:
            text = text.replace(line, "", 1)
        included |= includes
        for name in private_names(text):
            if users[name] > 1:
                text = re.sub(rf"(?<![\w./])(?<!->)(?<!::){name}\b(?!/|\.h\b|\.inc\b)", f"{name}_in_{number}", text)
        parts.append(text)
    return "".join(parts)


def neighbour(path: Path, known: Iterable[Path]) -> Path:
    """Whose flags serve for a file that the native build lacks: the nearest, or else one of the library's."""
    return max(known, key=lambda other: (len(os.path.commonpath([path, other])), other.match("src/base/*")))


def make_batches(paths: Sequence[Path], known: dict[Path, list[str]]) -> Iterator[Batch]:
    alike = defaultdict(list)
    for path in sorted(paths):
        flags = known.get(path) or known[neighbour(path, known)]
        family = None if path in known else path.parent
        alike[tuple(flags), family if can_be_joined(path.read_text()) else path].append(path)
    for (flags_of_all, _), group in alike.items():
        for start in range(0, len(group), FILES_IN_A_BATCH):
            yield Batch(flags_of_all, group[start : start + FILES_IN_A_BATCH])


def findings(path: Path, flags: Sequence[str]) -> str:
    command = ["clang-tidy", "--quiet", f"--config-file={REPOSITORY / '.clang-tidy'}", str(path), "--", *flags]
    command += ["-Wno-unknown-attributes", "-fno-caret-diagnostics", "-ferror-limit=0"]
    done = subprocess.run(command, capture_output=True, text=True)
    return f"{done.stdout}{done.stderr}{path}: clang-tidy failed\n" if done.returncode else ""


def check(batch: Batch) -> str:
    flags, paths = batch.flags, batch.paths
    if len(paths) == 1:
        return findings(paths[0], flags)
    texts = [path.read_text() for path in paths]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.write(join(texts))
        joined.flush()
        found = findings(Path(joined.name), [*flags, *sorted({f"-iquote{path.parent}" for path in paths})])
    if not found:
        return ""
    # The files with errors are set apart. Where that is all or none of them, half are.
    last_lines = list(accumulate(text.count("\n") for text in texts))
    lines = re.findall(rf"^{re.escape(joined.name)}:(\d+):\d+: error", found, re.M)
    blamed = {paths[bisect_left(last_lines[:-1], int(line))] for line in lines}
    apart = sorted(blamed) if 0 < len(blamed) < len(paths) else paths[: len(paths) // 2]
    return check(Batch(flags, apart)) + check(Batch(flags, [path for path in paths if path not in apart]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=lambda path: Path(path).resolve(), metavar="FILE")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    failed = False
    with ThreadPoolExecutor(options.jobs) as pool:
        for found in pool.map(check, make_batches(options.paths, read_flags(BUILD))):
            print(found, end="", flush=True)
            failed |= bool(found)
    return failed


if __name__ == "__main__":
    sys.exit(main())
