import subprocess
from pathlib import Path

import pytest
from check_layers import faults, read_files


@pytest.mark.parametrize(
    ("path", "text", "used"),
    [
        ("src/runtime/a.cpp", '#include "base/b.h"', "src/base/b.h"),
        ("src/onnx/ops/a.cpp", '#include "onnx/ops/math/b.h"', "src/onnx/ops/math/b.h"),
        ("cli/a.cpp", '#include "kiln/b.h"', "include/kiln/b.h"),
        ("cli/a.cpp", '#include "b.h"', "cli/b.h"),
        ("web/wasm/cpu/a.cpp", '#include "backend/cpu/run/b.h"', "src/backend/cpu/run/b.h"),
        ("tests/a.cpp", '#include "api/b.h"', "src/api/b.h"),
        ("web/src/api/a.ts", 'import { b } from "../gpu/b.js";', "web/src/gpu/b.ts"),
    ],
)
def test_a_layer_may_use_itself_and_those_above(path: str, text: str, used: str) -> None:
    assert faults({path: text, used: ""}) == []


@pytest.mark.parametrize(
    ("path", "text", "used"),
    [
        ("src/base/a.h", '#include "runtime/b.h"', "src/runtime/b.h"),
        ("src/base/a.h", "#include <runtime/b.h>", "src/runtime/b.h"),
        ("src/base/a.h", '#include "../runtime/b.h"', "src/runtime/b.h"),
        ("src/base/a.h", '#include "../../tests/b.h"', "tests/b.h"),
        ("include/kiln/a.h", '#include "base/b.h"', "src/base/b.h"),
        ("src/onnx/ops/math/a.cpp", '#include "onnx/trace/b.h"', "src/onnx/trace/b.h"),
        ("src/backend/cpu/a.h", '#include "backend/wgsl/b.h"', "src/backend/wgsl/b.h"),
        ("src/backend/wgsl/a.h", '#include "backend/cpu/b.h"', "src/backend/cpu/b.h"),
        ("cli/a.cpp", '#include "../src/base/b.h"', "src/base/b.h"),
        ("web/wasm/a.cpp", '#include "base/b.h"', "src/base/b.h"),
        ("web/src/gpu/a.ts", 'import type { B } from "../api/b.js";', "web/src/api/b.ts"),
        ("web/src/gpu/a.ts", 'export * from "../index.js";', "web/src/index.ts"),
        ("web/src/gpu/a.ts", 'const b = await import("../api/b.js");', "web/src/api/b.ts"),
        ("web/src/gpu/a.ts", 'import "../api/b.js";', "web/src/api/b.ts"),
    ],
)
def test_any_other_use_is_named_with_its_line(path: str, text: str, used: str) -> None:
    (fault,) = faults({path: f"// A comment.\n\n{text}\n", used: ""})
    assert fault.startswith(f"{path}:3: uses {used}, but ")


@pytest.mark.parametrize("path", ["src/baseline/a.cpp", "src/onnx/a.h", "web/src/a.ts"])
def test_every_source_needs_a_layer(path: str) -> None:
    (fault,) = faults({path: ""})
    assert fault.startswith(f"{path}: is in no layer")


def test_a_cycle_within_a_layer_is_named_in_its_order() -> None:
    files = {f"web/src/api/{name}.ts": f'import {{\n  x,\n}} from "./{used}.js";' for name, used in ("ab", "bc", "ca")}
    (fault,) = faults(files)
    assert "a.ts uses web/src/api/b.ts uses web/src/api/c.ts" in fault
    assert faults(files | {"web/src/api/c.ts": ""}) == []


def test_a_folder_holds_30_files_beside_its_sub_folders() -> None:
    files = {f"{folder}/{number}.py": "" for folder in ("tests", "tests/more") for number in range(30)}
    assert faults(files) == []
    assert faults(files | {"tests/30.py": ""}) == ["tests: has 31 files side by side, of 30 allowed"]


def test_new_files_are_read_but_not_those_ignored_or_deleted(tmp_path: Path) -> None:
    (tmp_path / "cli").mkdir()
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    for name in ("tracked", "deleted", "new", "ignored"):
        (tmp_path / f"cli/{name}.h").write_text(name)
    (tmp_path / ".gitignore").write_text("ignored.h")
    subprocess.run(["git", "add", "cli/tracked.h", "cli/deleted.h"], cwd=tmp_path, check=True)
    (tmp_path / "cli/deleted.h").unlink()
    assert read_files(tmp_path) == {".gitignore": "", "cli/new.h": "new", "cli/tracked.h": "tracked"}
