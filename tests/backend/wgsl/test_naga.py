"""Naga translates the shaders to Metal's and Direct3D's languages. `make test-naga` installs it and runs this."""

import os
import subprocess
from pathlib import Path

import fault_cases
import narrow_cases
import pytest
import test_templates
from casekit import Case, Draw, f32, i64
from compare.native import input_flags
from onnx_cases import KILN
from test_functions import FUNCTIONS

pytestmark = pytest.mark.naga

REPOSITORY = Path(__file__).resolve().parents[3]
NAGA = REPOSITORY / "build/naga/bin/naga"
OLDEST_TARGETS = ["--metal-version", "2.1", "--shader-model", "51"]
# What a GPU with shader-f16, subgroups or packed dot products has.
NEWER_TARGETS = ["--metal-version", "2.4", "--shader-model", "64"]
WORKLOADS = Path(os.environ.get("KILN_WORKLOADS", REPOSITORY / "build/workloads"))

draw = Draw()
integers = {"a": draw.integers(1, 99, 9), "b": draw.integers(1, 9, 9)}
CASES = test_templates.CASES | fault_cases.CASES | narrow_cases.LARGE
# Its output is empty, so it has no shader.
del CASES["empty-where"]
for name, (_, *arguments) in FUNCTIONS.items():
    inputs = dict(zip("ab", arguments))
    CASES[name] = Case(f"y = {name}({', '.join(inputs)})", inputs, expect=[arguments[0]])
CASES["int64"] = Case("p = Pow(a, b) q = Div(p, b) r = Mod(q, a) s = Mul(r, p) y = Cast<to=1>(s)", integers)
CASES["scan"] = Case("y = CumSum(x, axis)", {"x": draw.normal(3, 900)}, weights={"axis": i64(1)[0]})
CASES["suppress"] = Case(
    "y = NonMaxSuppression(boxes, scores, most, overlap)",
    {"boxes": draw.uniform(0, 1, 1, 50, 4), "scores": draw.uniform(0, 1, 1, 2, 50)},
    weights={"most": i64(5), "overlap": f32(0.5)},
)


def translate(shader: Path, folder: Path) -> None:
    metal, hlsl = (folder / f"{shader.stem}.{suffix}" for suffix in ("metal", "hlsl"))
    code = shader.read_text()
    # As the native host does, since Naga has subgroups without the directive.
    if "enable subgroups;" in code:
        shader.write_text(code.replace("enable subgroups;", ""))
    targets = NEWER_TARGETS if "enable " in code or "8Packed" in code else OLDEST_TARGETS
    done = subprocess.run([NAGA, *targets, shader, metal, hlsl], capture_output=True, text=True)
    assert done.returncode == 0, f"{shader}: {done.stderr}"
    entries = sum(shader.read_text().count(stage) for stage in ("@compute", "@vertex", "@fragment"))
    assert entries > 0
    assert sum(line.startswith(("kernel ", "vertex ", "fragment ")) for line in metal.open()) == entries
    assert hlsl.read_text().count("[numthreads(") == shader.read_text().count("@compute")


def translate_model(model: Path, flags: list[str], folder: Path) -> list[Path]:
    subprocess.run([KILN, "inspect", model, *flags, "--wgsl", folder], check=True, stdout=subprocess.DEVNULL)
    shaders = sorted(folder.glob("*.wgsl"))
    for shader in shaders:
        translate(shader, folder)
    return shaders


# Between them, these profiles use every template.
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *((name, "--device-profile=mali --default-limits") for name in CASES),
        *((name, "--device-profile=nvidia") for name in test_templates.CASES | narrow_cases.LARGE),
        *((name, "--device-profile=apple") for name in narrow_cases.LARGE),
    ],
)
def test_a_case(name: str, flags: str, tmp_path: Path) -> None:
    case = CASES[name]
    case.save(tmp_path)
    assert translate_model(tmp_path / "model.onnx", [*case.input_flags(tmp_path), *flags.split()], tmp_path)


@pytest.mark.parametrize("shader", [*REPOSITORY.glob("web/src/**/*.wgsl")], ids=lambda path: path.name)
def test_a_shader_of_the_web_host(shader: Path, tmp_path: Path) -> None:
    translate(shader, tmp_path)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in WORKLOADS.glob("*/case.json")))
def test_an_exported_workload(name: str, tmp_path: Path) -> None:
    assert translate_model(WORKLOADS / name / "model.onnx", input_flags(WORKLOADS / name, tmp_path), tmp_path)
