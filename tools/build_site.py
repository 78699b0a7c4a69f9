"""Gathers the demo site as static files: `python build_site.py OUT`."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from demo_model import GRAPH, OCTAVES
from onnx import numpy_helper
from site_hub import write_hub_pages
from site_workloads import networks, write_workloads

REPOSITORY = Path(__file__).resolve().parents[1]
ONNXRUNTIME_WEB = REPOSITORY / "node_modules/onnxruntime-web/dist"
ONNXRUNTIME_BUILDS = [
    *("ort.webgpu.bundle.min.mjs", "ort-wasm-simd-threaded.asyncify.wasm"),
    *("ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm"),
]
HEADER = '<ir_version: 8, opset_import: ["": 17]>'

# What the model of `make demo` has as weights for one size, computed for any size.
FOLDS = "".join(
    f"""scaled{i} = Mul(uv{i}, zoom)  whole{i} = Floor(scaled{i})  part{i} = Sub(scaled{i}, whole{i})
    uv{i + 1} = Sub(part{i}, half)  length{i} = ReduceL2<axes = [3]>(uv{i + 1})\n"""
    for i in range(OCTAVES)
)
FIELDS = f"""{HEADER} fields (int64 lines, int64 samples) => (float[?, ?, ?, 1] radius, float[?, ?, ?, 1] distance)
<int64 first = {{0}}, int64 step = {{1}}, float zoom = {{1.5}}, int64[3] as_rows = {{0, 2, 3}},
 int64[3] as_columns = {{0, 1, 3}}, float[2] down = {{2, 0}}, float[2] across = {{0, 2}}>
{{
  rows = Range(first, lines, step)  columns = Range(first, samples, step)
  y = Cast<to = 1>(rows)  x = Cast<to = 1>(columns)  h = Cast<to = 1>(lines)  w = Cast<to = 1>(samples)
  middle_y = Mul(h, half)  middle_x = Mul(w, half)  dy = Sub(y, middle_y)  dx = Sub(x, middle_x)
  dy4 = Unsqueeze(dy, as_rows)  dx4 = Unsqueeze(dx, as_columns)
  v = Mul(dy4, down)  u = Mul(dx4, across)  offset = Add(v, u)  uv0 = Div(offset, h)
  radius = ReduceL2<axes = [3]>(uv0)
  {FOLDS}
  lengths = Concat<axis = 0>({", ".join(f"length{i}" for i in range(OCTAVES))})
  falloff = Exp(radius)
  distance = Div(lengths, falloff)
}}"""

EDGES = f"""{HEADER} edges (float[1, 3, height, width] frame) => (float[1, 3, height, width] image)
<float[2, 1, 3, 3] sobel = {{-1, 0, 1, -2, 0, 2, -1, 0, 1, -1, -2, -1, 0, 0, 0, 1, 2, 1}},
 float[3, 1, 1] ember = {{2, 1, 0.4}}, float dim = {{0.25}}>
{{
  grey = ReduceMean<axes = [1]>(frame)
  slopes = Conv<pads = [1, 1, 1, 1]>(grey, sobel)
  strength = ReduceL2<axes = [1]>(slopes)
  glow = Mul(strength, ember)
  dimmed = Mul(frame, dim)
  image = Add(dimmed, glow)
}}"""

PALETTE = f"""{HEADER} palette (int64[1, height, width] classes) => (float[1, 3, height, width] image)
<float[1, 3, 1, 1] steps = {{0.618, 0.382, 0.236}}, float one = {{1}}>
{{ numbers = Cast<to = 1>(classes)  turns = Mul(numbers, steps)  image = Mod<fmod = 1>(turns, one) }}"""


def shader() -> onnx.ModelProto:
    """The model of `make demo` without alpha, at a size that is an input."""
    model, colours = onnx.parser.parse_model(FIELDS), onnx.parser.parse_model(GRAPH).graph
    phase = next(weight for weight in colours.initializer if weight.name == "phase")
    phase.CopyFrom(numpy_helper.from_array(np.array(numpy_helper.to_array(phase)[:3]), "phase"))
    del model.graph.output[:]
    model.graph.output.append(onnx.helper.make_tensor_value_info("image", phase.data_type, ["height", "width", 3]))
    model.graph.input.extend(colours.input)
    model.graph.initializer.extend(colours.initializer)
    model.graph.node.extend(colours.node)
    return model


def write_self_test(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as cases:
        subprocess.run([sys.executable, REPOSITORY / "tests/support/fault_cases.py", cases], check=True)
        subprocess.run([sys.executable, REPOSITORY / "bench/run_cases.py", cases, "--export", folder], check=True)


def write_measuring(folder: Path) -> None:
    """What the Measure page needs: its networks, the other runtime, and the benchmarks' own way of timing."""
    write_workloads(networks(), folder / "workloads")
    for name, source, files in (
        ("onnxruntime-web", ONNXRUNTIME_WEB, ONNXRUNTIME_BUILDS),
        ("bench", REPOSITORY / "bench/pages", ["common.js", "measure.js"]),
    ):
        (folder / name).mkdir(exist_ok=True)
        for file in files:
            shutil.copy(source / file, folder / name)


def write_version(page: Path) -> None:
    version = json.loads((REPOSITORY / "package.json").read_text())["version"]
    page.write_text(page.read_text().replace("{version}", version))


def main() -> None:
    folder = Path(sys.argv[1])
    shutil.copytree(REPOSITORY / "site", folder, dirs_exist_ok=True)
    write_version(folder / "index.html")
    unserved = shutil.ignore_patterns("*.ts", "node")
    shutil.copytree(REPOSITORY / "web/dist", folder / "kiln", dirs_exist_ok=True, ignore=unserved)
    write_hub_pages(folder)
    write_self_test(folder / "cases")
    write_measuring(folder)
    (folder / "models").mkdir(exist_ok=True)
    onnx.save(shader(), folder / "models/shader.onnx")
    for name, text in {"edges": EDGES, "palette": PALETTE}.items():
        onnx.save(onnx.parser.parse_model(text), folder / f"models/{name}.onnx")


if __name__ == "__main__":
    main()
