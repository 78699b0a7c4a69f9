"""Writes a dynamic model whose plans need one weight in different forms: `python weights_models.py OUT`."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

SIDE = 96
WEIGHTS = {
    "w": (np.arange(SIDE * SIDE) % 11).reshape(SIDE, SIDE).astype(np.float32),
    "bias": np.arange(512, dtype=np.float32),
}


def network() -> onnx.ModelProto:
    """The branches need `w` packed, as it is, and on the host. The bias is folded on the host."""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        net (float[rows, {SIDE}] x, bool packs, bool copies) => (float[n, {SIDE}] y, float[rows, 512] z) {{
            y = If(packs) <
                then_branch = packed () => (a) {{ a = Gemm<transB = 1>(x, w) }},
                else_branch = other () => (b) {{
                    b = If(copies) <
                        then_branch = on_host () => (c) {{ c = Identity(w) }},
                        else_branch = raw () => (d) {{ d = Abs(w) }}>
                }}>
            axes = Constant<value_ints = [1]>() top = ReduceMax(x, axes) negated = Neg(bias) z = Mul(top, negated)
        }}""")
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in WEIGHTS.items())
    return model


def main() -> None:
    folder = Path(sys.argv[1])
    onnx.save(network(), folder / "owned.onnx")
    onnx.save(network(), folder / "owned_external.onnx", save_as_external_data=True, location="owned.data")


if __name__ == "__main__":
    main()
