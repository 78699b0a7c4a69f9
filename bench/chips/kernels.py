"""Small models of the kernels that take most of a network's time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"


def one_node(
    op: str, dtype: type, inputs: dict[str, list[int]], weights: dict[str, np.ndarray], **attributes: Any
) -> onnx.ModelProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node(op, [*inputs, *weights], ["y"], **attributes)],
        op,
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def models() -> Iterator[tuple[str, onnx.ModelProto]]:
    rng = np.random.default_rng(0)
    image = {"x": [1, 256, 128, 128]}
    heads = {name: [1, 1500, 768] for name in "qkv"}
    for bits, dtype in (32, np.float32), (16, np.float16):
        matrix, dense, depthwise = (
            {"w": rng.normal(size=shape).astype(dtype)} for shape in [(2048, 2048), (256, 256, 3, 3), (256, 1, 5, 5)]
        )
        yield f"matmul-f{bits}", one_node("MatMul", dtype, {"x": [2048, 2048]}, matrix)
        yield f"conv-f{bits}", one_node("Conv", dtype, image, dense, pads=[1] * 4)
        yield f"strided-f{bits}", one_node("Conv", dtype, image, dense, pads=[1] * 4, strides=[2, 2])
        yield f"depthwise-f{bits}", one_node("Conv", dtype, image, depthwise, pads=[2] * 4, group=256)
        yield f"attention-f{bits}", one_node("MultiHeadAttention", dtype, heads, {}, num_heads=12, domain=MICROSOFT)
    packed = {
        "w": rng.integers(0, 255, (8192, 64, 16), np.uint8),
        "scales": rng.normal(size=8192 * 64).astype(np.float16),
    }
    sizes = {"K": 2048, "N": 8192, "bits": 4, "block_size": 32}
    for name, rows in ("decode", 1), ("prefill", 512):
        inputs = {"x": [1, rows, 2048]}
        yield f"int4-{name}", one_node("MatMulNBits", np.float16, inputs, packed, **sizes, domain=MICROSOFT)
    step = {"q": [1, 1, 4096], "k": [1, 1, 1024], "v": [1, 1, 1024], "pk": [1, 4, 2000, 256], "pv": [1, 4, 2000, 256]}
    lengths = {"last": np.array([2000], np.int32), "total": np.array(2001, np.int32)}
    tables = {name: rng.normal(size=(2048, 128)).astype(np.float16) for name in ("cos", "sin")}
    grouped = {"num_heads": 16, "kv_num_heads": 4, "do_rotary": 1, "domain": MICROSOFT}
    yield "attention-uncached", one_node("GroupQueryAttention", np.float16, step, lengths | tables, **grouped)
    decode = one_node("GroupQueryAttention", np.float16, step, lengths | tables, **grouped)
    decode.graph.node[0].output.extend(["nk", "nv"])
    decode.graph.output.extend(map(helper.make_empty_tensor_value_info, ["nk", "nv"]))
    yield "attention-decode", decode
    packed["scales"] = packed["scales"].astype(np.float32)
    on_bytes = {"accuracy_level": 4, "domain": MICROSOFT}
    yield "int4-on-bytes", one_node("MatMulNBits", np.float32, {"x": [1, 512, 2048]}, packed, **sizes, **on_bytes)
    zeros = {"x_zero": np.array(100, np.uint8), "w_zero": np.array(3, np.int8)}
    matrix, dense = (
        {"w": rng.integers(-128, 128, shape, np.int8)} | zeros for shape in [(2048, 2048), (256, 256, 3, 3)]
    )
    yield "matmul-int8", one_node("MatMulInteger", np.uint8, {"x": [2048, 2048]}, matrix)
    yield "conv-int8", one_node("ConvInteger", np.uint8, image, dense, pads=[1] * 4)
    separable = "d = Conv<group=32, pads=[1,1,1,1]>(t, v) r = HardSwish(d) y = Conv(r, w)"
    yield "separable-f16", block(rng, separable, v=(32, 1, 3, 3), w=(64, 32, 1, 1))
    gated = "s = Sigmoid(t) m = Mul(t, s) j = Concat<axis=1>(t, m) y = Conv<pads=[1,1,1,1]>(j, w)"
    yield "concat-conv-f16", block(rng, gated, w=(32, 64, 3, 3))
    yield "group-norm-f16", block(rng, "y = GroupNormalization<num_groups=4>(t, g, b)", g=(32,), b=(32,))


def block(rng: np.random.Generator, body: str, **weights: tuple[int, ...]) -> onnx.ModelProto:
    """`body` reads `t`, a float16 image of 32 channels that lie last in memory."""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        block (float16[1, 128, 128, 32] x) => (y) {{ t = Transpose<perm=[0,3,1,2]>(x) {body} }}""")
    for name, shape in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(rng.normal(size=shape).astype(np.float16), name))
    return model


def save_models(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for name, model in models():
        paths.append(folder / f"{name}.onnx")
        onnx.save(model, paths[-1])
    return paths
