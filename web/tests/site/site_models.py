"""Writes tiny stand-ins for models of the hub, and for those that visitors bring: `python site_models.py OUT`."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper
from site_workloads import decoder, unet, write_workloads

WORDS = ["<end>", "<unknown>", "pot", "Clay", "hello", "there"]
TOKENIZER = {
    "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
    "normalizer": None,
    "pre_tokenizer": {"type": "Whitespace"},
    "post_processor": None,
    "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
    "model": {"type": "WordPiece", "unk_token": "<unknown>", "vocab": {word: i for i, word in enumerate(WORDS)}},
}
TOKENIZER_CONFIG = {"model_max_length": 64, "eos_token": "<end>"}
DETECTOR = """(float[1, 3, 2, 2] image) => (float[1, 2, 2] scores, float[1, 2, 4] boxes)
<float[1, 2, 2] odds = {0, 1, 1, 0}, float[1, 2, 4] places = {0.25, 0.5, 0.5, 1, 0, 0, 0.125, 0.125}>
{ light = ReduceMax<keepdims = 0>(image) scores = Mul(odds, light) boxes = Identity(places) }"""

SEGMENTER = """(float[1, 3, h, w] image) => (float[1, 2, h, w] logits) <float[2, 3, 1, 1] mix = {0, 0, 0, 1, 1, 1}>
{ logits = Conv(image, mix) }"""
CLASSIFIER = """(float[1, 3, 1, 1] image) => (float[1, 3] logits) <float[3] mix = {1, 3, 2}>
{ colour = Flatten(image) logits = Mul(colour, mix) }"""


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> model {graph}')


def write_lookup(folder, config, file, output, table):
    """A model that gives each token its row of `table`."""
    model = parse(f"(int64[b, n] input_ids) => (float[b, n, ?] {output}) {{ {output} = Gather(table, input_ids) }}")
    model.graph.initializer.append(numpy_helper.from_array(np.float32(table), "table"))
    (folder / "onnx").mkdir(parents=True)
    onnx.save(model, folder / "onnx" / file)
    for name, contents in {"config": config, "tokenizer": TOKENIZER, "tokenizer_config": TOKENIZER_CONFIG}.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))


def main():
    folder = Path(sys.argv[1])
    meanings = [[0, 1], [0, 0.01], [1, 0], [1, 0], [0, 1], [0, 1]]
    write_lookup(folder / "embedder", {"model_type": "bert"}, "model.onnx", "last_hidden_state", meanings)
    for name, graph in {"detector": DETECTOR, "segmenter": SEGMENTER, "classifier": CLASSIFIER}.items():
        onnx.save(parse(graph), folder / f"{name}.onnx")
    # Without layers, some constants are unused.
    onnxruntime.set_default_logger_severity(3)
    small = {"Words": decoder(tokens=2, past=0, width=64, layers=0, words=16), "Picture": unet(side=8, widths=[4])}
    write_workloads(small, folder / "workloads")


if __name__ == "__main__":
    main()
