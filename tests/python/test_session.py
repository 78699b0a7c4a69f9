"""InferenceSession, beside onnxruntime's."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path

import kiln_onnx as ort
import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from onnx_cases import normal, parse

CPU = ["CPUExecutionProvider"]
SUM = parse("""g (float[batch, 3] x, float[3] bias) => (float[batch, 3] y, float[?] total) <float[3] bias = {1, 2, 3}>
    { y = Add(x, bias)  axes = Constant<value_ints = [1]>()  total = ReduceSum<keepdims = 0>(y, axes) }""")
# Each turn waits for the one before, and there are as many as `turns` says.
ENDLESS = parse("""g (int64 turns, float[64, 64] x) => (float[64, 64] y) {
    y = Loop<body = b (int64 i, bool go, float[64, 64] a) => (bool on, float[64, 64] c) {
      m = MatMul(a, a)  c = Tanh(m)  top = ReduceMax<keepdims = 0>(c)  low = Constant<value_float = -9.0>()
      on = Greater(top, low) }>(turns, "", x) }""").SerializeToString()


def both(model, providers=CPU, **options):
    model = model.SerializeToString()
    return ort.InferenceSession(model, providers=providers, **options), onnxruntime.InferenceSession(model)


def described(values):
    return [(value.name, value.type, value.shape) for value in values]


def python(program, **environment):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=os.environ | environment)


def test_a_published_model_agrees_with_onnxruntime(providers):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.array([[101, 7592, 2088, 102, 0], [101, 2129, 2024, 2017, 102]])
    feed = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}
    session, other = ort.InferenceSession(path, providers=providers), onnxruntime.InferenceSession(path)
    np.testing.assert_allclose(session.run(None, feed)[0], other.run(None, feed)[0], atol=1e-4)
    assert session.get_providers()[:1] == providers
    assert session.report().backend == ("cpu" if providers == CPU else "gpu")
    assert described(session.get_inputs()) == described(other.get_inputs())
    assert described(session.get_outputs()) == described(other.get_outputs())


def test_metadata_is_onnxruntimes():
    model = onnx.ModelProto(producer_name="me", model_version=3, doc_string="sums", domain="test")
    model.MergeFrom(SUM)
    helper.set_model_props(model, {"characters": "ab\nç"})
    session, other = both(model)
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert described(getattr(session, method)()) == described(getattr(other, method)())
    for name, value in vars(session.get_modelmeta()).items():
        assert value == getattr(other.get_modelmeta(), name)


def test_outputs_come_in_the_order_asked_for_and_are_the_callers(providers):
    session, _ = both(SUM, providers)
    total, y, again = session.run(["total", "y", "total"], {"x": np.ones((1, 3), np.float32)})
    assert (total.tolist(), y.tolist(), again.tolist()) == ([9], [[2, 3, 4]], [9])
    total += 1
    assert again.tolist() == [9]
    assert session.run(["total"], {"x": [[1, 1, 1]], "bias": np.zeros(3, np.float32)})[0].tolist() == [3]


@pytest.mark.parametrize("seed", range(20))
def test_any_array_comes_back_as_it_went_in(seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(["f2", "f4", "f8", "i1", "u1", "i2", "i4", "u4", "i8", "?"][seed % 10])
    array = rng.integers(0, 100, rng.integers(0, 5, rng.integers(0, 4))).astype(
        dtype.newbyteorder(rng.choice(["<", ">"]))
    )
    array = np.asarray(array).T[(slice(None, None, rng.choice([1, -1, 2])),) * array.ndim + (...,)]
    x, y = (helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None) for name in "xy")
    model = parse("g () => () { y = Identity(x) }")
    model.graph.input.append(x)
    model.graph.output.append(y)
    (result,) = ort.InferenceSession(model.SerializeToString(), providers=CPU).run(None, {"x": array})
    np.testing.assert_array_equal(result, array.astype(dtype), strict=True)


@pytest.mark.parametrize(("kind", "labels"), [("int64", [7, 3]), ("string", ["7", "é"])])
def test_labels_and_maps_are_onnxruntimes(kind, labels):
    attribute = {"classlabels_int64s" if kind == "int64" else "classlabels_strings": labels}
    model = parse(f"g (float[n, 2] x, string[2] s) => (seq(map({kind}, float)) z, string[2] t) {{ t = Identity(s) }}")
    model.graph.node.append(helper.make_node("ZipMap", ["x"], ["z"], domain="ai.onnx.ml", **attribute))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    session, other = both(model)
    feed = {"x": normal(3, 2), "s": np.array(["a", "ñ"])}
    (maps, strings), (expected, _) = session.run(None, feed), other.run(None, feed)
    assert (maps, strings.tolist()) == (expected, ["a", "ñ"])
    assert described(session.get_outputs()) == described(other.get_outputs())


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"x": np.ones((1, 3))}, r'input "x": expected float32\[batch,3\], got float64\[1,3\]'),
        (None, {"x": normal(3)}, "the batch axis seems to be missing"),
        (None, {}, '"x"'),
        (None, {"x": normal(1, 3), "z": normal(1)}, 'input "z": the model has no such input; it takes "x"'),
        (None, {"x": [[1, 2], [3]]}, "input 'x': .*inhomogeneous"),
        (None, {"x": None}, "input 'x': expected numbers or strings"),
        (None, {"x": np.ones((1, 3), np.complex64)}, "input 'x': .*complex64"),
        (["w"], {"x": normal(1, 3)}, 'output "w": the model has no such output; it gives "y", "total"'),
    ],
)
def test_a_bad_run_names_its_fault_and_leaves_the_session_usable(names, feed, message):
    session, _ = both(SUM)
    with pytest.raises(ort.Error, match=message):
        session.run(names, feed)
    assert session.run(["total"], {"x": [[0, 0, 0]]})[0].tolist() == [6]


def test_a_path_finds_its_external_data_and_a_bad_one_is_named(tmp_path):
    model = parse("g (float[2000] x) => (float[2000] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(normal(2000), "w"))
    path = tmp_path / "modèle 1.onnx"
    onnx.save(model, path, save_as_external_data=True)
    (y,) = ort.InferenceSession(path, providers=CPU).run(None, {"x": np.zeros(2000, np.float32)})
    np.testing.assert_array_equal(y, normal(2000))
    with pytest.raises(ort.Error, match=r"absent\.onnx"):
        ort.InferenceSession(tmp_path / "absent.onnx", providers=CPU)


def test_options_reach_the_session(tmp_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.enable_profiling = 1, True
    options.profile_file_prefix = str(tmp_path / "profile")
    options.add_free_dimension_override_by_name("batch", 2)
    session, _ = both(SUM, sess_options=options)
    assert session.get_inputs()[0].shape == [2, 3]
    session.run(None, {"x": normal(2, 3)})
    assert session.report().threads == 1
    assert "Add" in json.dumps(json.loads(Path(session.end_profiling()).read_text())["traceEvents"])

    session.get_session_options().default_limits = True
    session.set_providers(["WebGpuExecutionProvider"])
    assert session.report().adapter.max_binding_bytes == 128 << 20


@pytest.mark.parametrize("named", [None, ["CUDAExecutionProvider", "CPUExecutionProvider"]])
def test_a_software_adapter_gives_way_to_the_cpu_with_a_warning(named):
    with pytest.warns(ort.FallbackWarning, match="CPU back end: only a software adapter") as caught:
        session, _ = both(SUM, named)
    assert caught[0].filename == __file__
    assert session.get_providers() == ort.get_available_providers() == CPU
    with pytest.raises(ValueError, match="providers: expected"):
        both(SUM, ["gpu"])


def test_without_any_adapter_it_uses_the_cpu_and_says_so():
    program = f"""import kiln_onnx as ort
