"""Greedy decoding by ONNX Runtime's CPU provider, which gives the expected values."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from families import VOCABULARY

PROMPT_LENGTH, NEW_TOKENS, LEAST_DISTINCT_TOKENS = 20, 16, 10
# Between the two highest logits. Rounding to float16 or to a cache's steps moves a logit far more than float32 does.
LEAST_MARGIN, LEAST_COARSE_MARGIN = 0.03, 0.08
TYPES = {f"tensor({name})": name for name in ("float16", "int8", "uint8", "int32", "int64", "bool")}
TYPES["tensor(float)"] = "float32"

Tensors = dict[str, np.ndarray]


class Session:
    def __init__(self, file: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(file, options)
        self.inputs = {value.name: value for value in self.session.get_inputs()}

    def run(self, known: dict[str, Any]) -> Tensors:
        feeds = {name: np.asarray(known[name], TYPES[value.type]) for name, value in self.inputs.items()}
        return dict(zip((value.name for value in self.session.get_outputs()), self.session.run(None, feeds)))


def present_name(past: str) -> str:
    return re.sub("^past(_key_values)?", "present", past)


class Generator:
    def __init__(self, folder: Path, files: dict[str, str]) -> None:
        self.sessions = {part: Session(folder / file) for part, file in files.items()}
        self.decoder = self.sessions["model"]
        sizes = {"batch_size": 1}
        if (genai_config := folder / "genai_config.json").exists():
            decoder = json.loads(genai_config.read_text())["model"]["decoder"]
            sizes["kv_cache_dim"] = decoder["head_size"]
            # A sliding cache has its full size from the start.
            sizes["past_sliding_length"] = decoder.get("sliding_window", {}).get("window_size", 0)
        self.empty_caches = {
            name: np.zeros([sizes.get(d, 0) if isinstance(d, str) else d for d in value.shape], TYPES[value.type])
            for name, value in self.decoder.inputs.items()
            if name.startswith("past")
        }

    def logits(self, prompt: list[int], encoder_inputs: Tensors) -> Iterator[np.ndarray]:
        """Yields the last position's logits, and goes on with the highest."""
        known: dict[str, Any] = {**self.empty_caches, "num_logits_to_keep": 1}
        if encoder := self.sessions.get("encoder"):
            encoded = encoder.run(encoder_inputs)
            known |= {name: encoded[present_name(name)] for name in self.empty_caches if "_cross_" in name}
            known["encoder_hidden_states"] = encoded.get("last_hidden_state")
            known["encoder_attention_mask"] = encoder_inputs.get("attention_mask")
        new, past = prompt, 0
        while True:
            positions = np.arange(past, past + len(new))
            known |= {"input_ids": [new], "attention_mask": np.ones((1, past + len(new)))}
            known |= {"cache_position": positions, "use_cache_branch": [past > 0]}
            if declared := self.decoder.inputs.get("position_ids"):
                # Text has the same position on each axis of a multimodal rotation.
                known["position_ids"] = np.broadcast_to(positions, [*declared.shape[:-2], 1, len(new)])
            if embeddings := self.sessions.get("embeddings"):
                known |= embeddings.run(known)
            outputs = self.decoder.run(known)
            for name in self.empty_caches:
                # Cross-attention's keys and values come once, from the encoder or a merged decoder's first step.
                if "_cross_" not in name and (past == 0 or ".encoder." not in name):
                    known[name] = outputs[present_name(name)]
            logits = outputs["logits"][0, -1].astype(np.float64)
            yield logits
            new, past = [int(logits.argmax())], past + len(new)


def draw_inputs(generator: Generator, config: dict[str, Any], seed: int) -> tuple[list[int], Tensors]:
    """Returns a prompt and the encoder's inputs."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(3, VOCABULARY, (1, PROMPT_LENGTH))
    if not config.get("is_encoder_decoder"):
        return ids[0].tolist(), {}
    start = config["decoder_start_token_id"]
    if "num_mel_bins" not in config:
        return [start], {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    features = rng.standard_normal((1, config["num_mel_bins"], 2 * config["max_source_positions"]), np.float32)
    # Whisper starts with tokens for the language and the task too.
    return [start, *ids[0, :3].tolist()], dict.fromkeys(generator.sessions["encoder"].inputs, features)


def write_expected(folder: Path, files: dict[str, str], reference: Path) -> None:
    """Takes the first seeded prompt whose continuation is varied and has no close call. Runs the models in `reference`."""
    generator, config = Generator(reference, files), json.loads((folder / "config.json").read_text())
    coarse = any(cache.dtype != np.float32 for cache in generator.empty_caches.values())
    for seed in range(300):
        prompt, encoder_inputs = draw_inputs(generator, config, seed)
        logits = np.array(list(islice(generator.logits(prompt, encoder_inputs), NEW_TOKENS)))
        tokens, margin = logits.argmax(1).tolist(), np.diff(np.sort(logits)[:, -2:]).min()
        if margin >= (LEAST_COARSE_MARGIN if coarse else LEAST_MARGIN) and len(set(tokens)) >= LEAST_DISTINCT_TOKENS:
            break
    else:
        raise RuntimeError(f"{folder}: no prompt has a varied continuation with a clear margin")
    expected: dict[str, Any] = dict(files)
    for name, value in encoder_inputs.items():
        np.save(folder / f"{name}.npy", value)
        expected.setdefault("encoder_inputs", {})[name] = f"{name}.npy"
    logprobs = logits.max(1) - np.logaddexp.reduce(logits, 1)
    expected |= {"prompt": prompt, "tokens": tokens, "logprobs": logprobs.tolist(), "margin": margin}
    (folder / "expected.json").write_text(json.dumps(expected))
