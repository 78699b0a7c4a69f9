"""Writes the model of `make demo`, a four-octave procedural image, and its input: `python demo_model.py OUT [TIME]`.

It is the benchmark's shader-720p, built without PyTorch.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import numpy_helper

HEIGHT, WIDTH, OCTAVES = 720, 1280, 4
GRAPH = f"""
<ir_version: 8, opset_import: ["": 17]>
shader (float[1] time) => (float[{HEIGHT}, {WIDTH}, 4] image)
<float drift = {{0.4}}, float half = {{0.5}}, float turn = {{6.2831853}}, float rings = {{8}}, float width = {{0.01}},
 float sharpness = {{1.2}}, float zero = {{0}}, float one = {{1}}, int64[1] octaves = {{0}},
 float[4] phase = {{0.263, 0.416, 0.557, 1}}, float[4, 1, 1, 1] octave = {{0, 1, 2, 3}}>
{{
  octave_shift = Mul(octave, drift)
  still_hue = Add(radius, octave_shift)
  time_shift = Mul(time, drift)
  hue = Add(still_hue, time_shift)
  channel_hue = Add(hue, phase)
  angle = Mul(channel_hue, turn)
  wave = Cos(angle)
  half_wave = Mul(wave, half)
  colour = Add(half_wave, half)

  ring = Mul(distance, rings)
  moving_ring = Add(ring, time)
  ripple = Sin(moving_ring)
  small_ripple = Div(ripple, rings)
  gap = Abs(small_ripple)
  nearness = Div(width, gap)
  glow = Pow(nearness, sharpness)

  light = Mul(colour, glow)
  total = ReduceSum<keepdims = 0>(light, octaves)
  image = Clip(total, zero, one)
}}
"""


def baked_fields() -> dict[str, NDArray[np.float32]]:
    size = np.array([HEIGHT, WIDTH])
    uv = (2 * np.indices((HEIGHT, WIDTH)).transpose(1, 2, 0) - size) / size
    radius = np.linalg.norm(uv, axis=-1, keepdims=True)
    distances = []
    for _ in range(OCTAVES):
        uv = (1.5 * uv) % 1 - 0.5
        distances.append(np.linalg.norm(uv, axis=-1, keepdims=True) * np.exp(-radius))
    return {"radius": radius[None].astype(np.float32), "distance": np.stack(distances).astype(np.float32)}


def main() -> None:
    folder, time = Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 0.3
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.extend(numpy_helper.from_array(field, name) for name, field in baked_fields().items())
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "shader-720p.onnx")
    np.save(folder / "time.npy", np.array([time], np.float32))


if __name__ == "__main__":
    main()
