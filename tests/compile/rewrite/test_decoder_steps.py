"""The passes that shorten a decoder's run, against ONNX Runtime."""

import json

import numpy as np
import pytest
from casekit import Case, Draw, attributes, i32, i64, kiln_test
from onnx_cases import kiln

draw = Draw()
normal = draw.normal


def last_rows(count, outputs="y"):
    return Case(
        "p = MatMul(x, v) r = Relu(p) q = MatMul(r, w) y = Slice(q, first, end, axis)",
        *({"x": normal(1, rows, 64)} for rows in (200, 37, 2, 1, 0, 90)),
        weights={"v": normal(64, 96) / 8, "w": normal(96, 80) / 10}
        | {"first": i64(-count), "end": i64(2**31), "axis": i64(1)},
        outputs=outputs,
    )


def step(head, dtype=np.float32, **settings):
    def run(cached):
        past = {name: dtype(normal(1, 2, cached, head)) for name in ("pk", "pv")}
        return {"x": dtype(normal(1, 1, 64))} | past | {"last": i32(cached), "total": np.int32(cached + 1)}

    angles = normal(1200, head // 2)
    weights = {f"w{name}": normal(64, heads * head) / 8 for name, heads in zip("qkv", (4, 2, 2))}
    given = attributes(num_heads=4, kv_num_heads=2, do_rotary=1, **settings)
    return Case(
        f"""q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
        y, nk, nv = com.microsoft.GroupQueryAttention{given}(q, k, v, pk, pv, last, total, cos, sin)""",
        *map(run, (70, 0, 3, 1100)),
        weights={name: dtype(a) for name, a in (weights | {"cos": np.cos(angles), "sin": np.sin(angles)}).items()},
        outputs="y, nk, nv",
    )


CASES = {
    "last-row": last_rows(1),
    "last-rows": last_rows(3),
    "last-row-beside-all": last_rows(1, "y, r"),
    "step": step(64),
    "step-in-float16": step(128, np.float16),
    "step-of-wide-heads": step(256),
    "step-in-a-window": step(48, local_window_size=50),
}


@pytest.mark.parametrize(
    "flag",
    [
        "--device-profile=nvidia",
        pytest.param("--device-profile=intel", marks=pytest.mark.slow),
        pytest.param("--default-limits", marks=pytest.mark.slow),
    ],
)
def test_results(flag, tmp_path):
    for name, case in CASES.items():
        case.save(tmp_path / name)
    outcomes = kiln_test([tmp_path], "gpu", flag)
    assert {name: outcome.verdict for name, outcome in outcomes.items()} == dict.fromkeys(CASES, "ok"), outcomes


def kinds_of_kernels(name, folder):
    CASES[name].save(folder)
    flags = ["--json", "--device-profile=nvidia", *CASES[name].input_flags(folder)]
    return [kernel["kind"] for kernel in json.loads(kiln("inspect", folder / "model.onnx", *flags))["kernels"]]


def test_only_the_rows_that_are_read_are_computed(tmp_path):
    assert kinds_of_kernels("last-row", tmp_path / "one") == ["gemv", "gemv"]
    assert kinds_of_kernels("last-row-beside-all", tmp_path / "all") == ["gemm", "gemv"]


def test_attention_does_not_wait_for_the_rotated_key_to_be_cached(tmp_path):
    kinds = kinds_of_kernels("step", tmp_path)
    assert "elementwise" not in kinds[: kinds.index("attention")]
