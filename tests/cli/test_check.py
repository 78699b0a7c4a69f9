"""`kiln check`, and the inputs that it and the other commands make up or read from .npz files."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_cases import KILN, normal, parse


def with_weights(text, **weights):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


# As Silero's: nothing has a name, the state's batch is its second axis, and the rate picks a branch.
VOICE = with_weights(
    """g (float[?, ?] x, float[2, ?, 4] state, int64 rate) => (float[?, ?, ?] y) <int64[1] one = {1}> {
      wide = Constant<value = int64 {16000}>()  is_wide = Equal(rate, wide)  sound = Unsqueeze(x, one)
      frames = Conv<strides = [128]>(sound, w)  mean = GlobalAveragePool(frames)  row = Transpose<perm = [2, 0, 1]>(mean)
      both = Concat<axis = 0>(state, row)
      y = If(is_wide) <then_branch = t () => (float[?, ?, ?] a) { a = Relu(both) },
                       else_branch = e () => (float[?, ?, ?] b) { b = Neg(both) }> }""",
    w=normal(4, 1, 256),
)
# As a text recogniser: its height must come down to 1.
LINE = with_weights(
    """g (float[n, 3, h, w] x) => (float[?, ?, ?] y) <int64[1] two = {2}>
      { c = Conv<strides = [16, 4]>(x, k)  p = MaxPool<kernel_shape = [3, 1]>(c)  y = Squeeze(p, two) }""",
    k=normal(2, 3, 16, 4),
)
# As Whisper's encoder: only its weights tell its sizes.
SPECTRUM = with_weights(
    """g (float[batch, bands, frames] x) => (float[?, ?, ?] y)
      { c = Conv<strides = [2], pads = [1, 1]>(x, k)  y = Add(c, positions) }""",
    k=normal(2, 80, 3),
    positions=normal(2, 1500),
)
# As a matting network: each state is one element at first, and then of its own layer's shape.
STATES = with_weights(
    """g (float[?, ?, ?, ?] r, float[?, ?, ?, ?] s) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z)
      { y = Add(r, a)  z = Add(s, b) }""",
    a=normal(1, 16, 45, 80),
    b=normal(1, 20, 23, 40),
)
SUM = parse("g (float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Add(a, b) }")


def kiln(folder, command, model, *flags):
    onnx.save(model, folder / "model.onnx")
    return subprocess.run([KILN, command, "model.onnx", *flags], cwd=folder, capture_output=True, text=True)


def check(folder, model, *flags):
    done = kiln(folder, "check", model, "--json", *flags)
    result = json.loads(done.stdout)
    assert done.returncode == (not result["passed"])
    return result["answers"]


@pytest.mark.parametrize("backend", [[], ["--backend", "gpu"]])
def test_a_sound_model_gets_every_answer(tmp_path, backend):
    model = with_weights("g (float[n, 256] x) => (float[n, 256] y) { y = MatMul(x, w) }", w=normal(256, 256))
    answers = check(tmp_path, model, *backend)
    assert [(question, answer["verdict"]) for question, answer in answers.items()] == [
        (question, "ok") for question in ("loads", "runs", "default limits", "memory", "speed", "agrees")
    ]
    assert "weights take 262.1 kB" in answers["memory"]["summary"]
    assert "reference back end" in answers["agrees"]["summary"]


@pytest.mark.parametrize(
    ("model", "types"),
    [
        (VOICE, ["float32[1,256],", "float32[2,1,4],", "int64[], made up: 16000"]),
        (LINE, ["float32[1,3,48,48],"]),
        (STATES, ["float32[1,1,1,1],"]),
        (SPECTRUM, ["float32[1,80,3000],"]),
    ],
)
def test_it_finds_sizes_that_the_model_accepts(tmp_path, model, types):
    answers = check(tmp_path, model)
    assert answers["agrees"]["verdict"] == "ok"
    assert [line.split(": ", 1)[1][: len(text)] for line, text in zip(answers["runs"]["details"], types)] == types


@pytest.mark.parametrize("command", ["verify", "inspect", "profile", "bench"])
def test_so_do_the_other_commands(tmp_path, command):
    done = kiln(tmp_path, command, LINE, "--backend", "cpu")
    assert done.returncode == 0, done.stderr
    assert 'input "x" is float32[n,3,h,w], and is taken as float32[1,3,48,48]' in done.stderr


@pytest.mark.parametrize("seed", range(8))
def test_it_finds_any_size_that_a_weight_dictates(tmp_path, seed):
    depth, length = np.random.default_rng(seed).integers(2, 900, 2)
    model = with_weights(
        "g (float[?, ?, ?] x) => (float[?, ?, ?] y) { p = MatMul(x, w)  y = Concat<axis = 2>(p, extra) }",
        w=normal(depth, 2),
        extra=normal(1, length, 1),
    )
    assert f"float32[1,{length},{depth}]" in check(tmp_path, model)["runs"]["details"][0]


def test_an_empty_cache_gets_the_sizes_of_the_one_that_comes_out():
    model = Path(__file__).parents[2] / "build/families/qwen3-q4/model.onnx"
    printed = subprocess.run([KILN, "check", model], capture_output=True, text=True, check=True).stdout
    assert "float32[1,2,0,32], declared float32[batch_size,2,past_sequence_length,kv_cache_dim]" in printed


def test_given_sizes_are_kept_and_a_model_that_accepts_none_says_why(tmp_path):
    assert "float32[5,3,48,20]" in check(tmp_path, LINE, "--dim", "w=20", "--dim", "n=5")["runs"]["details"][0]
    answers = check(tmp_path, LINE, "--dim", "h=16")
    assert list(answers) == ["loads", "runs"] and answers["runs"]["verdict"] == "FAILED"
    assert "accepts none of the" in answers["runs"]["summary"] and "(MaxPool)" in answers["runs"]["summary"]


def test_a_bad_input_is_not_blamed_on_the_sizes_of_another(tmp_path):
    np.save(tmp_path / "a.npy", normal(2, 3))
    summary = check(tmp_path, SUM, "-i", "a=a.npy")["runs"]["summary"]
    assert summary == 'input "a": expected float32[n,2], got float32[2,3]'


@pytest.mark.parametrize("command", ["check", "run", "verify", "bench"])
def test_a_misspelt_dimension_is_an_error(tmp_path, command):
    done = kiln(tmp_path, command, LINE, "--backend", "cpu", "--dim", "heigth=48", "--dim", "w=8")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (
        1,
        'kiln: --dim: the model has no dimension "heigth"; it has h, n, w',
    )


def test_a_model_that_does_not_load_says_why(tmp_path):
    answers = check(tmp_path, parse("g (float[1] x) => (float[1] y) { y = Unheard(x) }"))
    assert answers["loads"]["verdict"] == "FAILED" and "Unheard" in answers["loads"]["summary"]


def test_it_names_what_makes_a_model_slow(tmp_path):
    model = parse("""g (float[1100, 1000] x, double[4] d, float[4] f) => (float[1100, 1000] y, int64[?, ?] places, double[4] e)
        { y = Relu(x)  e = Sqrt(d)  places = NonZero(f) }""")
    speed = check(tmp_path, model, "--backend", "gpu")["speed"]
    assert speed["verdict"] == "warning"
    assert '"y" (4.4 MB): large to read back' in speed["details"][-1]
    assert speed["details"][0].startswith("Sqrt e: runs on the host")
    assert speed["details"][1].startswith("NonZero places: the run waits")


def test_the_cpu_stands_in_where_values_decide_shapes(tmp_path):
    # With the zeros of a device that computes nothing, the last node would fail.
    model = parse("""g (float[8] x) => (int64[2, 4] y) <int64[2] shape = {2, 4}>
        { places = NonZero(x)  y = Reshape(places, shape) }""")
    limits = check(tmp_path, model, "--backend", "cpu")["default limits"]
    assert limits["verdict"] == "ok" and "stood in" in limits["details"][0]


def test_it_says_where_other_sizes_compile_again(tmp_path):
    model = parse(
        "g (float[1, n] x) => (float[1, 1] y) { parts = SplitToSequence<axis = 1>(x)  y = ConcatFromSequence<axis = 0>(parts) }"
    )
    assert check(tmp_path, model)["speed"]["details"][0].startswith("Other sizes compile a new plan")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_files_give_inputs_by_name_or_in_order(tmp_path, save):
    save(tmp_path / "named.npz", b=np.array([[1, 2]], ">f8"), a=np.array([[10, 20]]))
    save(tmp_path / "numbered.npz", np.ones((1, 2)), np.ones((1, 2)))
    save(tmp_path / "one.npz", a=np.zeros((7, 2)))
    assert ": 11, 22" in kiln(tmp_path, "run", SUM, "--backend", "cpu", "-i", "named.npz").stdout
    assert ": 2, 2" in kiln(tmp_path, "run", SUM, "--backend", "cpu", "-i", "numbered.npz").stdout
    assert check(tmp_path, SUM, "-i", "b=one.npz")["runs"]["details"] == [
        '"a": float32[7,2], declared float32[n,2], made up',
        '"b": float32[7,2], declared float32[n,2], given',
    ]


@pytest.mark.parametrize(
    ("arrays", "spoil", "message"),
    [
        ({"c": np.ones(2)}, bytes, 'input "c": the model has no such input; it takes a, b'),
        ({"a": np.array([{}])}, bytes, 'cannot read "x.npz": array "a": '),
        ({"a": np.ones((9, 2))}, lambda file: file[:-30], 'cannot read "x.npz": expected a zip of .npy files'),
        ({"a": np.ones((9, 2))}, lambda file: file.replace(b"\xf0", b"\xf1", 1), "expected a zip of .npy files: CRC"),
    ],
)
def test_a_bad_npz_file_is_named(tmp_path, arrays, spoil, message):
    np.savez(tmp_path / "x.npz", **arrays)
    (tmp_path / "x.npz").write_bytes(spoil((tmp_path / "x.npz").read_bytes()))
    done = kiln(tmp_path, "check", SUM, "-i", "x.npz")
    assert done.returncode == 1 and message in done.stderr
