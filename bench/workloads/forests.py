"""Times tree ensembles natively, beside ONNX Runtime: `python bench/workloads/forests.py OUT`.

It needs `make native build/estimators/requirements.txt`, and build/estimators on PYTHONPATH.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

KILN = Path(__file__).parents[2] / "build/native/kiln"
FEATURES = 20
RUNS = 9
X = np.random.default_rng(0).standard_normal((4000, FEATURES), np.float32)
Y = np.digitize(X[:, 0] * X[:, 1] + X[:, 2:6].sum(1) + np.random.default_rng(1).standard_normal(len(X)), [-1, 1])


def models() -> Iterator[tuple[str, onnx.ModelProto]]:
    for name, depth in ("forest-depth-6", 6), ("forest-depth-12", 12), ("forest-unlimited", None):
        forest = RandomForestClassifier(500, max_depth=depth, random_state=0).fit(X, Y)
        yield name, to_onnx(forest, X[:1], options={"zipmap": False})
    boosted = LGBMClassifier(n_estimators=167, random_state=0, verbose=-1).fit(X, Y)
    yield "lightgbm", convert_lightgbm(boosted, initial_types=[("X", FloatTensorType([None, FEATURES]))], zipmap=False)


def on_onnx_runtime(model: Path, rows: int) -> tuple[float, float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options)
    times = []
    for _ in range(RUNS + 1):
        session.run(None, {"X": X[:rows]})
        times.append(1000 * (time.perf_counter() - start))
        start = time.perf_counter()
    return times[0], statistics.median(times[1:])


def on_kiln(model: Path, rows: int) -> tuple[float, float]:
    np.save(inputs := model.with_name("x.npy"), X[:rows])
    flags = ["--backend=cpu", "--threads=1", f"--runs={RUNS}", f"--input={inputs}", "--no-check", "--json"]
    times = json.loads(subprocess.run([KILN, "bench", model, *flags], capture_output=True, check=True).stdout)["times"]
    return times["create_ms"] + times["first_run_ms"], times["median_ms"]


def main() -> None:
    folder = Path(sys.argv[1])
    if not folder.exists():
        folder.mkdir(parents=True)
        for name, model in models():
            onnx.save(model, folder / f"{name}.onnx")
    print(
        "| Model | Nodes | Rows | Load and first result, ms | ONNX Runtime | A run, ms | ONNX Runtime |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for path in sorted(folder.glob("*.onnx")):
        lists = (attribute for node in onnx.load(path).graph.node for attribute in node.attribute)
        nodes = next(len(attribute.ints) for attribute in lists if attribute.name == "nodes_nodeids")
        for rows in 1, 1000:
            (first, run), (other_first, other_run) = on_kiln(path, rows), on_onnx_runtime(path, rows)
            print(
                f"| {path.stem} | {nodes:,} | {rows} | {first:.0f} | {other_first:.0f} | {run:.3g} | {other_run:.3g} |"
            )


if __name__ == "__main__":
    main()
