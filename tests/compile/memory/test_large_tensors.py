"""Tensors larger than a binding, with limits so small that ordinary models have them."""

import json

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx_cases import assert_matches_onnxruntime, kiln, normal, parse, write_data

pytestmark = pytest.mark.slow


def check(folder, text, runs, limit, **weights):
    model = parse(text)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    assert_matches_onnxruntime(folder, model, runs, "gpu", ("--default-limits", f"--binding-limit={limit}"))


def ids(count, below):
    return np.random.default_rng(count).integers(-below, below, (count,))


@pytest.mark.parametrize("limit", [2048, 8192])
def test_a_decoder_block_of_convolutions_group_norms_and_a_resize(tmp_path, limit):
    text = """g (float[1,4,h,w] x) => (float[1,3,?,?] y) <int64[3] groups = {1,2,-1}, float[4] twice = {1,1,2,2}> {
        a = Conv<pads = [1,1,1,1]>(x, first)
        b = Resize<mode = "nearest">(a, , twice)
        shape = Shape(b)
        grouped = Reshape(b, groups)
        normed = InstanceNormalization(grouped, scale, bias)
        c = Reshape(normed, shape)
        gate = Sigmoid(c)
        d = Mul(c, gate)
        e = Conv<pads = [1,1,1,1]>(d, second)
        f = Add(e, b)
        y = Conv<pads = [1,1,1,1]>(f, last)
    }"""
    weights = {"first": normal(8, 4, 3, 3) / 6, "second": normal(8, 8, 3, 3) / 8, "last": normal(3, 8, 3, 3) / 8}
    runs = [[normal(1, 4, 2, 2)], [normal(1, 4, 13, 11)]]
    check(tmp_path, text, runs, limit, scale=normal(2), bias=normal(2), **weights)


def test_experts_larger_than_a_binding(tmp_path):
    text = """g (float[n,64] x, float[n,6] r) => (float[n,64] y) {
        y = com.microsoft.QMoE<k = 2, block_size = 32>(x, r, w1, s1, "", w2, s2)
    }"""
    codes = np.random.default_rng(0).integers(0, 256, (2, 6, 64, 32), np.uint8)
    runs = [[normal(n, 64), normal(n, 6)] for n in (1, 20)]
    check(tmp_path, text, runs, 8192, w1=codes[0], w2=codes[1], s1=normal(6, 64, 2) / 50, s2=normal(6, 64, 2) / 40)


TIED = """g (int64[n] ids) => (float[n,?] logits) {
    rows = Gather(table, ids)
    x = LayerNormalization(rows, scale)
    turned = Transpose(table)
    logits = MatMul(x, turned)
}"""


@pytest.mark.parametrize("limit", [1536, 8192])
def test_an_embedding_table_that_is_also_the_vocabulary_projection(tmp_path, limit):
    runs = [[ids(count, 301)] for count in (1, 9)]
    check(tmp_path, TIED, runs, limit, table=normal(301, 16) / 4, scale=normal(16))


def test_a_large_tied_table_is_held_once(tmp_path):
    table = normal(20000, 16) / 4
    check(tmp_path, TIED, [[ids(3, 20000)]], 1 << 19, table=table, scale=normal(16))
    report = json.loads(kiln("inspect", "--json", "--dim=n=3", tmp_path / "model.onnx"))
    assert table.nbytes <= report["memory"]["weights"] < 1.1 * table.nbytes


def test_attention_over_operands_of_several_pages(tmp_path):
    text = """g (float[1,n,32] q, float[1,n,32] k, float[1,n,32] v) => (float[1,n,32] y) {
        y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, k, v)
    }"""
    check(tmp_path, text, [[normal(1, 40, 32) / scale for scale in (1, 2, 3)]], 3072)


@pytest.mark.parametrize("limit", [512, 2048])
def test_a_quantised_projection(tmp_path, limit):
    text = """g (float[n,64] x) => (float[n,150] y) {
        y = com.microsoft.MatMulNBits<K = 64, N = 150, bits = 4, block_size = 32>(x, nibbles, scales)
    }"""
    nibbles = np.random.default_rng(0).integers(0, 256, (150, 2, 16), np.uint8)
    check(tmp_path, text, [[normal(1, 64)], [normal(5, 64)]], limit, nibbles=nibbles, scales=normal(300) / 40)


def test_the_means_of_an_image_of_bytes(tmp_path):
    text = """g (uint8[61,67,3] image) => (float[3] means, uint8[3,61,67] planes) <int64[2] axes = {0,1}> {
        wide = Cast<to = 1>(image)
        means = ReduceMean<keepdims = 0>(wide, axes)
        planes = Transpose<perm = [2,0,1]>(image)
    }"""
    check(tmp_path, text, [[np.random.default_rng(0).integers(0, 256, (61, 67, 3), np.uint8)]], 1024)


def test_the_last_of_repeated_rows_from_any_page(tmp_path):
    text = """g (float[100,32] x, int64[300,1] at, float[300,32] updates) => (float[100,32] y) {
        y = ScatterND(x, at, updates)
    }"""
    check(tmp_path, text, [[normal(100, 32), ids(300, 100)[:, None], normal(300, 32)]], 1024)


def test_a_scatter_to_any_page(tmp_path):
    text = """g (float[3000] x, int64[500] at, float[500] updates) => (float[3000] y) {
        y = ScatterElements<reduction = "add">(x, at, updates)
    }"""
    check(tmp_path, text, [[normal(3000), ids(500, 3000), normal(500)]], 1024)


def test_a_softmax_down_the_columns(tmp_path):
    check(tmp_path, "g (float[40,130] x) => (float[40,130] y) { y = Softmax<axis = 0>(x) }", [[normal(40, 130)]], 1024)


def test_a_cache_that_outgrows_a_binding(tmp_path):
    text = "g (float[2,n,8] past, float[2,1,8] x) => (float[2,?,8] y) { y = Concat<axis = 1>(past, x) }"
    check(tmp_path, text, [[normal(2, length, 8), normal(2, 1, 8)] for length in (3, 15, 16, 50)], 1024)


def test_a_row_that_no_kernel_can_bind_is_refused(tmp_path):
    model = parse("g (float[5000] x) => (float[5000] y) <int64 axis = {0}> { y = CumSum(x, axis) }")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    write_data(tmp_path, [[normal(5000)]], [[normal(5000)]])
    assert "CumSum y: one row of its tensors spans more memory" in kiln(
        "test", "--default-limits", "--binding-limit=1024", tmp_path
    )
