import numpy as np
import onnx
from onnx_cases import kiln, parse


def draw(folder, graph, *flags):
    onnx.save(parse(graph), folder / "model.onnx")
    kiln("run", folder / "model.onnx", "-o", f"y={folder / 'y.npy'}", *flags)
    return np.load(folder / "y.npy")


def test_processes_differ_unless_given_a_seed(tmp_path):
    graph = "g () => (float[8] y) { y = RandomNormal<shape = [8]>() }"
    assert not np.array_equal(draw(tmp_path, graph), draw(tmp_path, graph))
    np.testing.assert_array_equal(draw(tmp_path, graph, "--seed", "3"), draw(tmp_path, graph, "--seed", "3"))


def test_a_seeded_node_advances_in_a_loop(tmp_path):
    for count in (4, 50):
        graph = (
            f'g () => (float[?, 2] y) <int64 count = {{{count}}}> {{ y = Loop(count, "")'
            "<body = b (int64 i, bool go) => (bool go, float[2] r) { r = RandomUniform<shape = [2], seed = 1.0>() }> }"
        )
        numbers = draw(tmp_path, graph)
        assert len(np.unique(numbers)) == 2 * count
        np.testing.assert_array_equal(numbers, draw(tmp_path, graph, "--backend", "cpu"))
