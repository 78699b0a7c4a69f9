"""The encodings that a model's file may use, and the files that are refused."""

import io
import pickle
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_cases import assert_gives, normal, parse, refusal

X = normal(3)
W = normal(40, 30)


def giving(*initializers):
    model = parse("g () => (y) { y = Identity(w) }")
    model.graph.initializer.extend(initializers)
    return model


@pytest.mark.parametrize("count", [5, 3001])
@pytest.mark.parametrize(
    "name",
    [
        "FLOAT",
        "DOUBLE",
        "FLOAT16",
        "BFLOAT16",
        "BOOL",
        "INT8",
        "UINT8",
        "INT16",
        "UINT16",
        "INT32",
        "UINT32",
        "INT64",
        "UINT64",
        "INT4",
        "UINT4",
        "FLOAT8E4M3FN",
    ],
)
def test_typed_fields(tmp_path, name, count):
    code = getattr(TensorProto, name)
    values = (np.arange(count) % 7 - (0 if name.startswith("U") else 3)).astype(helper.tensor_dtype_to_np_dtype(code))
    tensor = helper.make_tensor("w", code, [count], values)
    assert not tensor.HasField("raw_data")
    assert_gives(tmp_path, giving(tensor), [[]], [[values]])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(tmp_path, indices):
    model = giving()
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    )
    assert_gives(tmp_path, model, [[]], [[np.float32([[0, 7, 0], [0, 0, 8]])]])


def test_initializers_among_the_inputs_are_constants(tmp_path):
    model = parse("g (float[3] w, float[3] x) => (y) <float[3] w = {1, 2, 3}> { y = Add(x, w) }", opset=7)
    assert_gives(tmp_path, model, [[X]], [[X + np.float32([1, 2, 3])]])


def external(folder, **entries):
    (folder / "weights.bin").write_bytes(bytes(6) + W.tobytes())
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=W.shape, data_location=TensorProto.EXTERNAL)
    for key, value in ({"location": "weights.bin", "offset": 6} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    return giving(tensor)


def test_external_data(tmp_path):
    assert_gives(tmp_path, external(tmp_path, length=W.nbytes), [[]], [[W]])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "other.bin"}, "other.bin"),
        ({"offset": 7}, '"weights.bin" is too short: it has 4806 bytes'),
        ({"offset": 2**63 - 1}, "is too short"),
        ({"offset": "six"}, "no number of bytes"),
        ({"length": 4}, '"weights.bin" has the length 4, but float32[40,30] takes 4800 bytes'),
        *(
            ({"location": location}, "is not a relative path within the model's folder")
            for location in ("/weights.bin", "a/../../weights.bin", "..\\weights.bin", "file:weights.bin", "%2e%2e/w")
        ),
    ],
)
def test_unsound_external_data_is_named(tmp_path, entries, message):
    assert message in refusal(tmp_path, external(tmp_path, **entries))


def zip_archive():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", "")
    return file.getvalue()


OTHER_FILES = {
    "it is empty": b"",
    "truncated": giving(numpy_helper.from_array(W, "w")).SerializeToString()[:2000],
    "HTML": b"\n<!DOCTYPE html><html><title>404</title></html>",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "zip archive, such as a PyTorch": zip_archive(),
    "pickle": pickle.dumps({"weight": [1.0]}, protocol=2),
    "safetensors": (16).to_bytes(8, "little") + b'{"w": {"a": 1}} ',
    "GGUF": b"GGUF\3\0\0\0" + bytes(16),
    "TFLite": b"\x1c\0\0\0TFL3" + bytes(16),
}


@pytest.mark.parametrize("cause", OTHER_FILES)
def test_other_files_are_named(tmp_path, cause):
    assert cause in refusal(tmp_path, OTHER_FILES[cause]).partition("the file is no ONNX model")[2]


def test_all_unsupported_operators_are_listed(tmp_path):
    model = parse("""g (bool c) => (y) {
        a = Alpha(c)
        b = Alpha(a)
        d = local.Calls(b)
        y = If(c) <then_branch = t () => (p) { p = Gamma(d) }, else_branch = e () => (q) { q = other.Delta(d) }>
    }
    <domain: "local", opset_import: ["": 21]>
    Calls (x) => (y) { y = Beta(x) }""")
    assert "unsupported operators: Alpha (2 nodes), Beta, Gamma, other.Delta" in refusal(tmp_path, model)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Add(x, y) y = Neg(a)", "lies on a cycle"),
        ("y = Neg(y)", 'node "y" (Neg): lies on a cycle'),
        ("y = Add(x, z)", 'node "y" (Add): its input "z" is no input'),
        ("a = Neg(x)", 'output "y" is no input'),
        ("y = Neg(x) y = Abs(x)", 'its output "y" is already defined'),
        ("y = local.Again(x)", "a function may be calling itself"),
        ("y = Add(x)", 'node "y" (Add): input 1 is missing'),
        ("a, y = Neg(x)", 'node "a" (Neg): expected at most 1 outputs, got 2'),
        ('y = Elu<alpha = "one">(x)', 'node "y" (Elu): attribute "alpha": expected a float, got a string'),
        ("y = BitwiseNot(x)", 'node "y" (BitwiseNot): '),
        ("s = Constant<value_ints = [2000000, 2000000, 3]>() y = Expand(x, s)", "past the limit"),
    ],
)
def test_unsound_graphs_are_refused(tmp_path, nodes, message):
    again = '<domain: "local", opset_import: ["local": 1]> Again (x) => (y) { y = local.Again(x) }'
    assert message in refusal(tmp_path, parse(f"g (float[3] x) => (y) {{ {nodes} }} {again}"), [X])


def test_too_many_nodes_are_refused_before_they_are_made(tmp_path):
    # Each model has a fault that only reading or expanding all its nodes would meet first.
    calls = " ".join(f"v{i + 1} = local.F{{0}}(v{i})" for i in range(10))
    bodies = ["v10 = Neg(missing)", *(calls.format(level) for level in range(8))]
    head = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = " ".join(f"{head} F{level} (v0) => (v10) {{ {body} }}" for level, body in enumerate(bodies))
    nested = parse(f"g (float[3] x) => (y) {{ y = local.F8(x) }} {functions}")
    assert "expanded, the model has more than 2000000 nodes" in refusal(tmp_path, nested)

    nodes = b"\n\0" * 200_000 + b"\n\1\xff" + b"\n\0" * 2_000_000
    length = bytes(len(nodes) >> shift & 0x7F | (shift < 21) << 7 for shift in (0, 7, 14, 21))
    (tmp_path / "flat").mkdir()
    assert "the model has more than 2000000 nodes" in refusal(tmp_path / "flat", b"\x08\x0a\x3a" + length + nodes)


def test_folding_work_is_limited(tmp_path):
    model = parse("""g (float[3] x) => (y) <float[2] two = {1, 2}, int64[1] n = {100000}> {
        row = Tile(two, n) axis = Constant<value_ints = [1]>() column = Unsqueeze(row, axis)
        table = Mul(row, column) total = ReduceMax(table) flat = Squeeze(total, axis)
        shape = Cast<to = 7>(flat) y = Expand(x, shape)
    }""")
    assert "more than the limit of 268435456 steps" in refusal(tmp_path, model, [X])


def test_complex_numbers_are_refused(tmp_path):
    assert 'input "x": expected a tensor of real numbers' in refusal(tmp_path, parse("g (complex64[1] x) => (x) {}"))
