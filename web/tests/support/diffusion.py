"""A small latent diffusion pipeline: plain, as ONNX Runtime's optimiser rewrites it, and with all its fused operators."""

import contextlib
import io
import json
import zlib
from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

WIDTH, HEADS, GROUPS, SIDE, TOKENS = 16, 2, 4, 8, 5
SIGMAS = [3.0, 2.0, 1.0, 0.5, 0.0]
PROMPTS = [0, 0, 0, 0, 0, 3, 17, 8, 29, 1]


class Network:
    """Maps are channels-last between `enter` and `leave` where it is `fused`. Weights depend only on their names."""

    def __init__(self, fused):
        self.fused, self.nodes, self.weights = fused, [], []

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, name, *shape, order=None):
        values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
        return self.constant(
            (values / np.float32(np.sqrt(values.size / shape[0]))).transpose(order or range(len(shape))).copy()
        )

    def op(self, op_type, *inputs, **attributes):
        domain, _, op_type = op_type.rpartition(".")
        self.nodes.append(helper.make_node(op_type, inputs, [f"t{len(self.nodes)}"], domain=domain, **attributes))
        return self.nodes[-1].output[0]

    def reshape(self, x, *shape):
        return self.op("Reshape", x, self.constant(shape))

    def enter(self, x):
        return self.op("Transpose", x, perm=[0, 2, 3, 1]) if self.fused else x

    def leave(self, x):
        return self.op("Transpose", x, perm=[0, 3, 1, 2]) if self.fused else x

    def conv(self, name, x, inputs=WIDTH, outputs=WIDTH):
        weight = self.weight(name, outputs, inputs, 3, 3, order=(0, 2, 3, 1) if self.fused else None)
        op_type = "com.microsoft.NhwcConv" if self.fused else "Conv"
        return self.op(op_type, x, weight, self.weight(name + ".bias", outputs), pads=[1] * 4)

    def norm_and_silu(self, name, x, shift=None):
        """`shift` has a value for each channel, and is added first."""
        if self.fused:
            operands = [x, self.weight(name + ".scale", WIDTH), self.weight(name + ".bias", WIDTH)]
            if shift:
                return self.op("com.microsoft.SkipGroupNorm", *operands, shift, groups=GROUPS, activation=1)
            return self.op("com.microsoft.GroupNorm", *operands, groups=GROUPS, activation=1)
        if shift:
            x = self.op("Add", x, self.reshape(shift, -1, WIDTH, 1, 1))
        unit = [self.constant(np.full(GROUPS, value, np.float32)) for value in (1, 0)]
        normed = self.op("InstanceNormalization", self.reshape(x, 0, GROUPS, -1), *unit)
        x = self.op("Mul", self.op("Reshape", normed, self.op("Shape", x)), self.weight(name + ".scale", WIDTH, 1, 1))
        x = self.op("Add", x, self.weight(name + ".bias", WIDTH, 1, 1))
        return self.op("Mul", x, self.op("Sigmoid", x))

    def residual(self, name, x, shift=None):
        h = self.conv(name + ".1", self.norm_and_silu(name + ".n1", x))
        return self.op("Add", x, self.conv(name + ".2", self.norm_and_silu(name + ".n2", h, shift)))

    def linear(self, name, x, inputs=WIDTH, outputs=WIDTH):
        return self.op("MatMul", x, self.weight(name, outputs, inputs))

    def attention(self, name, x, context=None):
        x = self.op("LayerNormalization", x, self.weight(name + ".scale", WIDTH))
        parts = [self.linear(name + part, x if part == "q" else context or x) for part in "qkv"]
        if self.fused:
            heads = [self.reshape(part, 0, 0, HEADS, 1, -1) for part in parts]
            packed = (
                [parts[0], self.op("Concat", *heads[1:], axis=3)] if context else [self.op("Concat", *heads, axis=3)]
            )
            return self.op("com.microsoft.MultiHeadAttention", *packed, num_heads=HEADS)
        q, k, v = (
            self.op("Transpose", self.reshape(part, 0, 0, HEADS, -1), perm=order)
            for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        )
        scores = self.op("Mul", self.op("MatMul", q, k), self.constant(np.float32((WIDTH / HEADS) ** -0.5)))
        mixed = self.op("MatMul", self.op("Softmax", scores), v)
        return self.reshape(self.op("Transpose", mixed, perm=[0, 2, 1, 3]), 0, 0, WIDTH)

    def feed_forward(self, name, x):
        up = self.op("MatMul", x, self.weight(name + ".up", 2 * WIDTH, WIDTH, order=(1, 0)))
        first, second = self.weight(name + ".b1", 2 * WIDTH), self.weight(name + ".b2", WIDTH)
        if self.fused:
            down = self.linear(name + ".down", self.op("com.microsoft.BiasSplitGelu", up, first))
            return self.op("com.microsoft.BiasAdd", down, second, x)
        up = self.op("Add", up, first)
        value, gate = (self.op("Slice", up, *(self.constant([n]) for n in (at, at + WIDTH, 2))) for at in (0, WIDTH))
        down = self.linear(name + ".down", self.op("Mul", value, self.op("Gelu", gate)))
        return self.op("Add", self.op("Add", down, second), x)

    def model(self, result, **inputs):
        self.nodes.append(helper.make_node("Identity", [result], ["y"]))
        declared = [
            helper.make_tensor_value_info(name, TensorProto.INT32 if name == "ids" else TensorProto.FLOAT, shape)
            for name, shape in inputs.items()
        ]
        output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "diffusion", declared, [output], self.weights)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def text_encoder(net):
    x = net.op("Add", net.op("Gather", net.weight("words", 30, WIDTH), "ids"), net.weight("places", TOKENS, WIDTH))
    return net.model(net.feed_forward("text.ff", net.op("Add", x, net.attention("text", x))), ids=[2, TOKENS])


