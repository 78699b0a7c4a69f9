import json
import os
import re
import struct
import subprocess
import zlib

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_cases import KILN, parse, write_data

DOUBLING = "g (float[n] x) => (float[n] y) { [twice] y = Add(x, x) }"
# The product must be stored for the next, and float16 cannot hold it.
OVERFLOWING = """g (float16[160, 160] x) => (float16[160, 160] y) <float large = {10000}, float small = {0.0001}> {
    up = CastLike(large, x) down = CastLike(small, x) a = Add(x, up) b = Mul(x, down)
    [large] c = MatMul(a, x) y = MatMul(c, b)
}"""
ONES = np.ones(3, np.float32)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def kiln(*arguments, status=0, env=None):
    result = subprocess.run([KILN, *map(str, arguments)], capture_output=True, text=True, env=env)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout if status == 0 else result.stdout + result.stderr


def write_model(folder, model):
    folder.mkdir(exist_ok=True)
    onnx.save(parse(model) if isinstance(model, str) else model, folder / "model.onnx")
    return folder / "model.onnx"


def identity(dtype):
    model = parse("g (float x) => (float y) { y = Identity(x) }")
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(dtype), None))
    return model


def write_case(folder, model, *data_sets):
    write_model(folder, model)
    write_data(folder, [arrays[:1] for arrays in data_sets], [arrays[1:] for arrays in data_sets])
    (folder / "data.json").unlink()
    return folder


def run_identity(folder, array, output):
    np.save(folder / "x.npy", array)
    model = write_model(folder, identity(array.dtype.newbyteorder("=")))
    kiln("run", model, "--backend", "reference", "--input", f"x={folder}/x.npy", "--output", f"y={folder}/{output}")
    return folder / output


def read_png(path):
    """The pixels of an 8-bit PNG, as [H, W, C]."""
    data, chunks = path.read_bytes()[8:], {}
    while data:
        length, kind = struct.unpack(">I4s", data[:8])
        chunks[kind] = chunks.get(kind, b"") + data[8 : 8 + length]
        data = data[12 + length :]
    width, height, _, colour = struct.unpack(">IIBB", chunks[b"IHDR"][:10])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, -1)
    pixels = np.zeros((height + 1, width + 1, {0: 1, 2: 3, 6: 4}[colour]), int)
    for y, x, c in np.ndindex(pixels[1:, 1:].shape):
        left, up, corner = pixels[y + 1, x, c], pixels[y, x + 1, c], pixels[y, x, c]
        paeth = (left, up, corner)[np.argmin(np.abs(left + up - corner - np.array([left, up, corner])))]
        prediction = (0, left, up, (left + up) // 2, paeth)[rows[y, 0]]
        pixels[y + 1, x + 1, c] = (int(rows[y, 1 + x * pixels.shape[2] + c]) + prediction) % 256
    return pixels[1:, 1:]


def test_run_names_the_adapter_and_writes_outputs(tmp_path):
    onnx.save_tensor(numpy_helper.from_array(ONES), tmp_path / "x.pb")
    text = kiln("run", "--input", tmp_path / "x.pb", write_model(tmp_path, DOUBLING), "--output-dir", tmp_path / "out")
    assert text.startswith("adapter: ")
    assert 'output "y": float32[3]: 2, 2, 2' in text
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), 2 * ONES, strict=True)


def test_without_a_gpu_it_takes_lavapipe_and_says_so(tmp_path):
    no_drivers = os.environ | {"VK_DRIVER_FILES": str(tmp_path / "none.json")}
    text = kiln("test", write_case(tmp_path / "case", DOUBLING, (ONES, 2 * ONES)), env=no_drivers)
    assert "llvmpipe" in text and "software adapter" in text


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "u2", "i4", ">u4", ">i8", "u8", "f2", ">f4", "f8"])
def test_npy_comes_back_in_any_order(tmp_path, dtype):
    values = np.random.default_rng(1).integers(0, 100, (2, 3, 4)).astype(dtype)
    for array in (values, np.asfortranarray(values), values[0, 0, 0:1].reshape(()), values[:, :0], values[0, 0]):
        result = np.load(run_identity(tmp_path, array, "y.npy"))
        np.testing.assert_array_equal(result, array.astype(array.dtype.newbyteorder("=")), strict=True)


