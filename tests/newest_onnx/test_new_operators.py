"""The operators of the latest opsets in all their forms, against ONNX's reference evaluator."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from casekit import Case, Draw, attributes, check_cases, f32, kiln_test, onnx_reference
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from onnx_cases import kiln

draw = Draw()
normal = draw.normal
CASES = {}


def add(name, body, *runs, **rest):
    CASES[name] = Case(body, *runs, opset=onnx.defs.onnx_opset_version(), oracle=onnx_reference, **rest)


def ordinary_blocks(name, count):
    """Random blocks, but for those whose scales are extreme or no numbers."""
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = draw.integers(0, 256, count * 100, size, dtype=np.uint8)
    case = Case(
        f"y = DequantizePacked{attributes(format=name, shape=[len(blocks), elements])}(x)",
        {"x": blocks.ravel()},
        opset=29,
        oracle=onnx_reference,
    )
    with np.errstate(all="ignore"):
        peaks = np.abs(case.results()[0][0]).max(1)
    return blocks[(peaks > 1e-2) & (peaks < 1e4)][:count].ravel(), elements


for name in GGUF_FORMATS:
    blocks, elements = ordinary_blocks(name, 12)
    decode = f"DequantizePacked{attributes(format=name, shape=[6, elements * 2])}(x)"
    add(name[5:], f"y = {decode}", {"x": blocks})
    # A row of the identity picks weights out exactly, whatever their sizes.
    rows = [{"a": np.eye(elements * 2, dtype=np.float32)[picked]} for picked in ([37], slice(1, None, 7))]
    add(f"{name[5:]}-product", f"w = {decode} y = Gemm<transB=1>(a, w)", *rows, weights={"x": blocks})
CASES["too-few-bytes"] = Case(
    f"y = {decode}", {"x": blocks[1:]}, opset=29, error=r"expected the elements of shape \[6,2,18\], got uint8\[215\]"
)

for number in range(24):
    radix, group = (
        (2 ** (number + 1), None)
        if number < 8
        else draw.pick((3, 5), (3, 39), (5, 3), (7, 11), (256, 4), (256, 7), (2, 62), (6, 13))
    )
    form = {"radix": radix, "group_size": group} if group else {"bits": number + 1}
    form["axis"] = draw.pick(0, -1)
    codes = draw.integers(0, radix, *draw.sizes(1, 70, 2), dtype=np.uint8)
    body = f"y = Pack{attributes(output_type=draw.pick(2, 12), **form)}(x) z = Unpack{attributes(**form)}(y, count)"
    add(f"Pack-{number}", body, {"x": codes}, weights={"count": np.int64(codes.shape[form["axis"]])}, outputs="y, z")

rising = [{"x": normal(3, n) + np.linspace(-300, 300, n, dtype=np.float32)} for n in (1, 2, 33, 1000)]
add("LogCumSumExp", "y = LogCumSumExp<axis=1>(x)", *rising)
add("LogCumSumExp-infinities", "y = LogCumSumExp(x)", {"x": f32(-np.inf, -np.inf, 1, np.inf, np.inf, 2, np.nan, 3)})
for dtype in (np.float32, np.int8, np.int64):
    updates = {
        "x": draw.integers(-128, 128, 3, 4, dtype=dtype),
        "at": draw.integers(-4, 4, 3, 9),
        "u": draw.integers(-128, 128, 3, 9, dtype=dtype),
    }
    add(f"scatter-mean-{dtype.__name__}", 'y = ScatterElements<axis=1, reduction="mean">(x, at, u)', updates)

heads = {name: normal(2, 2, 70, 8) for name in "qkv"}
bias = {"m": np.where(draw.uniform(0, 1, 70, 70) < 0.3, -np.inf, normal(70, 70)).astype(np.float32)}
for number, settings in enumerate(
    [{"left_window_size": 5, "right_window_size": 2}, {"left_window_size": 0, "is_causal": 1}, {"softcap": 1.5}]
):
    add(f"Attention-{number}", f"y = Attention{attributes(**settings)}(q, k, v, m)", {**heads, **bias})
spoilt = heads["q"].copy()
spoilt[0, 0, 5, 0] = np.nan
add(
    "Attention-empty-row-and-nan",
    "y = Attention(q, k, v, m)",
    {**heads, "q": spoilt, "m": np.tri(70, k=-1, dtype=bool)},
)

for dtype in (onnx.TensorProto.FLOAT6E2M3, onnx.TensorProto.FLOAT6E3M2):
    codes = draw.integers(0, 64, 33, 63, dtype=np.uint8).view(onnx.helper.tensor_dtype_to_np_dtype(dtype))
    weights = {"codes": codes, "scale": draw.uniform(0.5, 2, 63)}
    add(f"float6-{dtype}", "w = DequantizeLinear(codes, scale) y = MatMul(x, w)", {"x": normal(4, 33)}, weights=weights)

test_new_operators = check_cases(CASES)


@pytest.mark.parametrize("name", ["q1_0", "q2_0", "q4_0", "q4_k", "q8_0", "tq1_0", "tq2_0", "mxfp4", "nvfp4"])
@pytest.mark.parametrize("transposed", [0, 1])
def test_blocks_are_held_once(name, transposed, tmp_path):
    name = f"gguf:{name}"
    blocks, elements = ordinary_blocks(name, 13)
    blocks = np.resize(blocks, len(blocks) // 13 * 512 * 512 // elements)
    body = f"w = DequantizePacked{attributes(format=name, shape=[512, 512])}(x) y = Gemm<transB={transposed}>(a, w)"
    row = np.eye(512, dtype=np.float32)[[277]]
    Case(body, {"a": row}, weights={"x": blocks}, opset=29, oracle=onnx_reference).save(tmp_path)
    for backend in ("gpu", "cpu"):
        found = json.loads(kiln("inspect", tmp_path / "model.onnx", "--json", "--backend", backend))
        assert found["memory"]["weights"] == blocks.nbytes, backend
        assert kiln_test([tmp_path], backend)[tmp_path.name].verdict == "ok"


@pytest.mark.parametrize("backend", ["gpu", "cpu"])
def test_a_tied_table_of_blocks_is_held_once(backend, tmp_path):
    blocks = np.resize(ordinary_blocks("gguf:q4_0", 13)[0], 1024 * 16 * 18)
    body = (
        """w = DequantizePacked<format="gguf:q4_0", shape=[1024, 512]>(x) y = Gather(w, ids) z = Gemm<transB=1>(a, w)"""
    )
    inputs = {"ids": np.int64([1023, 0, 77]), "a": np.eye(512, dtype=np.float32)[[277]]}
    Case(body, inputs, weights={"x": blocks}, outputs="y, z", opset=29, oracle=onnx_reference).save(tmp_path)
    found = json.loads(kiln("inspect", tmp_path / "model.onnx", "--json", "--backend", backend))
    assert found["memory"]["weights"] == blocks.nbytes
    assert kiln_test([tmp_path], backend)[tmp_path.name].verdict == "ok"


def test_the_operator_page_names_every_standard_operator():
    page = (Path(__file__).parents[2] / "docs/reference/operators.md").read_text()
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert standard <= set(re.findall(r"`(\w+)`", page))
    assert f"opset 6 to {onnx.defs.onnx_opset_version()}" in page