def guided_step(net):
    """The UNet on both prompts, their mix and one step of Euler's method."""
    time = net.op("Sin", net.op("Mul", "sigma", net.weight("frequencies", 2, WIDTH)))
    x = net.conv("in", net.enter(net.op("Concat", "latent", "latent", axis=0)), inputs=4)
    x = net.leave(net.residual("down", x, net.linear("time", time)))
    x = net.op("Transpose", net.reshape(x, 2, WIDTH, -1), perm=[0, 2, 1])
    x = net.op("Add", x, net.attention("self", x))
    x = net.feed_forward("ff", net.op("Add", x, net.attention("cross", x, "context")))
    x = net.enter(net.reshape(net.op("Transpose", x, perm=[0, 2, 1]), 2, WIDTH, SIDE, SIDE))
    noise = net.leave(net.conv("out", net.norm_and_silu("last", x), outputs=4))
    mix = net.constant(np.float32([-1, 2]).reshape(2, 1, 1, 1))
    guided = net.op("ReduceSum", net.op("Mul", noise, mix), net.constant([0]))
    result = net.op("Add", "latent", net.op("Mul", guided, net.op("Sub", "next", "sigma")))
    return net.model(result, latent=[1, 4, SIDE, SIDE], context=[2, TOKENS, WIDTH], sigma=[1], next=[1])


def decoder(net):
    x = net.residual("small", net.conv("vae.in", net.enter("latent"), inputs=4))
    x = net.enter(net.op("Resize", net.leave(x), "", net.constant(np.float32([1, 1, 2, 2])), mode="nearest"))
    x = net.conv("vae.out", net.norm_and_silu("vae.last", net.residual("large", x)), outputs=3)
    return net.model(net.leave(x), latent=[1, 4, SIDE, SIDE])


def optimised(model):
    options = FusionOptions("unet")
    options.enable_shape_inference = False
    # It draws a progress bar.
    with contextlib.redirect_stderr(io.StringIO()):
        result = optimize_model(model, "unet", opt_level=0, optimization_options=options)
    assert not result.get_nodes_by_op_type("Conv") and not result.get_nodes_by_op_type("InstanceNormalization")
    return result.model


def write_diffusion(folder):
    """Writes the nine models, and the image that ONNX Runtime makes with the plain three."""
    for build in (text_encoder, guided_step, decoder):
        for form in ("plain", "fused"):
            onnx.save(build(Network(form == "fused")), folder / f"{build.__name__}_{form}.onnx")
        onnx.save(optimised(build(Network(False))), folder / f"{build.__name__}_optimised.onnx")

    def run(name, **inputs):
        return onnxruntime.InferenceSession(folder / f"{name}_plain.onnx").run(None, inputs)[0]

    latent = noise = np.random.default_rng(0).standard_normal((1, 4, SIDE, SIDE), np.float32)
    context = run("text_encoder", ids=np.int32(PROMPTS).reshape(2, TOKENS))
    for sigma, after in pairwise(SIGMAS):
        latent = run("guided_step", latent=latent, context=context, sigma=np.float32([sigma]), next=np.float32([after]))
    image = run("decoder", latent=latent)
    case = {"prompts": PROMPTS, "sigmas": SIGMAS, "noise": noise.ravel().tolist(), "image": image.ravel().tolist()}
    (folder / "diffusion.json").write_text(json.dumps(case))
