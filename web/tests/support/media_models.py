"""The models of the tests of images and state, and what ONNX Runtime's CPU makes of a clip."""

import json

import numpy as np
import onnxruntime

GRAPHS = {
    "picture": "(float[1, 3, h, w] x) => (float[1, 3, h, w] y) { y = Identity(x) }",
    "thumbnail": "(float16[n, 2, 2, 3] x) => (float16[n, 2, 2, 3] y) { y = Abs(x) }",
    # RobustVideoMatting's interface, down to one name for different sizes.
    "matting": """(float[batch, 3, height, width] src, float[batch, channels, height, width] r1i,
        float[batch, channels, height, width] r2i, float[batch, channels, height, width] r3i,
        float[batch, channels, height, width] r4i, float[1] downsample_ratio)
        => (float[batch, 3, height, width] fgr, float[batch, 1, height, width] pha,
        float[batch, 3, height, width] r1o, float[batch, 3, height, width] r2o,
        float[batch, 3, height, width] r3o, float[batch, 3, height, width] r4o)
        <float[2] ones = {1, 1}, float half = {0.5}, float[1, 3, 1, 1] mix = {0.75, 0.25, -0.5}>
        {
          scales = Concat<axis = 0>(ones, downsample_ratio, downsample_ratio)
          x0 = Resize<mode = "linear">(src, , scales)"""
    + "".join(
        f"""
          x{i} = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x{i - 1})
          shape{i} = Shape(x{i})
          old{i} = Expand(r{i}i, shape{i})
          kept{i} = Mul(old{i}, half)
          r{i}o = Add(kept{i}, x{i})"""
        for i in range(1, 5)
    )
    + """
          s2 = GlobalAveragePool(r2o)
          s3 = GlobalAveragePool(r3o)
          s4 = GlobalAveragePool(r4o)
          all = Mean(r1o, s2, s3, s4)
          coarse = Conv(all, mix)
          batch_and_one = Shape<end = 2>(coarse)
          size = Shape<start = 2>(src)
          sizes = Concat<axis = 0>(batch_and_one, size)
          fine = Resize<mode = "linear">(coarse, , , sizes)
          pha = Sigmoid(fine)
          fgr = Mul(src, pha)
        }""",
}
# Height, width, ratio, and whether the state is reset first. The state's size outlasts the first change.
CLIP = [(16, 32, 1, False)] * 7 + [(32, 64, 0.5, False)] * 6 + [(48, 34, 0.5, True), (48, 34, 0.5, False)]


def write_media(folder):
    (folder / "dot.gif").write_bytes(b"GIF89a\1\0\1\0\x80\0\0\0\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;")
    session = onnxruntime.InferenceSession(folder / "matting.onnx")
    random = np.random.default_rng(0)
    frames, state = [], {}
    for height, width, ratio, reset in CLIP:
        if reset or not state:
            state = {f"r{i}i": np.zeros((1, 1, 1, 1), np.float32) for i in range(1, 5)}
        pixels = random.integers(256, size=(height, width, 4), dtype=np.uint8)
        pixels[..., 3] = 255
        src = (pixels[..., :3] / 255).transpose(2, 0, 1)[None].astype(np.float32)
        _, pha, *later = session.run(None, {"src": src, "downsample_ratio": np.float32([ratio]), **state})
        state = dict(zip(state, later, strict=True))
        frame = {"width": width, "height": height, "ratio": ratio, "reset": reset}
        frames.append(frame | {"pixels": pixels.ravel().tolist(), "pha": pha.ravel().tolist()})
    (folder / "clip.json").write_text(json.dumps(frames))