def test_a_damaged_npy_is_an_error_or_still_sound(tmp_path):
    model = write_model(tmp_path, identity(ONES.dtype))
    np.save(tmp_path / "x.npy", ONES)
    sound = (tmp_path / "x.npy").read_bytes()
    random = np.random.default_rng(1)
    for position in range(0, len(sound), 2):
        for damaged in (sound[:position], sound[:position] + random.bytes(1) + sound[position + 1 :]):
            (tmp_path / "x.npy").write_bytes(damaged)
            command = [KILN, "run", model, "--backend", "reference", "-i", tmp_path / "x.npy"]
            assert subprocess.run(command, capture_output=True).returncode in (
                (0, 1) if len(damaged) == len(sound) else (1,)
            )


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_png_in_either_layout(tmp_path, channels):
    pixels = np.random.default_rng(1).integers(0, 256, (5, 6, channels), np.uint8)
    np.testing.assert_array_equal(read_png(run_identity(tmp_path, pixels, "y.png")), pixels)
    planes = pixels.transpose(2, 0, 1)[None] / np.float32(255)
    np.testing.assert_array_equal(read_png(run_identity(tmp_path, planes, "y.PNG")), pixels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], 'input "x": expected float32[n], but it is missing'),
        (["-i", "z=x.npy"], 'input "z": the model has no such input'),
        (["-i", "x=missing.npy"], 'cannot read "missing.npy": No such file'),
        (["-i", "x=model.onnx"], "expected a .npy, .npz or .pb file"),
        (["-i", "x=x.npy", "-i", "x=x.npy"], '"x" is given twice'),
        (["-i", "x=x.npy", "-o", "z=z.npy"], 'output "z": the model has no such output; it gives y'),
        (["-i", "x=x.npy", "-o", "y=y.jpg"], "expected a .npy or .png file"),
        (["-i", "x=x.npy", "-o", "y=y.png"], "expected an image"),
        (["-i", "x=x.npy", "--dim", "n=4"], "expected float32[4], got float32[3]"),
        (["--dim", "n=four"], "expected NAME=SIZE"),
    ],
)
def test_run_refuses(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", ONES)
    assert message in kiln("run", write_model(tmp_path, DOUBLING), "--backend", "reference", *arguments, status=1)


def test_bad_usage_and_bad_models(tmp_path):
    assert "--backend" in kiln("run", "model.onnx", "--backend", "tpu", status=2)
    assert "No such file" in kiln("inspect", tmp_path / "missing.onnx", "--backend", "reference", status=1)
    assert "not a regular file" in kiln("inspect", tmp_path, "--backend", "reference", status=1)
    sequence = write_model(tmp_path, "g (seq(float[1]) s) => (seq(float[1]) t) { t = Identity(s) }")
    assert 'input "s" is a sequence' in kiln("inspect", sequence, "--backend", "reference", status=1)


def test_external_data_is_found_beside_the_model_and_nowhere_else(tmp_path):
    model = parse("g (float[3] x) => (float[3] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(ONES, "w"))
    onnx.external_data_helper.convert_model_to_external_data(model, location="weights.bin", size_threshold=0)
    case = write_case(tmp_path / "case", model, (ONES, 2 * ONES))
    assert "1 passed" in kiln("test", case, "--backend", "reference")
    (case / "weights.bin").rename(tmp_path / "elsewhere.bin")
    assert '"weights.bin": No such file' in kiln("test", case, "--backend", "reference", status=1)
    (case / "weights.bin").symlink_to(tmp_path / "elsewhere.bin")
    assert "leads out of the model's folder" in kiln("test", case, "--backend", "reference", status=1)


@pytest.mark.parametrize("weights_in", ["models--a--b/blobs", "blobs/0f"])
def test_a_hugging_face_cache_loads_and_its_links_lead_nowhere_else(tmp_path, weights_in):
    model = parse("g (float[3] x) => (float[3] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(ONES, "w"))
    onnx.external_data_helper.convert_model_to_external_data(model, location="weights.bin", size_threshold=0)
    snapshot = tmp_path / "models--a--b/snapshots/1"
    snapshot.mkdir(parents=True)
    case = write_case(snapshot / "onnx", model, (ONES, 2 * ONES))

    def move_and_link(file, to):
        to.parent.mkdir(parents=True, exist_ok=True)
        file.rename(to)
        file.symlink_to(os.path.relpath(to, file.parent))
        return to

    move_and_link(case / "model.onnx", tmp_path / "models--a--b/blobs/m")
    blob = move_and_link(case / "weights.bin", tmp_path / weights_in / "w")
    assert "1 passed" in kiln("test", case, "--backend", "reference")
    for elsewhere in ("token", "models--a--b/secret", "models--c--d/blobs/w"):
        blob = move_and_link(blob, tmp_path / elsewhere)
        assert "leads out of the model's folder" in kiln("test", case, "--backend", "reference", status=1)


@pytest.mark.parametrize(
    ("name", "file", "given"),
    [
        ("x", "lr=0.1.npy", "lr=0.1.npy"),
        ("x", "lr=0.1.npy", "x=lr=0.1.npy"),
        ("x", "lr=0.1/x.npy", "lr=0.1/x.npy"),
        ("lr", "lr=0.1.npy", "lr=0.1.npy"),
        ("lr", "0.1.npy", "lr=0.1.npy"),
        ("a=b", "c=d.npy", "a=b=c=d.npy"),
    ],
)
def test_names_and_files_may_hold_an_equals_sign(tmp_path, monkeypatch, name, file, given):
    monkeypatch.chdir(tmp_path)
    model = identity(ONES.dtype)
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    (tmp_path / "lr=0.1").mkdir()
    np.save(file, ONES)
    kiln("run", write_model(tmp_path, model), "--backend", "reference", "-i", given, "-o", "lr=0.1/y.npy")
    np.testing.assert_array_equal(np.load("lr=0.1/y.npy"), ONES)


def test_test_tells_its_outcomes_apart(tmp_path):
    write_case(tmp_path / "a", DOUBLING, (ONES, 2 * ONES), (ONES[:2], 2 * ONES[:2]))
    write_case(tmp_path / "b", DOUBLING, (ONES, 2 * ONES), (ONES, np.float32([2, 5, 2])))
    write_case(tmp_path / "c", DOUBLING.replace("Add", "Unheard"), (ONES, ONES))
    write_case(tmp_path / "d", DOUBLING.replace("float", "double"), (np.ones(1), np.full(1, 2.0)))
    write_case(tmp_path / "e", DOUBLING)
    write_case(tmp_path / "f", DOUBLING, (ONES,))
    lines = kiln("test", tmp_path, tmp_path / "missing", "--poison", status=1).splitlines()[1:]
    assert [line.split()[0] for line in lines[:-1]] == ["ok", "WRONG", "REFUSED", "ok", *["REFUSED"] * 3]
    assert 'test_data_set_1: output "y": 1 of 3 values differ, first at [1]: expected 5, got 2' in lines[1]
    assert "Unheard" in lines[2]
    assert lines[3].endswith("d (on the host: Add twice)")
    assert lines[-1] == "2 passed, 5 failed"
    assert "would run on the host" in kiln("test", tmp_path / "d", "--no-host", status=1)


@pytest.mark.parametrize(
    ("actual", "expected", "tolerances", "passes"),
    [
        (np.float32([1000.9, 9e-8]), np.float32([1000, 0]), None, True),
        (np.float32([1001.1]), np.float32([1000]), None, False),
        (np.float32([2e-7]), np.float32([0]), None, False),
        (np.float32([1009, 0.4]), np.float32([1000, 0]), {"rtol": 0.01, "atol": 0.5}, True),
        (np.float32([np.nan, np.inf]), np.float32([np.nan, np.inf]), None, True),
        (np.float32([np.nan]), np.float32([1]), None, False),
        (np.float32([1]), np.float32([np.nan]), None, False),
        (np.float32([1]), np.float32([np.inf]), None, False),
        (np.int32([100001]), np.int32([100000]), {"atol": 5}, False),
        (np.int64([2**60 + 1]), np.int64([2**60]), None, False),
        (np.float32([1]), np.float32([[1]]), None, False),
        (np.float32([1]), np.float16([1]), None, False),
    ],
)
def test_comparison(tmp_path, actual, expected, tolerances, passes):
    write_case(tmp_path, identity(actual.dtype), (actual, expected))
    if tolerances:
        (tmp_path / "data.json").write_text(json.dumps(tolerances))
    text = kiln("test", tmp_path, "--backend", "reference", status=0 if passes else 1)
    assert ("WRONG" in text) != passes


def test_inspect(tmp_path):
    model = write_model(tmp_path, "g (float[n] x) => (float[n] y) { [a] t = Exp(x) [b] y = Neg(t) }")
    report = json.loads(kiln("inspect", model, "--dim", "n=64", "--json", "--plan", "--wgsl", tmp_path / "shaders"))
    [kernel] = report["kernels"]
    assert sorted(kernel["nodes"]) == ["Exp a", "Neg b"]
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": [{"size": 64, "name": "n"}]}]
    assert report["memory"]["activations"] == 512
    assert (report["backend"], report["threads"]) == ("gpu", 1) and "timestamp-query" in report["adapter"]["features"]
    assert report["plan"]
    [shader] = (tmp_path / "shaders").iterdir()
    assert "fn main" in shader.read_text() and shader.read_text() == kernel["wgsl"]
    assert "kernels: 1; pipelines: 1; read-backs: 0; nodes on the host: 0" in kiln("inspect", model)


def test_profile(tmp_path):
    model = write_model(tmp_path, DOUBLING)
    profile = json.loads(
        kiln("profile", model, "--dim", "n=4096", "--json", "--runs", 3, "--trace", tmp_path / "t.json")
    )
    assert profile["by_operators"] == [{"name": "Add", "calls": 1, "ms": profile["total_ms"], "share": 1}]
    assert len(profile["compile_ms"]) == 1 and profile["compile_ms"][0] > 0
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [(event["name"], event["cat"]) for event in events[::2]] == [("x", "upload"), ("y", "read-back")]
    assert events[1]["name"] == "Add twice" and events[1]["dur"] == pytest.approx(1000 * profile["total_ms"])
    assert all(part in kiln("profile", model) for part in ("Add twice", "compile ms", "read-back"))
    assert "only the GPU and CPU back ends" in kiln("profile", model, "--backend", "reference", status=1)


def test_verify(tmp_path):
    model = write_model(
        tmp_path, "g (float[8] x) => (float[8] y, float[8] z) { y = RandomNormalLike(x) z = Sub(x, x) }"
    )
    text = kiln("verify", model, "--state", "y=x", "--runs", 4)
    assert 'warning: output "z" is constant' in text and "passed: " in text and "4 frames" in text
    assert 'output "w": the model has no such output' in kiln("verify", model, "--state", "w=x", status=1)
    result = json.loads(kiln("verify", write_model(tmp_path, OVERFLOWING), "--json", status=1))
    assert (result["divergence"]["cause"], result["divergence"]["node"]) == ("float16-overflow", "MatMul large")


def test_bench_gives_times_only_for_right_outputs(tmp_path):
    np.save(tmp_path / "x.npy", ONES)
    command = ["bench", write_model(tmp_path, DOUBLING), "--json", "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npy"]
    first, second = (json.loads(kiln(*command)) for _ in range(2))
    assert (first["first_ever"], second["first_ever"]) == (True, False)
    assert first["check"]["frames"] == 2 and first["check"]["outputs"][0]["error"] == 0
    times = first["times"]
    assert times["submit_ms"] <= times["median_ms"] <= times["p95_ms"]
    assert times["preprocess_ms"] > 0 and times["postprocess_ms"] > 0
    wrong = write_model(tmp_path, OVERFLOWING)
    refusal = kiln("bench", wrong, status=1)
    assert "no times are given" in refusal and " ms" not in refusal
    assert "outputs: not checked" in kiln("bench", wrong, "--no-check")


def test_it_falls_back_only_to_a_listed_back_end(tmp_path):
    model = write_model(tmp_path, DOUBLING.replace("float[n]", "double[2]"))
    assert "would run on the host" in kiln("inspect", model, "--no-host", status=1)
    done = subprocess.run([KILN, "inspect", model, "--no-host", "--backend", "gpu,reference"], capture_output=True)
    assert done.stderr.count(b"falling back to the reference back end") == 1
    assert b"fell back from gpu: Add twice would run on the host" in done.stdout


@pytest.mark.parametrize(
    ("given", "wanted", "converts"),
    [
        (np.float64([0.1, np.inf, np.nan]), "f4", True),
        (np.float32([0.1, 65504]), "f2", True),
        (np.int32([-(2**31), 7]), "i8", True),
        (np.int64([0, 1]), "?", True),
        (np.uint8([0, 255]), "f4", True),
        (np.float64([3, -4]), "i4", True),
        (np.uint64([2**63 - 1]), "i8", True),
        (np.float64([1e39]), "f4", False),
        (np.float32([70000]), "f2", False),
        (np.int64([2**31]), "i4", False),
        (np.int64([2**24 + 1]), "f4", False),
        (np.int8([-1]), "u8", False),
        (np.float32([0.5]), "i8", False),
        (np.float32([np.nan]), "i4", False),
    ],
)
def test_npy_is_converted_where_nothing_that_matters_is_lost(tmp_path, given, wanted, converts):
    np.save(tmp_path / "x.npy", given)
    model = write_model(tmp_path, identity(np.dtype(wanted)))
    files = ["-i", tmp_path / "x.npy", "-o", tmp_path / "y.npy"]
    text = kiln("run", model, "--backend", "reference", *files, status=0 if converts else 1)
    if converts:
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), given.astype(wanted), strict=True)
    else:
        assert 'input "x"' in text and "element 0" in text


def test_a_name_never_starts_a_line(tmp_path):
    name = "a\nforged\r\x1b"
    model = parse("g (float[n] x) => (float[n] y) { y = Add(x, x) }")
    model.graph.node[0].name = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].input[1] = name
    path = write_model(tmp_path, model)
    texts = [kiln("inspect", path, "--plan"), kiln("run", path, status=1), kiln("run", path, name, status=2)]
    model.graph.node[0].op_type = name
    texts.append(kiln("test", write_case(tmp_path / "case", model, (ONES, ONES)), status=1))
    for text in texts:
        assert "a\\x0aforged\\x0d\\x1b" in text
        assert not any(line.lstrip().startswith("forged") for line in text.splitlines())