session = ort.InferenceSession({SUM.SerializeToString()!r}, providers=["WebGpuExecutionProvider"])
print(session.run(["total"], dict(x=[[1, 1, 1]]))[0], session.get_providers(), ort.get_device())"""
    done = python(program, VK_DRIVER_FILES="/absent")
    assert (done.returncode, done.stdout) == (0, "[9.] ['CPUExecutionProvider'] CPU\n")
    assert "Kiln uses its CPU back end: no GPU was found" in done.stderr


def test_other_threads_go_on_during_a_run_and_can_end_it(providers):
    session, options = ort.InferenceSession(ENDLESS, providers=providers), ort.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(ort.Error, match="aborted"):
        session.run(None, {"turns": 10**12, "x": normal(64, 64)}, options)


@pytest.mark.parametrize("call", [lambda session, feed: session.run(None, feed), ort.InferenceSession.profile])
def test_ctrl_c_is_heard_and_leaves_the_session_usable(providers, call):
    session = ort.InferenceSession(ENDLESS, providers=providers)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        call(session, {"turns": 10**12, "x": normal(64, 64)})
    signal.signal(signal.SIGINT, previous)
    x = normal(64, 64)
    np.testing.assert_allclose(session.run(None, {"turns": 1, "x": x})[0], np.tanh(x @ x), atol=1e-4)


def test_threads_share_a_session(providers):
    session, _ = both(SUM, providers)
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda i: session.run(["total"], {"x": [[i, 0, 0]] * (1 + i % 3)})[0][0], range(60))
        assert list(totals) == [i + 6 for i in range(60)]


def test_a_forked_process_runs_and_frees_its_parents_session():
    model = parse("g (float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, x) }").SerializeToString()
    program = f"""import gc, os, signal, sys, numpy as np, kiln_onnx as ort
def load():
    return ort.InferenceSession({model!r}, ort.SessionOptions(intra_op_num_threads=4), {CPU})
def run(session):
    return session.run(None, dict(x=np.ones((256, 256), np.float32)))[0].mean()
session = load()
run(session)
if os.fork() == 0:
    signal.alarm(60)
    print(run(session), run(load()))
    del session
    sys.exit()
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))"""
    done = python(program)
    assert (done.returncode, done.stdout) == (0, "256.0 256.0\n"), done.stderr


def test_verify_passes_and_fails():
    model = parse("g (float[n, 64] x) => (float[n, 64] y) { s = Sin(x)  y = Softmax(s) }")
    session = ort.InferenceSession(model.SerializeToString(), providers=["WebGpuExecutionProvider"])
    good = session.verify()
    assert good and good.frames == 3 and str(good).endswith("passed: " + good.summary)
    assert json.loads(good.to_json())["outputs"][0]["name"] == good.outputs[0].name == "y"
    # No two back ends round alike.
    bad = session.verify({"x": normal(50, 64)}, tolerance=0)
    assert not bad and bad.divergence.node in ("Sin s", "Softmax y")


def test_a_profile_is_a_table_and_a_chart_in_which_names_stay_text(providers):
    model = parse("g (float[n, 64] x) => (float[n, 64] y) { y = Softmax(x) }")
    model.graph.node[0].name = name = '"><script>\x1b[31m'
    profile = ort.InferenceSession(model.SerializeToString(), providers=providers).profile({"x": normal(512, 64)})
    assert profile.total_ms == pytest.approx(sum(kernel.ms for kernel in profile.kernels))
    assert "GFLOP/s" in str(profile) and r"<script>\x1b[31m" in str(profile) and "\x1b" not in str(profile)

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(profile._repr_html_())
    assert tags == {"p", "table", "caption", "tr", "td", "div"}
    assert f"Softmax {name}" in texts
