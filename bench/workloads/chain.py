"""Writes Stable Diffusion 2.1's three networks in float16, with seeded weights, for bench/pages/chain.js.

    build/exporter/bin/python bench/workloads/chain.py build/workloads

Beside them goes the image that PyTorch makes with them in float32, from a prompt and in four guided steps.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import export
import networks
import torch
from torch import Tensor, nn
from transformers import CLIPTextConfig, CLIPTextModel

GUIDANCE = 7.5
LATENT_SCALE = 0.18215
PIXELS_IN_LATENT = 8
TIMESTEPS = [999, 749, 499, 249]
SIGMAS = [14.615, 4.082, 1.613, 0.693, 0]


def text_encoder() -> nn.Module:
    config = CLIPTextConfig(
        hidden_size=1024,
        intermediate_size=4096,
        num_hidden_layers=23,
        num_attention_heads=16,
        hidden_act="gelu",
        attn_implementation="eager",
    )
    return networks.Call(CLIPTextModel(config), lambda m, ids: m(ids).last_hidden_state)


def guided_step(unet: nn.Module, latent: Tensor, text: Tensor, schedule: Tensor) -> Tensor:
    """The UNet without and with the prompt, their mix, and one step of Euler's method."""
    timestep, sigma, next_sigma = schedule.split(1)
    scaled = latent / (sigma * sigma + 1).sqrt()
    plain, prompted = unet(torch.cat([scaled, scaled]), timestep, text).split(1)
    return latent + (plain + GUIDANCE * (prompted - plain)) * (next_sigma - sigma)


def write_stage(model: nn.Module, inputs: dict[str, Tensor], folder: Path) -> None:
    """The latent's size stays open, as in published exports."""
    folder.mkdir(parents=True, exist_ok=True)
    dynamic = {"latent": {2: "height", 3: "width"}} if "latent" in inputs else {}
    halves = {name: x.half() if x.is_floating_point() else x for name, x in inputs.items()}
    export.write_model(export.Workload(model.half(), halves, dynamic=dynamic), folder)


def write(folder: Path, side: int) -> None:
    export.reset_torch()
    ids = torch.stack([torch.zeros(77, dtype=torch.long), torch.randint(49000, (77,))]).to(export.DEVICE)
    # Rounded first, so that both sides start from the same numbers.
    noise = (SIGMAS[0] * torch.randn(1, 4, side, side)).half().to(export.DEVICE)
    schedules = torch.tensor([[t, *sigmas] for t, sigmas in zip(TIMESTEPS, pairwise(SIGMAS))]).half().to(export.DEVICE)
    # A CPU is very slow in float16, so the networks are traced on the least that they take.
    corner = noise[..., :8, :8]

    model = text_encoder().to(export.DEVICE).eval()
    text = model(ids)
    write_stage(model, {"ids": ids}, folder / "text")

    model = networks.Call(export.sd_unet().model, guided_step).to(export.DEVICE).eval()
    latent = noise.float()
    for schedule in schedules:
        latent = model(latent, text, schedule.float())
    write_stage(model, {"latent": corner, "text": text, "schedule": schedules[0]}, folder / "step")

    model = networks.Call(export.sd_vae(half=True).model, lambda m, z: m(z / LATENT_SCALE)).to(export.DEVICE).eval()
    image = model(latent)
    write_stage(model, {"latent": corner}, folder / "decoder")

    inputs = {name: x.cpu().numpy() for name, x in {"ids": ids, "noise": noise, "schedules": schedules}.items()}
    # A case.json at the top would make the folder a workload.
    (folder / "data").mkdir(exist_ok=True)
    export.write_case(folder / "data", {"inputs": inputs, "expected": {"image": image.cpu().numpy()}})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", type=Path, help="the models go into its folder `chain`")
    parser.add_argument("--pixels", type=int, default=512, help="the image's side, a multiple of 64")
    options = parser.parse_args()
    write(options.workloads / "chain", options.pixels // PIXELS_IN_LATENT)


if __name__ == "__main__":
    main()
