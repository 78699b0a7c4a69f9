"""Winograd's method turns exact results into noise, so it is kept from whatever would tell the two apart."""

import json

import numpy as np
import pytest
from casekit import Case, Draw, f32, i64
from onnx_cases import kiln

draw = Draw()
WEIGHTS = {
    "zero": f32(0),
    "tiny": f32(1e-8),
    "slopes": draw.normal(128, 1, 1),
    "scales": draw.normal(128),
    "width": draw.normal(48),
    "three": i64(3),
    "one": np.int64(1),
}
SENSITIVE = {
    "comparison": "y = Greater(c, zero)",
    "comparison-further-on": "r = Relu(c) d = Conv(r, w) p = MaxPool<kernel_shape=[2,2]>(d) y = Equal(p, zero)",
    "floor": "y = Floor(c)",
    "ceiling": "y = Ceil(c)",
    "sign": "y = Sign(c)",
    "threshold": "y = ThresholdedRelu<alpha=4.0>(c)",
    "integer": "y = Cast<to=2>(c)",
    "flag": "y = Cast<to=9>(c)",
    "first-maximum": "y = ArgMax<axis=3>(c)",
    "ranking": "v, y = TopK(c, three)",
    "positions": "y = NonZero(c)",
    "root": "y = Sqrt(c)",
    "ratio": "d = Add(c, tiny) y = Reciprocal(d)",
    "later-segment": "n = NonZero(x) s = Shape(n) k = Gather(s, one) f = Cast<to=1>(k) m = Mul(c, f) y = Greater(m, zero)",
}
SMOOTH = {
    "clipped": "r = Relu(c) p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(r) y = Clip(p, zero)",
    "leaky": "l = LeakyRelu(c) p = PRelu(l, slopes) e = Elu(p) s = Selu(e) y = Celu(s)",
    "gated": "g = Gelu(c) m = Mish(g) y = HardSwish(m)",
    "normalised": "i = InstanceNormalization(c, scales, scales) g = GroupNormalization<num_groups=8>(i, scales, scales) y = LayerNormalization(g, width)",
    "shares": "y = Softmax(c)",
    "logarithms-of-shares": "y = LogSoftmax(c)",
    "beside-a-comparison": "g = Greater(x, zero) y = Where(g, c, zero)",
}


def save(tail, channels, side, folder):
    mask = np.zeros((1, channels, side, side), np.float32)
    mask[:, :, :5, :3] = 1
    weights = WEIGHTS | {"w": np.ones((channels, channels, 3, 3), np.float32)}
    Case(f"c = Conv<pads=[1,1,1,1]>(x, w) {tail}", {"x": mask}, weights=weights).save(folder)


@pytest.mark.parametrize("name", SENSITIVE)
def test_exact_results_stay_exact(name, tmp_path):
    save(SENSITIVE[name], 4, 12, tmp_path)
    assert "1 passed, 0 failed" in kiln("test", "--backend", "gpu", "--low-thresholds", tmp_path)


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_layers_keep_winograds_method(name, tmp_path):
    save(SMOOTH[name], 128, 48, tmp_path)
    kernels = json.loads(kiln("inspect", tmp_path / "model.onnx", "--json"))["kernels"]
    assert [kernel["kind"] for kernel in kernels[:3]] == ["elementwise", "elementwise", "gemm"]
