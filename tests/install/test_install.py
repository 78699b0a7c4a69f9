"""Kiln as it is installed outside the checkout, used by the very text of the docs."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_cases import KILN, parse

REPOSITORY = Path(__file__).resolve().parents[2]
MODEL = """g (float[1, 3, 224, 224] pixel_values) => (float[1, 3, 1, 1] logits)
    <float[3, 1, 1] scales = {2, 4, 6}> { means = GlobalAveragePool(pixel_values) logits = Mul(means, scales) }"""
# For pixels of 0.5.
LOGITS = [1, 2, 3]


def run(*command: str | Path, cwd: Path = REPOSITORY) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def listing(page: str, word: str) -> str:
    blocks: list[str] = re.findall(r"^```\w+\n(.*?)^```", (REPOSITORY / "docs/guide" / page).read_text(), re.M | re.S)
    return next(block for block in blocks if word in block)


def build_app(project: Path, way: str, *settings: str) -> Path:
    (project / "CMakeLists.txt").write_text(listing("installing.md", way))
    (project / "main.cpp").write_text(listing("cpp.md", "int main"))
    run("cmake", "-G", "Ninja", "-B", "build", "-DCMAKE_CXX_COMPILER=clang++", *settings, cwd=project)
    run("cmake", "--build", "build", cwd=project)
    return project / "build/app"


def logits_from(app: Path, project: Path) -> list[float]:
    return [float(line) for line in run(app, cwd=project).split()]


@pytest.fixture
def project(tmp_path: Path) -> Path:
    onnx.save(parse(MODEL), tmp_path / "model.onnx")
    return tmp_path


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Moved after it is installed, so that no absolute path can serve."""
    root = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", Path(KILN).parent, "--prefix", root / "first")
    return (root / "first").rename(root / "moved")


def test_the_command_runs_a_model_with_no_library_of_the_checkout(prefix: Path, project: Path) -> None:
    np.save(project / "image.npy", np.full((1, 3, 224, 224), 0.5, np.float32))
    run(prefix / "bin/kiln", "run", "model.onnx", "-i", "image.npy", "-o", "logits.npy", cwd=project)
    assert np.load(project / "logits.npy").ravel() == pytest.approx(LOGITS)
    libraries = run("ldd", prefix / "bin/kiln")
    assert f"libwgpu_native.so => {prefix}" in libraries
    assert "/.env/" not in libraries


def test_find_package(prefix: Path, project: Path) -> None:
    app = build_app(project, "find_package", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert logits_from(app, project) == pytest.approx(LOGITS)
    assert f"KILN_WGPU_LIBRARY:FILEPATH={prefix}" in (project / "build/CMakeCache.txt").read_text()


@pytest.mark.from_git
def test_fetch_content(project: Path) -> None:
    commit = run("git", "rev-parse", "HEAD").strip()
    source = [f"-DKILN_URL={REPOSITORY.as_uri()}", f"-DKILN_COMMIT={commit}"]
    app = build_app(project, "FetchContent", *source, f"-DCMAKE_PREFIX_PATH={REPOSITORY / '.env'}")
    assert logits_from(app, project) == pytest.approx(LOGITS)


@pytest.mark.from_git
def test_pip(project: Path) -> None:
    commit = run("git", "rev-parse", "HEAD").strip()
    run(sys.executable, "-m", "venv", project / "venv")
    run(project / "venv/bin/pip", "install", f"git+{REPOSITORY.as_uri()}@{commit}", cwd=project)
    program = """import numpy as np, kiln_onnx as ort
feed = {"pixel_values": np.full((1, 3, 224, 224), 0.5, np.float32)}
print(*ort.InferenceSession("model.onnx").run(None, feed)[0].ravel())"""
    printed = run(project / "venv/bin/python", "-c", program, cwd=project)
    assert [float(word) for word in printed.split()] == pytest.approx(LOGITS)
    assert "ok      agrees" in run(project / "venv/bin/kiln", "check", "model.onnx", cwd=project)
