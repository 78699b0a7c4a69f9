import json

import onnx
from onnx import numpy_helper
from onnx_cases import kiln, normal, parse


def pipelines_of_lstm(folder, steps, *flags):
    model = parse(f"g (float[{steps}, 3, 6] x) => (y) {{ y = LSTM<hidden_size = 7>(x, w, r) }}")
    weights = {"w": normal(1, 28, 6), "r": normal(1, 28, 7)}
    model.graph.initializer.extend(numpy_helper.from_array(data, name) for name, data in weights.items())
    onnx.save(model, folder / "model.onnx")
    return json.loads(kiln("inspect", folder / "model.onnx", "--json", *flags))["pipelines"]


def test_a_small_state_is_stored_and_not_recomputed_from_the_first_step(tmp_path):
    assert pipelines_of_lstm(tmp_path, 12) <= pipelines_of_lstm(tmp_path, 6)


def test_the_steps_of_a_dynamic_length_share_their_pipelines(tmp_path):
    assert pipelines_of_lstm(tmp_path, "n", "--dim", "n=70") <= pipelines_of_lstm(tmp_path, "n", "--dim", "n=18")
