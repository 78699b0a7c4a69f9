"""Decoder, on the small exports whose tokens ONNX Runtime has given."""

import json
from pathlib import Path

import kiln_onnx as ort
import numpy as np
import pytest

FAMILIES = Path(__file__).parents[2] / "build/families"


def load(name, providers):
    folder = FAMILIES / name
    expected = json.loads((folder / "expected.json").read_text())
    files = {part: folder / expected[part] for part in ("encoder", "embeddings") if part in expected}
    decoder = ort.Decoder(folder / expected["model"], providers=providers, **files)
    inputs = {name: np.load(folder / file) for name, file in expected.get("encoder_inputs", {}).items()}
    assert {value.name for value in decoder.get_inputs()} >= set(inputs)
    return decoder.conversation(inputs), expected


@pytest.mark.parametrize("name", ["optimum-llama", "whisper"])
def test_greedy_tokens_are_onnx_runtimes(name, providers):
    conversation, expected = load(name, providers)
    tokens = conversation.generate(expected["prompt"], max_tokens=len(expected["tokens"]), logprobs=0)
    assert [token.id for token in tokens] == expected["tokens"]
    np.testing.assert_allclose([token.logprob for token in tokens], expected["logprobs"], atol=1e-4)
    assert conversation.tokens == expected["prompt"] + expected["tokens"]


def test_callbacks_stream_stop_and_raise():
    conversation, expected = load("optimum-llama", ["CPUExecutionProvider"])
    prompt, seen = np.array(expected["prompt"]), []
    conversation.generate(prompt, max_tokens=3, on_token=seen.append)
    assert [token.id for token in seen] == expected["tokens"][:3]
    assert len(conversation.generate(prompt, on_token=lambda token: False)) == 1
    assert conversation.reused == len(prompt) - 1
    with pytest.raises(ZeroDivisionError):
        conversation.generate(prompt, on_token=lambda token: 1 / 0)
    assert [token.id for token in conversation.generate(prompt, max_tokens=2, allowed=lambda: [1 << 5] + [0] * 9)] == [
        5,
        5,
    ]

    drawn = [
        [t.id for t in conversation.fork().generate(prompt, max_tokens=8, temperature=2, seed=s)] for s in (1, 1, 2)
    ]
    assert drawn[0] == drawn[1] != drawn[2]
