"""Products on float16 and on packed bytes, against ONNX Runtime and arithmetic."""

import json

import pytest
from casekit import Case, kiln_test
from narrow_cases import CASES, LARGE, normal, on_packed_weights
from onnx_cases import kiln


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    for name, case in CASES.items():
        case.save(root / "static" / name)
        case.save(root / "dynamic" / name, dynamic=True)
    return root


@pytest.mark.parametrize(
    ("sizes", "flag"),
    [
        ("static", "--device-profile=nvidia"),
        ("dynamic", "--device-profile=portable"),
        pytest.param("dynamic", "--device-profile=nvidia", marks=pytest.mark.slow),
        pytest.param("static", "--device-profile=amd", marks=pytest.mark.slow),
        pytest.param("static", "--default-limits", marks=pytest.mark.slow),
    ],
)
def test_results(saved, sizes, flag):
    outcomes = kiln_test([saved / sizes], "gpu", "--low-thresholds", flag)
    assert len(outcomes) == len(CASES)
    assert not {name: outcome for name, outcome in outcomes.items() if outcome.verdict != "ok"}


def kernels_of(case, folder, *flags):
    case.save(folder)
    return json.loads(kiln("inspect", folder / "model.onnx", "--json", *flags))["kernels"]


@pytest.mark.slow
@pytest.mark.parametrize(("block", "has_zeros"), [(32, False), (128, True)])
def test_large_products_fetch_4_bit_weights_as_they_are(block, has_zeros, tmp_path):
    case = on_packed_weights(2001, 512, 1024, block, has_zeros)
    kernels_of(case, tmp_path / "case", "--device-profile=nvidia", f"--wgsl={tmp_path}")
    assert "fetched" in (tmp_path / "0-gemm.wgsl").read_text()
    assert kiln_test([tmp_path / "case"], "gpu", "--device-profile=nvidia")["case"].verdict == "ok"


IN_FLOAT32 = Case("y = MatMul(x, w)", {"x": normal(900, 512)}, weights={"w": normal(512, 128) / 23})


@pytest.mark.parametrize(
    ("case", "flags", "arithmetic"),
    [
        (LARGE["product"], "--device-profile=apple", "float16"),
        (LARGE["product"], "--default-limits", None),
        (LARGE["attention"], "--device-profile=nvidia", "float16"),
        (LARGE["attention"], "--device-profile=adreno", "float16"),
        (IN_FLOAT32, "--device-profile=intel", None),
        (IN_FLOAT32, "--device-profile=intel --precision=float16", "float16"),
        (LARGE["bytes"], "--device-profile=nvidia", "int8"),
        (LARGE["bytes"], "--device-profile=apple", None),
        (LARGE["scaled-bytes"], "--device-profile=intel", "int8"),
    ],
)
def test_the_report_names_the_arithmetic(case, flags, arithmetic, tmp_path):
    kernels = kernels_of(case, tmp_path, *flags.split())
    assert [kernel["arithmetic"] for kernel in kernels if kernel["kind"] in ("gemm", "attention")] == [arithmetic]


def test_verify_tells_what_a_lower_precision_costs(tmp_path):
    IN_FLOAT32.save(tmp_path)

    def error_with(precision):
        flags = "--json", "--device-profile=intel", f"--precision={precision}"
        verification = json.loads(kiln("verify", tmp_path / "model.onnx", *flags))
        assert verification["passed"]
        return verification["outputs"][0]["error"]

    assert error_with("model") < 1e-5 < error_with("float16") < 2e-3


@pytest.mark.parametrize(("rows", "count"), [(3, 1), (700, 2)])
def test_dynamic_quantisation_takes_one_reduction(rows, count, tmp_path):
    kernels = kernels_of(CASES[f"quantise-{rows}-and-multiply"], tmp_path, "--device-profile=nvidia")
    assert sum(kernel["kind"] != "gemm" for kernel in kernels) == count
