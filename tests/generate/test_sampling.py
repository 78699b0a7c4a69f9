"""The sampler against arithmetic, on decoders whose logits depend on the latest token alone."""

import numpy as np
import onnx
import pytest
from generate_command import generate, ids, run

VOCABULARY = 203
BACKENDS = ["cpu", "gpu"]


@pytest.fixture
def decoder(tmp_path):
    def save(table):
        model = onnx.parser.parse_model(f"""
            <ir_version: 10, opset_import: ["" : 21]>
            bigrams (int64[1, new] input_ids, float[1, 1, past, 1] past_key)
                => (float[1, new, {table.shape[1]}] logits, float[1, 1, all, 1] present_key)
                <int64[2] axes = {{1, 3}}> {{
              logits = Gather(table, input_ids)
              real = Cast<to = 1>(input_ids)
              key = Unsqueeze(real, axes)
              present_key = Concat<axis = 2>(past_key, key)
            }}""")
        model.graph.initializer.append(onnx.numpy_helper.from_array(table.astype(np.float32), "table"))
        onnx.save(model, tmp_path / "decoder.onnx")
        return tmp_path / "decoder.onnx"

    return save


def softmax(logits):
    powers = np.exp(logits - logits.max())
    return powers / powers.sum()


def distribution(logits, temperature, top_k=0, top_p=1.0, min_p=0.0):
    order = np.argsort(-logits)
    chances = softmax(logits[order] / temperature)
    if top_k:
        chances[top_k:] = 0
        chances /= chances.sum()
    chances[np.cumsum(chances) - chances >= top_p] = 0
    chances[chances < min_p * chances[0]] = 0
    return (chances / chances.sum())[np.argsort(order)]


def assert_drawn_from(tokens, chances):
    """Pearson's test, at about 1 in 30,000. Tokens that are expected fewer than 5 times count as one."""
    counts, expected = np.bincount(tokens, minlength=len(chances)), chances * len(tokens)
    assert not counts[chances == 0].any()
    assert counts[expected > 15].all()
    is_rare = expected < 5
    counts = np.append(counts[~is_rare], counts[is_rare].sum())
    expected = np.append(expected[~is_rare], expected[is_rare].sum())
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()
    freedom = len(counts) - 1
    # Wilson and Hilferty's normal approximation.
    assert statistic < freedom * (1 - 2 / (9 * freedom) + 4 * (2 / (9 * freedom)) ** 0.5) ** 3


SETTINGS = [
    {"temperature": 1},
    {"temperature": 0.6, "top_k": 12},
    {"temperature": 1.3, "top_p": 0.7},
    {"temperature": 1, "min_p": 0.1},
    {"temperature": 2, "top_k": 40, "top_p": 0.8, "min_p": 0.3},
]


@pytest.mark.parametrize(("backend", "draws"), [("cpu", 20_000), pytest.param("gpu", 1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_draws_follow_the_distribution(decoder, settings, backend, draws):
    logits = np.random.default_rng(1).normal(0, 1.5, VOCABULARY)
    model = decoder(np.tile(logits, (VOCABULARY, 1)))
    tokens = np.array(ids(generate(model, [0], backend=backend, max_tokens=draws, seed=7, **settings)))
    chances = distribution(logits, **settings)
    assert_drawn_from(tokens, chances)
    # Successive draws are independent: after the likeliest token, too, they follow it.
    assert_drawn_from(tokens[1:][tokens[:-1] == logits.argmax()], chances)


@pytest.mark.parametrize("backend", BACKENDS)
def test_penalties_and_biases_follow_their_formulas(decoder, backend):
    table = np.random.default_rng(2).normal(0, 2, (VOCABULARY, VOCABULARY)).astype(np.float32)
    table[:, :8] += 3
    prompt, bias = [3, 5, 5, 1], {2: -100.0, 9: 2.5}
    counts, expected = np.zeros(VOCABULARY), []
    for _ in range(60):
        logits = table[[*prompt, *expected][-1]].astype(float)
        is_seen = np.isin(np.arange(VOCABULARY), [*prompt, *expected])
        logits = np.where(is_seen, np.where(logits > 0, logits / 1.2, logits * 1.2), logits)
        logits -= 0.3 * (counts > 0) + 0.1 * counts
        logits[list(bias)] += list(bias.values())
        expected.append(int(logits.argmax()))
        counts[expected[-1]] += 1
    flags = [f"--logit-bias={token}={value}" for token, value in bias.items()]
    penalties = {"repetition_penalty": 1.2, "presence_penalty": 0.3, "frequency_penalty": 0.1}
    for speculate in (0, 4):
        tokens = generate(
            decoder(table), prompt, *flags, backend=backend, max_tokens=60, speculate=speculate, **penalties
        )
        assert ids(tokens) == expected


@pytest.mark.parametrize("backend", BACKENDS)
def test_log_probabilities_are_the_models_own(decoder, backend):
    table = np.random.default_rng(3).normal(0, 2, (VOCABULARY, VOCABULARY))
    table[:, 7] = -np.inf
    tokens = generate(decoder(table), [4], backend=backend, max_tokens=5, logprobs=3, temperature=2, seed=1)
    for before, token in zip([4, *ids(tokens)], tokens):
        chances = softmax(table[before])
        best = np.argsort(-chances)[:3]
        assert ids(token["top"]) == list(best)
        logprobs = [entry["logprob"] for entry in (token, *token["top"])]
        np.testing.assert_allclose(logprobs, np.log(chances[[token["id"], *best]]), atol=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_speculation_draws_the_same_tokens(decoder, backend):
    # Mostly a cycle, so that drafts are often right and sometimes wrong.
    model = decoder(3.5 * np.roll(np.eye(6), 1, axis=1))
    options = {"backend": backend, "max_tokens": 150, "temperature": 1, "top_p": 0.98, "frequency_penalty": 0.01}
    plain = generate(model, [0], seed=5, **options)
    assert generate(model, [0], seed=5, speculate=5, **options) == plain
    assert generate(model, [0], seed=6, **options) != plain


def test_a_stop_token_is_the_last(decoder):
    model = decoder(np.roll(np.eye(6), 1, axis=1))
    assert ids(generate(model, [0], backend="cpu", stop="4,5")) == [1, 2, 3, 4]
    assert ids(generate(model, [0, 1, 2, 3, 4, 5, 0], backend="cpu", stop=3, speculate=5)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([0], {"context_length": 4}, "the context is full: it holds 4 tokens"),
        ([0] * 4, {"context_length": 4}, "the context is full: it holds 4 tokens, and the prompt has 4"),
        ([0, 6], {}, "expected indices from -6 to 5, got 6"),
        ([0, -1], {}, "expected a prompt of token ids from 0 up, got -1"),
        ([0], {"top_p": 1.5}, "top-p: expected a number from 0 to 1, got 1.5"),
        ([0], {"temperature": "nan"}, "the temperature: expected a number from 0 to"),
        ([0], {"logit_bias": "6=1"}, "a token of the logit bias: expected a number from 0 to 5, got 6"),
        ([0], {"speculate": 99}, "speculate: expected 0 to 16 tokens, got 99"),
    ],
)
def test_bad_requests_are_refused(decoder, prompt, options, message):
    result = run(decoder(np.eye(6)), prompt, backend="cpu", **options)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr
