from pathlib import Path

import pytest
from tidy import Batch, check, findings, join, make_batches

FLAGS = ["-std=c++20"]
# Every file has the same private names, and a member that is named like one of them.
SOURCE = """#include <cstddef>
namespace {
constexpr int kSizes[] = {1, 2};
struct Box {
  int count;
};
int size(const Box* box) { return box->count + kSizes[0]; }
}  // namespace
int NAME(const auto& range) { return range.size() + size(nullptr); }
"""


def write_sources(folder: Path, **endings: str) -> list[Path]:
    for name, ending in endings.items():
        (folder / f"{name}.cpp").write_text(SOURCE.replace("NAME", name) + ending)
    return [folder / f"{name}.cpp" for name in endings]


def check_all(paths: list[Path]) -> str:
    return "".join(map(check, make_batches(paths, dict.fromkeys(paths, FLAGS))))


def test_files_with_the_same_private_names_compile_as_one(tmp_path: Path) -> None:
    paths = write_sources(tmp_path, a="", b="", c="")
    assert list(make_batches(paths, dict.fromkeys(paths, FLAGS))) == [Batch(tuple(FLAGS), paths)]
    (tmp_path / "joined.cpp").write_text(join([path.read_text() for path in paths]))
    assert findings(tmp_path / "joined.cpp", FLAGS) == ""


def test_files_that_clash_only_when_joined_pass(tmp_path: Path) -> None:
    assert check_all(write_sources(tmp_path, a="int main() {}\n", b="int main() {}\n")) == ""


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("int* pointer = 0;", "modernize-use-nullptr"),
        ("#include <cstddef>", "readability-duplicate-include"),
        ("using std::byte;", "misc-unused-using-decls"),
        ("int broken = kLater;", "clang-diagnostic-error"),
    ],
)
def test_a_finding_names_its_own_file_and_line(tmp_path: Path, line: str, name: str) -> None:
    found = check_all(write_sources(tmp_path, a="", b=f"{line}\n", c="using std::byte;\nbyte kLater;\n"))
    (error,) = [text for text in found.splitlines() if ": error: " in text]
    assert error.startswith(f"{tmp_path}/b.cpp:10:")
    assert name in error
