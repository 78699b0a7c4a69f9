"""Writes tiny stand-ins for the models that visitors bring, and small workloads: `python site_models.py SITE`."""

import sys
from pathlib import Path

import onnx
import onnx.parser
import onnxruntime
from site_workloads import decoder, unet, write_workloads

DETECTOR = """(float[1, 3, 2, 4] image) => (float[1, 2, 2] scores, float[1, 2, 4] boxes)
<float[1, 2, 2] odds = {0, 1, 1, 0}, float[1, 2, 4] places = {CORNERS, 0, 0, 0.125, 0.125}>
{ light = ReduceMax<keepdims = 0>(image) scores = Mul(odds, light) boxes = Identity(places) }"""
GRAPHS = {
    "detector": DETECTOR.replace("CORNERS", "0.25, 0.5, 0.5, 1"),
    "pixel_detector": DETECTOR.replace("CORNERS", "2, 0, 3, 1"),
    "segmenter": """(float[1, 3, h, w] image) => (float[1, 2, h, w] logits)
        <float[2, 3, 1, 1] mix = {0, 0, 0, 1, 1, 1}> { logits = Conv(image, mix) }""",
    "classifier": """(float[1, 3, 1, 1] image) => (float[1, 3] logits) <float[3] mix = {1, 3, 2}>
        { colour = Flatten(image) logits = Mul(colour, mix) }""",
    # As BlazeFace, it gives offsets from anchors that are not in the model.
    "anchored": """(float[1, 8, 8, 3] image) => (float[1, 32, 1] odds, float[1, 32, 6] offsets)
        <int64[3] rows = {1, 32, 6}, int64[1] last = {2}>
        { table = Reshape(image, rows) odds = ReduceMax(table, last) offsets = Neg(table) }""",
    # As Silero VAD, it has unnamed sizes, a window that a short input cannot hold, and one right sample rate.
    "voice": """(float[?, ?] input, float[1, ?] state, int64 sr) => (float[?, 1, ?] output, float[1, ?] stateN)
        <int64[1] middle = {1}, float[1, 1, 4] window = {1, 2, 3, 4}, int64 rate = {16000}, float[1] gain = {2}>
        { sound = Unsqueeze(input, middle) frames = Conv(sound, window) output = Relu(frames)
          which = Sub(sr, rate) factor = Gather(gain, which) stateN = Mul(state, factor) }""",
    "rankless": "(float[] x, uint8 step) => (float[] y) { by = Cast<to = 1>(step) y = Add(x, by) }",
    "fixed": "(float[2] x) => (float[2] y) { y = Exp(x) }",
}


def main():
    folder = Path(sys.argv[1])
    for name, graph in GRAPHS.items():
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> model {graph}')
        onnx.save(model, folder / f"{name}.onnx")
    (folder / "broken.onnx").write_text("This is no model.")
    # Without layers, some constants are unused.
    onnxruntime.set_default_logger_severity(3)
    # On the CPU it takes longer than a step of a browser's clock.
    picture = unet(side=128, widths=[16, 32])
    small = {"Words": decoder(tokens=2, past=0, width=64, layers=0, words=16), "Picture": picture}
    write_workloads(small, folder / "workloads")


if __name__ == "__main__":
    main()
