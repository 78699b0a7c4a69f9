"""Networks that no installed model library provides, written from their published descriptions."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn


class Shader(nn.Module):
    """A four-octave procedural image: elementwise maths over baked fields, summed and clipped."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        size = torch.tensor([height, width])
        grid = torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij"), -1)
        uv = (2 * grid - size) / size
        radius = uv.norm(dim=-1, keepdim=True)
        octaves = []
        for _ in range(4):
            uv = (1.5 * uv) % 1 - 0.5
            octaves.append(uv.norm(dim=-1, keepdim=True) * torch.exp(-radius))
        self.register_buffer("radius", radius[None])
        self.register_buffer("distance", torch.stack(octaves))
        self.register_buffer("octave", torch.arange(4.0).view(4, 1, 1, 1))
        self.register_buffer("phase", torch.tensor([0.263, 0.416, 0.557, 1.0]))

    def forward(self, time: Tensor) -> Tensor:
        hue = self.radius + self.octave * 0.4 + time * 0.4
        colour = 0.5 + 0.5 * torch.cos(2 * math.pi * (hue + self.phase))
        glow = (0.01 / (torch.sin(self.distance * 8 + time) / 8).abs()) ** 1.2
        return (colour * glow).sum(0).clip(0, 1)


class Ingest(nn.Module):
    """RGBA bytes to a normalised NCHW batch, reduced to channel means so that upload dominates."""

    def forward(self, rgba: Tensor) -> Tensor:
        return (rgba[..., :3].permute(2, 0, 1)[None].float() / 255).mean((2, 3))


class FaceDetector(nn.Module):
    """BlazeFace-shaped: 128x128 input, sixteen depthwise blocks, 896 anchors."""

    class Block(nn.Module):
        def __init__(self, cin: int, cout: int, stride: int) -> None:
            super().__init__()
            self.extra, self.stride = cout - cin, stride
            self.body = nn.Sequential(
                nn.Conv2d(cin, cin, 3, stride, 1, groups=cin), nn.Conv2d(cin, cout, 1), nn.BatchNorm2d(cout)
            )

        def forward(self, x: Tensor) -> Tensor:
            skip = F.max_pool2d(x, 2) if self.stride == 2 else x
            return F.relu(self.body(x) + F.pad(skip, (0, 0, 0, 0, 0, self.extra)))

    def __init__(self) -> None:
        super().__init__()
        widths = [24, 24, 28, 32, 36, 42, 48, 56, 64, 72, 80, 88, 96, 96, 96, 96, 96]
        blocks = [self.Block(a, b, 2 if b in (32, 48) or a == 88 else 1) for a, b in pairwise(widths)]
        self.fine = nn.Sequential(nn.Conv2d(3, 24, 5, 2, 2), nn.ReLU(), *blocks[:11])
        self.coarse = nn.Sequential(*blocks[11:])
        self.heads = nn.ModuleList([nn.Conv2d(88, 2 * 17, 1), nn.Conv2d(96, 6 * 17, 1)])

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        maps = zip(self.heads, (fine, self.coarse(fine)))
        return torch.cat([head(x).permute(0, 2, 3, 1).reshape(1, -1, 17) for head, x in maps], 1)


