"""Writes the benchmark workloads: `python export.py OUT [NAME...]`, every one where no name is given.

A workload that OUT already has is left as it is.

Each OUT/NAME holds model.onnx (weights in model.data where large), raw little-endian tensors, and case.json:
  inputs, expected  [{name, type, dims, file}]; expected is the first output of the first run, computed in float32
  later             the first input of runs 2 to 13, and the first output of run 13
  feedback          {output: input} pairs that a caller keeps on the GPU and feeds to the next run
  frame             for a sound, the length of the frames whose loudness is compared in place of the samples
  tokens            true where each later run appends one token (input_ids, attention_mask)
Weights are seeded random, with batch-norm statistics fitted to the input so that activations keep a trained
network's range. They measure speed and agreement, not task accuracy. The 8-bit workloads have published weights.
"""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import llm
import networks
import numpy as np
import onnx
import onnxruntime
import quantised
import skimage.data
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from widened_products import widen_products

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LATER_RUNS = 12
LLM = "llm-1b-q4f16"


@dataclass
class Workload:
    model: nn.Module
    inputs: dict[str, Tensor]
    half: bool = False
    outputs: list[str] = field(default_factory=lambda: ["output"])
    feedback: dict[str, str] = field(default_factory=dict)
    dynamic: dict[str, dict[int, str]] = field(default_factory=dict)


def photo(height: int, width: int) -> Tensor:
    pixels = torch.from_numpy(skimage.data.astronaut()).permute(2, 0, 1)[None] / 255
    return F.interpolate(pixels, (height, width), mode="bilinear")


def timm_model(name: str, height: int, width: int, half: bool = False) -> Workload:
    import timm

    return Workload(timm.create_model(name), {"image": photo(height, width)}, half)


def ingest() -> Workload:
    rgba = F.pad(photo(2160, 3840)[0].permute(1, 2, 0), (0, 1), value=1)
    return Workload(networks.Ingest(), {"rgba": (rgba * 255).to(torch.uint8).contiguous()})


def matting(height: int, width: int) -> Workload:
    states = {f"r{i}i": torch.zeros(1, 1, 1, 1) for i in range(1, 5)}
    feedback = {name[:-1] + "o": name for name in states}
    dynamic = {name: {axis: f"{name}_{axis}" for axis in range(4)} for name in states}
    inputs = {"src": photo(height, width), **states}
    return Workload(networks.Matting(512 / width), inputs, True, ["pha", "fgr", *feedback], feedback, dynamic)


def distilbert() -> Workload:
    from transformers import DistilBertConfig, DistilBertForQuestionAnswering

    model = DistilBertForQuestionAnswering(DistilBertConfig(attn_implementation="eager"))
    inputs = {"input_ids": torch.randint(30000, (1, 384)), "attention_mask": (torch.arange(384) < 300).long()[None]}
    call = networks.Call(model, lambda m, ids, mask: m(ids, mask).start_logits)
    return Workload(call, inputs, dynamic={name: {1: "length"} for name in inputs})


def detr() -> Workload:
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), attn_implementation="eager")
    return Workload(networks.Call(DetrForObjectDetection(config), lambda m, x: m(x).logits), {"image": photo(800, 800)})


def whisper_encoder() -> Workload:
    from transformers import WhisperConfig, WhisperModel

    encoder = WhisperModel(WhisperConfig(attn_implementation="eager")).encoder
    return Workload(networks.Call(encoder, lambda m, x: m(x).last_hidden_state), {"features": torch.randn(1, 80, 3000)})


def decoder(layers: int, width: int, vocabulary: int, source: int) -> Workload:
    heads, inputs, feedback = width // 64, {"token": torch.tensor([[7]])}, {}
    for i in range(layers):
        for part in ("key", "value"):
            inputs[f"past.{i}.{part}"] = torch.randn(1, heads, 32, 64)
            feedback[f"present.{i}.{part}"] = f"past.{i}.{part}"
        inputs |= {f"cross.{i}.{part}": torch.randn(1, heads, source, 64) for part in ("key", "value")}
    model, dynamic = networks.DecoderStep(layers, width, heads, vocabulary), {n: {2: "past"} for n in feedback.values()}
    return Workload(model, inputs, False, ["logits", *feedback], feedback, dynamic)


def sd_vae(half: bool) -> Workload:
    from diffusers import AutoencoderKL

    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    return Workload(networks.Call(vae, lambda m, z: m.decode(z).sample), {"latent": torch.randn(1, 4, 64, 64)}, half)


