"""Weights that are not simply reordered for their kernel take no more room than in the file, and give right results."""

import json

import numpy as np
import pytest
from casekit import Case, Draw, attributes, check_cases, f32, i64, kiln_test
from onnx_cases import kiln

draw = Draw()
normal = draw.normal
ROWS = {"x": normal(3, 128)}
HALF_ROWS = {"x": normal(3, 128).astype(np.float16)}
MATRIX = normal(128, 96) / 11
UPSAMPLED = """r = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", twice)
    y = Conv<pads=[1,1,1,1]>(r, w)"""


def in_blocks(depth, block, bits):
    blocks, width = -(-depth // block), 2304
    weights = {
        "w": draw.integers(0, 256, width, blocks, block * bits // 8, dtype=np.uint8),
        "scales": normal(width, blocks) / 50,
        "zeros": draw.integers(0, 256, width, -(-blocks * bits // 8), dtype=np.uint8),
    }
    sizes = attributes(K=depth, N=width, bits=bits, block_size=block)
    return Case(f"y = com.microsoft.MatMulNBits{sizes}(x, w, scales, zeros)", {"x": normal(3, depth)}, weights=weights)


CASES = {
    "a-last-block-that-is-not-full": in_blocks(200, 32, 4),
    "a-last-block-of-bytes-that-is-not-full": in_blocks(131, 64, 8),
    "an-odd-number-of-zero-points": in_blocks(96, 32, 4),
    "a-tied-table-in-blocks": Case(
        """e = com.microsoft.GatherBlockQuantized<block_size=16>(w, ids, scales)
        y = com.microsoft.MatMulNBits<K=512, N=8192, block_size=16>(e, w, scales)""",
        {"ids": i64(8191, 0, 77)},
        weights={"w": draw.integers(0, 256, 8192, 256, dtype=np.uint8), "scales": normal(8192, 32) / 50},
        same_as="""e = com.microsoft.GatherBlockQuantized<block_size=16>(w, ids, scales)
        shape = Constant<value_ints=[8192, 32, 8]>() blocks = Reshape(w, shape)
        y = com.microsoft.MatMulNBits<K=512, N=8192, block_size=16>(e, blocks, scales)""",
    ),
    "scaled-by-a-number": Case("v = Mul(s, w) y = MatMul(x, v)", ROWS, weights={"w": MATRIX, "s": f32(0.3)}),
    "weight-norm": Case(
        "n = ReduceL2(w, axes) u = Div(w, n) v = Mul(u, g) y = Conv(x, v)",
        {"x": normal(1, 64, 9)},
        weights={"w": normal(48, 64, 5), "axes": i64(1, 2), "g": normal(48, 1, 1)},
    ),
    "heads-interleaved": Case(
        "r = Reshape(w, heads) t = Transpose<perm=[1,0,2]>(r) v = Reshape(t, flat) y = Gemm<transB=1>(x, v)",
        ROWS,
        weights={"w": MATRIX.T, "heads": i64(3, 32, 128), "flat": i64(96, 128)},
    ),
}
test_results = check_cases(CASES)


def memory(case, folder, backend):
    case.save(folder)
    return json.loads(kiln("inspect", folder / "model.onnx", "--json", "--backend", backend))["memory"]


def file_bytes(case):
    return sum(weight.nbytes for weight in case.weights.values())


@pytest.mark.parametrize("backend", ["gpu", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_they_take_the_room_of_the_file(name, backend, tmp_path):
    assert memory(CASES[name], tmp_path, backend)["weights"] == pytest.approx(file_bytes(CASES[name]), rel=0.01)


@pytest.mark.parametrize("backend", ["gpu", "cpu"])
def test_a_weight_that_is_only_cast_to_float16_is_kept_so(backend, tmp_path):
    case = Case("h = Cast<to=10>(w) y = MatMul(x, h)", HALF_ROWS, weights={"w": MATRIX}, same_as="y = MatMul(x, w)")
    assert memory(case, tmp_path, backend)["weights"] == MATRIX.nbytes / 2
    assert kiln_test([tmp_path], backend)[tmp_path.name].verdict == "ok"


@pytest.mark.parametrize(("backend", "side"), [("gpu", 88), ("cpu", 104)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_taps_after_an_upsampling_are_merged_in_each_run(dtype, backend, side, tmp_path):
    weights = {"w": (normal(64, 32, 3, 3) / 17).astype(dtype), "twice": f32(1, 1, 2, 2)}
    case = Case(UPSAMPLED, {"x": normal(1, 32, side, side).astype(dtype)}, weights=weights)
    assert memory(case, tmp_path, backend)["weights"] == weights["w"].nbytes
    assert kiln_test([tmp_path], backend)[tmp_path.name].verdict == "ok"