def conv_bn_relu(cin: int, cout: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(cin, cout, kernel, 1, kernel // 2, bias=False), nn.BatchNorm2d(cout), nn.ReLU())


class HalfGru(nn.Module):
    """A convolutional GRU over the second half of the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(channels, channels, 3, 1, 1)
        self.candidate = nn.Conv2d(channels, channels // 2, 3, 1, 1)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        kept, x = x.chunk(2, 1)
        state = state.expand_as(x)  # the first frame passes a [1,1,1,1] zero
        reset, update = self.gates(torch.cat([x, state], 1)).sigmoid().chunk(2, 1)
        state = (1 - update) * state + update * self.candidate(torch.cat([x, reset * state], 1)).tanh()
        return torch.cat([kept, state], 1), state


class Matting(nn.Module):
    """RobustVideoMatting-shaped: MobileNetV3, LR-ASPP, recurrent decoder, guided-filter upsampling."""

    def __init__(self, ratio: float) -> None:
        super().__init__()
        self.ratio = ratio
        self.backbone = torchvision.models.mobilenet_v3_large(dilated=True).features
        self.context, self.context_gate = conv_bn_relu(960, 128, 1), nn.Conv2d(960, 128, 1, bias=False)
        self.grus = nn.ModuleList(HalfGru(c) for c in (128, 80, 40, 32))
        self.ups = nn.ModuleList(conv_bn_relu(a + 3, b) for a, b in ((168, 80), (104, 40), (56, 32)))
        self.last = nn.Sequential(conv_bn_relu(35, 16), conv_bn_relu(16, 16))
        self.project = nn.Conv2d(16, 4, 1)
        self.guide = nn.Sequential(conv_bn_relu(24, 16, 1), conv_bn_relu(16, 16, 1), nn.Conv2d(16, 4, 1))
        self.register_buffer("box", torch.full((4, 1, 3, 3), 1 / 9))

    def forward(self, src: Tensor, r1: Tensor, r2: Tensor, r3: Tensor, r4: Tensor) -> tuple[Tensor, ...]:
        def grow(x: Tensor, like: Tensor) -> Tensor:
            return F.interpolate(x, scale_factor=2.0, mode="bilinear")[:, :, : like.shape[2], : like.shape[3]]

        def blur(x: Tensor) -> Tensor:
            return F.conv2d(x, self.box, padding=1, groups=4)

        def with_grey(x: Tensor) -> Tensor:
            return torch.cat([x, x.mean(1, keepdim=True)], 1)

        pyramid = [F.interpolate(src, scale_factor=self.ratio, mode="bilinear")]
        for _ in range(3):
            pyramid.append(F.avg_pool2d(pyramid[-1], 2, 2, ceil_mode=True, count_include_pad=False))
        small, skips = pyramid[0], []
        x = (small - 0.45) / 0.225
        for index, layer in enumerate(self.backbone):
            x = layer(x)
            if index in (1, 3, 6):
                skips.append(x)
        x = self.context(x) * self.context_gate(F.adaptive_avg_pool2d(x, 1)).sigmoid()
        x, r4 = self.grus[0](x, r4)
        states = [r4]
        for up, gru, skip, image, state in zip(self.ups, self.grus[1:], skips[::-1], pyramid[:0:-1], (r3, r2, r1)):
            x, state = gru(up(torch.cat([grow(x, image), skip, image], 1)), state)
            states.append(state)
        hidden = self.last(torch.cat([grow(x, small), small], 1))
        x, y = with_grey(small), self.project(hidden)
        mean_x, mean_y = blur(x), blur(y)
        a = self.guide(torch.cat([blur(x * y) - mean_x * mean_y, blur(x * x) - mean_x * mean_x, hidden], 1))
        a, b = (F.interpolate(t, src.shape[2:], mode="bilinear") for t in (a, mean_y - a * mean_x))
        residual, alpha = (a * with_grey(src) + b).split([3, 1], 1)
        return ((alpha + 0.5).clamp(0, 1), (residual + src).clamp(0, 1), *states[::-1])


class DecoderStep(nn.Module):
    """One token of a pre-norm encoder-decoder, with its key/value cache as plain inputs and outputs."""

    def __init__(self, layers: int, width: int, heads: int, vocabulary: int) -> None:
        super().__init__()
        self.heads = heads
        self.embed, self.norm = nn.Embedding(vocabulary, width), nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            nn.ModuleDict(
                {name: nn.Linear(width, width) for name in ("q", "k", "v", "o", "cq", "co")}
                | {name: nn.LayerNorm(width) for name in ("n1", "n2", "n3")}
                | {"up": nn.Linear(width, 4 * width), "down": nn.Linear(4 * width, width)}
            )
            for _ in range(layers)
        )

    def forward(self, token: Tensor, *cache: Tensor) -> tuple[Tensor, ...]:
        def split(x: Tensor) -> Tensor:
            return x.view(1, 1, self.heads, -1).transpose(1, 2)

        def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            return ((q @ k.transpose(2, 3) * 0.125).softmax(-1) @ v).transpose(1, 2).reshape(1, 1, -1)

        x, present = self.embed(token), []
        for index, layer in enumerate(self.layers):
            keys, values, cross_keys, cross_values = cache[4 * index : 4 * index + 4]
            h = layer.n1(x)
            keys, values = torch.cat([keys, split(layer.k(h))], 2), torch.cat([values, split(layer.v(h))], 2)
            x = x + layer.o(attend(split(layer.q(h)), keys, values))
            x = x + layer.co(attend(split(layer.cq(layer.n2(x))), cross_keys, cross_values))
            x = x + layer.down(F.gelu(layer.up(layer.n3(x))))
            present += [keys, values]
        return (self.norm(x) @ self.embed.weight.T, *present)


class Call(nn.Module):
    """Turns a library model's keyword call and result object into tensors in, tensors out."""

    def __init__(self, model: nn.Module, call: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.call(self.model, *inputs)
