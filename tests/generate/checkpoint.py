"""Models of transformers with seeded weights."""

from copy import deepcopy
from typing import Any

import torch
import transformers
from families import Family


def random_model(family: Family) -> Any:
    """Each layer keeps its input's size. With the library's own small weights, output would ignore the context."""
    torch.manual_seed(0)
    architecture = getattr(transformers, family.architecture)
    model = architecture(architecture.config_class(**deepcopy(family.config))).eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        noise = torch.randn_like(weight)
        if name.endswith("A_log"):
            # A recurrent state that decays slowly, so that a wrong one shows.
            weight.copy_(0.5 * noise - 3)
        elif name.endswith("embed_positions.weight"):
            # Whisper would else repeat one token, since it hears much the same at each step.
            weight.copy_(noise)
        elif weight.ndim == 1:
            weight.add_(0.1 * noise)
        else:
            # T5 leaves the scale of attention to its query weights.
            gain = family.config["d_kv"] ** -0.5 if name.endswith(".q.weight") else 1.3
            weight.copy_(gain * noise / weight.shape[-1] ** 0.5)
    return model