def sd_unet() -> Workload:
    from diffusers import UNet2DConditionModel

    unet = UNet2DConditionModel(
        attention_head_dim=(5, 10, 20, 20), cross_attention_dim=1024, use_linear_projection=True
    )
    inputs = {"sample": torch.randn(2, 4, 64, 64), "timestep": torch.tensor([500.0]), "text": torch.randn(2, 77, 1024)}
    return Workload(networks.Call(unet, lambda m, *x: m(*x).sample), inputs, True)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "shader-720p": lambda: Workload(networks.Shader(720, 1280), {"time": torch.tensor([0.3])}),
    "ingest-4k": ingest,
    "face-detector": lambda: Workload(networks.FaceDetector(), {"image": photo(128, 128)}),
    "depthwise-layout": lambda: timm_model("lcnet_100", 800, 608),
    "efficientnet-b5": lambda: timm_model("efficientnet_b5", 456, 456),
    "inception-v4": lambda: timm_model("inception_v4", 299, 299),
    "matting-720p-f16": lambda: matting(720, 1280),
    "matting-1080p-f16": lambda: matting(1080, 1920),
    "clip-vit-b16": lambda: timm_model("vit_base_patch16_clip_224", 224, 224),
    "sam-vit-b-f16": lambda: timm_model("samvit_base_patch16", 1024, 1024, half=True),
    "distilbert-384": distilbert,
    "detr-r50": detr,
    "whisper-encoder": whisper_encoder,
    "whisper-decoder": lambda: decoder(4, 384, 51865, 1500),
    "t5-decoder": lambda: decoder(6, 512, 32128, 128),
    "sd-vae": lambda: sd_vae(half=False),
    "sd-vae-f16": lambda: sd_vae(half=True),
    "sd-unet-f16": sd_unet,
}


def deeplab() -> Workload:
    from torchvision.models.segmentation import deeplabv3_resnet50

    model = deeplabv3_resnet50(weights_backbone=None, num_classes=3)
    # Its pooled branch has one value for each channel, to which no statistics can be fitted.
    model.classifier[0].convs[4][2] = nn.Identity()
    return Workload(networks.Call(model, lambda m, x: m(x)["out"]), {"image": photo(520, 520)})


def wav2vec2() -> Workload:
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    model = Wav2Vec2ForCTC(Wav2Vec2Config(attn_implementation="eager"))
    return Workload(networks.Call(model, lambda m, x: m(x).logits), {"audio": torch.randn(1, 80000)})


# Architectures that Kiln has no targets for. They are exported only by name.
OTHERS: dict[str, Callable[[], Workload]] = {
    "convnext-tiny": lambda: timm_model("convnext_tiny", 224, 224),
    "swin-tiny": lambda: timm_model("swin_tiny_patch4_window7_224", 224, 224),
    "resnext-50": lambda: timm_model("resnext50_32x4d", 224, 224),
    "deeplab-v3": deeplab,
    "wav2vec2": wav2vec2,
}


def changed(x: Tensor) -> Tensor:
    return x.flip(-1) * 0.75 if x.is_floating_point() else x // 2