def test_names_from_a_model_stay_text(tmp_path):
    name = '../é"\\\x1b[2J\n\x9b\u202e'
    model = parse(DOUBLING)
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = name
    path = write_model(tmp_path, model)
    np.save(tmp_path / "x.npy", ONES)
    for command in (["inspect", "--plan"], ["profile"], ["verify"], ["run", "--output-dir", tmp_path / "out"]):
        text = kiln(*command, path, "-i", tmp_path / "x.npy")
        assert 'é"\\\\x1b[2J\\x0a\\xc2\\x9b' in text
        assert not set(text) & set("\x1b\x9b\u202e")
    [kernel] = json.loads(kiln("inspect", path, "--json", "--plan"))["kernels"]
    assert "fn main" in kernel["wgsl"] and "[2J" not in kernel["wgsl"]
    kiln("profile", path, "--trace", tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"][1]["name"] == f"Add {name}"
    assert len(list((tmp_path / "out").iterdir())) == 1
    assert json.loads(kiln("inspect", path, "--json"))["outputs"][0]["name"] == name
    path.write_bytes(path.read_bytes().replace("é".encode(), b"\xff\xc3"))
    assert json.loads(kiln("inspect", path, "--json"))["outputs"][0]["name"] == name.replace("é", "\ufffd" * 2)


def test_malformed_utf8_in_a_name_is_replaced_where_python_finds_it(tmp_path):
    # Overlong, a surrogate, past U+10FFFF, cut short; and the valid characters beside those.
    pieces = [b"\xc0\x80", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf0\x9f", b"\x80", b"\xff", b"a"]
    pieces += [letter.encode() for letter in "\xa0\u0800\ud7ff\ufeff\U0010ffff"]
    name = b"".join(pieces[i] for i in np.random.default_rng(0).integers(len(pieces), size=200))
    model = parse(DOUBLING)
    model.graph.node[0].output[0] = model.graph.output[0].name = "?" * len(name)
    path = write_model(tmp_path, model)
    path.write_bytes(path.read_bytes().replace(b"?" * len(name), name))
    assert name.decode(errors="backslashreplace") in kiln("inspect", path)
    replaced = re.sub("[\udc80-\udcff]", "\ufffd", name.decode(errors="surrogateescape"))
    assert json.loads(kiln("inspect", path, "--json"))["outputs"][0]["name"] == replaced


@pytest.mark.parametrize(("order", "letters"), [("C", "<U5"), ("F", ">U9")])
def test_strings_pass_through_npy_files(tmp_path, order, letters):
    strings = np.array([["a", "", "größe"], ["🔥", "b c", "a"]], letters, order=order)
    np.save(tmp_path / "x.npy", strings)
    model = write_model(tmp_path, "g (string[2, 3] x) => (string[3, 2] y) { y = Transpose(x) }")
    printed = kiln("run", model, "--backend", "cpu", "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert 'string[3,2]: "a", "🔥", "", "b c", "größe", "a"' in printed
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), strings.T)


def test_run_overrides_a_weight_and_names_the_columns_of_a_zip_map(tmp_path):
    graph = """g (float[3] w = {7, 8, 9}) => (seq(map(int64, float[])) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 5, -6]>(w) }"""
    np.save(tmp_path / "w.npy", ONES)
    command = "run", write_model(tmp_path, graph), "--backend", "cpu"
    assert "float32[1,3]: 7, 8, 9\n  its columns: 4, 5, -6" in kiln(*command)
    assert "float32[1,3]: 1, 1, 1" in kiln(*command, "-i", f"w={tmp_path}/w.npy")
