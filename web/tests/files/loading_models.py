"""Writes one small network in the forms that loading must handle, with its result: `python loading_models.py OUT`."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

WIDTH, LAYERS = 512, 4
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    **{f"w{i}": RANDOM.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype(np.float32) for i in range(LAYERS)},
    "bias": RANDOM.normal(size=WIDTH).astype(np.float32),
    "scale": np.float32([3]),
}
X = RANDOM.normal(size=WIDTH).astype(np.float32)
ESCAPING = ["/net.data", "../net.data", "a/../../net.data", "..\\net.data", "%2e%2e/net.data", "//127.0.0.1/net.data"]


def network(rows=1, bias="Identity"):
    # Every weight counts, and a software adapter compiles these kernels quickly.
    layers = " ".join(
        f"s{i} = ReduceSum(w{i}, axes) d{i} = Add(h{i}, h{i}) h{i + 1} = Add(d{i}, s{i})" for i in range(LAYERS)
    )
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        net (float[{rows}, {WIDTH}] x) => (float[{rows}, {WIDTH}] y) {{
            axes = Constant<value_ints = [0]>() h0 = Mul(x, scale) {layers} b = {bias}(bias) c = {bias}(b) y = Add(h{LAYERS}, c)
        }}""")
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in WEIGHTS.items())
    return model


def save_external(model, path, **options):
    onnx.save(model, path, save_as_external_data=True, **options)
    return onnx.load(path, load_external_data=False)


def relocated(model, path, change):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for tensor in copy.graph.initializer:
        entries = change({entry.key: entry.value for entry in tensor.external_data})
        del tensor.external_data[:]
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=value)
    path.write_bytes(copy.SerializeToString())


def main():
    folder = Path(sys.argv[1])
    (folder / "sub folder").mkdir()
    onnx.save(network(), folder / "inline.onnx")
    # The compiler folds the negations on the CPU, and so reads a weight.
    onnx.save(network("rows", "Neg"), folder / "folding.onnx")
    external = save_external(network(), folder / "external.onnx", location="net.data")
    save_external(network("rows", "Neg"), folder / "dynamic.onnx", location="sub folder/a#b.data")
    save_external(network(), folder / "many.onnx", all_tensors_to_one_file=False, size_threshold=0)
    relocated(external, folder / "no_lengths.onnx", lambda entries: {k: v for k, v in entries.items() if k != "length"})
    relocated(external, folder / "mismatched.onnx", lambda entries: entries | {"length": "4"})
    for i, location in enumerate(ESCAPING):
        relocated(external, folder / f"escaping{i}.onnx", lambda entries, to=location: entries | {"location": to})

    y = X * WEIGHTS["scale"].astype(np.float64)
    for i in range(LAYERS):
        y = 2 * y + WEIGHTS[f"w{i}"].sum(0)
    (folder / "expected.json").write_text(json.dumps({"x": X.tolist(), "y": (y + WEIGHTS["bias"]).tolist()}))


if __name__ == "__main__":
    main()
