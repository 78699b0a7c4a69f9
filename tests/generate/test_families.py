"""Greedy generation gives ONNX Runtime's tokens on each export that `make build/families` makes."""

import json
from pathlib import Path

import numpy as np
import pytest
from families import FAMILIES
from generate_command import generate, ids

FOLDER = Path(__file__).parents[2] / "build/families"
# Their activations or caches are rounded, and two runtimes do not round alike.
ROUNDED = ("f16", "fp4", "cache-int")
# One of each family and each kind of cache, since a software adapter takes long to compile them.
ON_GPU = (
    *("qwen3-q4f16", "qwen3-cache-int8", "qwen3.5-community", "qwen3.5-delta-net-f16", "gemma3-sliding-cache", "lfm2"),
    *("granite", "phi4", "gpt-oss-fp4", "optimum-llama", "optimum-t5", "whisper"),
)
BYTE_CACHES = ("qwen3", "qwen3-f16", "lfm2-community", "gemma3-sliding-cache", "optimum-llama", "optimum-t5", "whisper")


def continued(name, **options):
    folder = FOLDER / name
    expected = json.loads((folder / "expected.json").read_text())
    files = {part: folder / expected[part] for part in ("encoder", "embeddings") if part in expected}
    inputs = [f"--input={name}={folder / file}" for name, file in expected.get("encoder_inputs", {}).items()]
    count = len(expected["tokens"])
    return expected, generate(
        folder / expected["model"], expected["prompt"], *inputs, max_tokens=count, logprobs=0, **files, **options
    )


@pytest.mark.parametrize(
    ("name", "backend"),
    [*((name, "cpu") for name in FAMILIES), *(pytest.param(name, "gpu", marks=pytest.mark.slow) for name in ON_GPU)],
)
def test_greedy_tokens_are_onnx_runtimes(name, backend):
    expected, tokens = continued(name, backend=backend)
    assert ids(tokens) == expected["tokens"]
    tolerance = 0.02 if any(word in name for word in ROUNDED) else 1e-4
    np.testing.assert_allclose([token["logprob"] for token in tokens], expected["logprobs"], atol=tolerance)


@pytest.mark.parametrize(("name", "backend"), [*((name, "cpu") for name in BYTE_CACHES), ("qwen3-f16", "gpu")])
def test_a_cache_of_bytes_moves_the_probabilities_little(name, backend):
    expected, tokens = continued(name, backend=backend, kv_cache="int8")
    assert ids(tokens) == expected["tokens"]
    error = np.abs(np.array([token["logprob"] for token in tokens]) - expected["logprobs"]).max()
    assert 1e-5 < error < 0.05


def test_the_reference_back_end_generates():
    expected, tokens = continued("lfm2", backend="reference")
    assert ids(tokens) == expected["tokens"]