def first_and_last_output(work: Workload, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
    feeds, shown = dict(zip(work.inputs, inputs)), []
    for _ in range(1 + (LATER_RUNS if work.feedback else 1)):
        result = work.model(*feeds.values())
        outputs = dict(zip(work.outputs, result if isinstance(result, tuple) else (result,)))
        shown.append(outputs[work.outputs[0]])
        feeds |= {target: outputs[source] for source, target in work.feedback.items()}
        feeds[next(iter(feeds))] = changed(inputs[0])
    return shown[0], shown[-1]


def reset_torch() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False


def prepare(name: str) -> tuple[Workload, Tensor, Tensor]:
    """Returns the workload on DEVICE in its own precision, and what runs 1 and 13 give in float32."""
    reset_torch()
    work = (WORKLOADS | OTHERS)[name]()
    work.model.to(DEVICE).eval()
    inputs = [x.to(DEVICE) for x in work.inputs.values()]
    for layer in work.model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    work.model(*inputs)
    work.model.eval()
    first, last = first_and_last_output(work, inputs)
    if work.half:
        work.model.half()
        inputs = [x.half() if x.is_floating_point() else x for x in inputs]
    work.inputs = dict(zip(work.inputs, inputs))
    return work, first, last


def write_case(folder: Path, sets: dict[str, dict[str, np.ndarray]], **rest: object) -> None:
    def write(tensors: dict[str, np.ndarray]) -> list[dict[str, object]]:
        for name, array in tensors.items():
            array.tofile(folder / f"{name}.bin")
        return [{"name": n, "type": str(a.dtype), "dims": a.shape, "file": f"{n}.bin"} for n, a in tensors.items()]

    (folder / "case.json").write_text(json.dumps({key: write(tensors) for key, tensors in sets.items()} | rest))


def save_external(model: onnx.ModelProto, path: Path) -> None:
    path.with_suffix(".data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="model.data")


def write_model(work: Workload, folder: Path) -> None:
    path = folder / "model.onnx"
    if work.half and DEVICE == "cpu":
        widen_products()
    torch.onnx.export(
        work.model,
        tuple(work.inputs.values()),
        path,
        input_names=list(work.inputs),
        output_names=work.outputs,
        dynamic_axes=work.dynamic,
        opset_version=17,
        dynamo=False,
    )
    if path.stat().st_size > 2**29:
        save_external(onnx.load(path), path)


def export(name: str, folder: Path) -> None:
    work, first, last = prepare(name)
    write_model(work, folder)
    inputs = {n: x.cpu().numpy() for n, x in work.inputs.items()}
    later = {"later_input": changed(next(iter(work.inputs.values()))).cpu().numpy(), "later_output": last.cpu().numpy()}
    sets = {"inputs": inputs, "expected": {work.outputs[0]: first.cpu().numpy()}, "later": later}
    write_case(folder, sets, feedback=work.feedback)


def export_llm(folder: Path, decoder: llm.Decoder, prompt: int) -> None:
    model = llm.build(decoder)
    feedback = {o.name: o.name.replace("present", "past") for o in model.graph.output[1:]}
    save_external(model, folder / "model.onnx")
    inputs = {"input_ids": np.arange(1, prompt + 1)[None], "attention_mask": np.ones((1, prompt), np.int64)}
    inputs |= {name: np.zeros((1, decoder.kv_heads, 0, llm.HEAD), decoder.dtype) for name in feedback.values()}
    session, feeds, logits = onnxruntime.InferenceSession(folder / "model.onnx"), inputs, []
    for length in range(prompt + 1, prompt + 2 + LATER_RUNS):
        output, *cache = session.run(None, feeds)
        logits.append(output.astype(np.float32))
        feeds = {"input_ids": np.array([[length]]), "attention_mask": np.ones((1, length), np.int64)}
        feeds |= dict(zip(feedback.values(), cache))
    sets = {"inputs": inputs, "expected": {"logits": logits[0]}, "later": {"later_output": logits[-1]}}
    write_case(folder, sets, feedback=feedback, tokens=True)


def write_quantised_case(
    folder: Path, session: onnxruntime.InferenceSession, feeds: quantised.Feeds, **rest: object
) -> None:
    """`session` has the model in float32."""
    shown, (first, value) = session.get_outputs()[0].name, next(iter(feeds.items()))
    # A sound is asked for again, since its length would change.
    later = value if "frame" in rest else changed(torch.from_numpy(value)).numpy()
    outputs = [session.run([shown], feeds | {first: given})[0] for given in (value, later)]
    sets = {
        "inputs": feeds,
        "expected": {shown: outputs[0]},
        "later": {"later_input": later, "later_output": outputs[1]},
    }
    write_case(folder, sets, feedback={}, **rest)


def export_published(name: str, folder: Path) -> None:
    files, feeds = quantised.PUBLISHED[name]()
    shutil.copyfile(files.quantised, folder / "model.onnx")
    # A vocoder's phases follow its rounding errors.
    write_quantised_case(
        folder, onnxruntime.InferenceSession(files.float32), feeds, **({"frame": 2400} if name == "kokoro-q8" else {})
    )


def export_qdq_mobilenet(folder: Path) -> None:
    import timm

    reset_torch()
    work = Workload(timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True).eval(), {"image": photo(224, 224)})
    write_model(work, folder)
    feeds = {"image": work.inputs["image"].numpy()}
    original = onnxruntime.InferenceSession(folder / "model.onnx")
    quantised.insert_qdq(folder / "model.onnx", feeds)
    write_quantised_case(folder, original, feeds)


EXPORTS: dict[str, Callable[[Path], None]] = {
    **{name: partial(export, name) for name in WORKLOADS | OTHERS},
    LLM: partial(export_llm, decoder=llm.LLAMA_1B, prompt=512),
    # For the CPU, and exported only by name.
    **{name: partial(export_published, name) for name in quantised.PUBLISHED},
    "mobilenet-qdq": export_qdq_mobilenet,
    "llm-135m-q4": partial(export_llm, decoder=llm.SMOLLM_135M, prompt=128),
}


def main() -> None:
    if unknown := [name for name in sys.argv[2:] if name not in EXPORTS]:
        sys.exit(f"no workload is called {', '.join(unknown)}; there are {', '.join(EXPORTS)}")
    for workload in sys.argv[2:] or [*WORKLOADS, LLM]:
        target = Path(sys.argv[1], workload)
        if (target / "case.json").exists():
            continue
        target.mkdir(parents=True, exist_ok=True)
        EXPORTS[workload](target)
        print("wrote", target, flush=True)


if __name__ == "__main__":
    main()
