"""Long Fourier transforms, which run in stages, against numpy's in float64."""

import numpy as np
import pytest
from casekit import SLOW_ON_GPU, Case, Draw, check_cases, kiln_test
from onnx_cases import write_data

draw = Draw()


def as_parts(values, dtype):
    return (np.stack([values.real, values.imag], -1) if np.iscomplexobj(values) else values[..., None]).astype(dtype)


def dft(*shapes, axis=1, length=None, inverse=0, onesided=0, dtype=np.float32):
    def oracle(_, runs):
        results = []
        for run in runs:
            x = run["x"].astype(np.float64)
            signal = x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]
            transform = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]][inverse][onesided]
            results.append([as_parts(transform(signal, length, axis), run["x"].dtype)])
        return results

    given = "n" if length else '""'
    # Results of about 1.
    scale = (length or shapes[0][axis]) ** (0.5 if inverse else -0.5)
    return Case(
        f"y = DFT<inverse={inverse}, onesided={onesided}>(x, {given}, a)",
        *({"x": (draw.normal(*shape) * scale).astype(dtype)} for shape in shapes),
        weights={"a": np.int64(axis)} | ({"n": np.int64(length)} if length else {}),
        oracle=oracle,
    )


def stft(*shapes):
    def oracle(_, runs):
        frames = [np.lib.stride_tricks.sliding_window_view(run["x"][..., 0], 640, axis=1)[:, ::160] for run in runs]
        return [[as_parts(np.fft.rfft(some * np.hanning(641)[:-1]), np.float32)] for some in frames]

    return Case(
        "w = HannWindow(n) y = STFT(x, hop, w)",
        *({"x": draw.normal(*shape)} for shape in shapes),
        weights={"n": np.int64(640), "hop": np.int64(160)},
        oracle=oracle,
    )


CASES = {
    "padded-on-an-inner-axis": dft((2, 700, 3, 2), length=945),
    "cut-and-one-sided": dft((3, 2, 900, 1), axis=2, length=625, onesided=1),
    "inverse": dft((2, 1024, 2), length=1024, inverse=1),
    "inverse-to-real": dft((2, 501, 2), length=1000, inverse=1, onesided=1),
    "prime-inverse-to-real": dft((1, 516, 2), length=1031, inverse=1, onesided=1),
    "float16": dft((2, 768, 1), length=768, dtype=np.float16),
    "float64": dft((1, 600, 2), length=600, dtype=np.float64),
    "lengths": dft((2, 1100, 2), (2, 1031, 2), (2, 2048, 2), (2, 2049, 2), (2, 50, 2)),
    "frames": stft((2, 1500, 1), (2, 2000, 1), (2, 640, 1)),
    "too-long": Case(
        "y = DFT(x, n)", {"x": draw.normal(1, 4, 1)}, weights={"n": np.int64(2**28)}, error="at most 134217728, got"
    ),
}

# Each stage is a shader, which a software adapter takes long to compile, so a GPU runs only the last test.
test_case = check_cases(CASES, ["reference", "cpu"])


@pytest.mark.parametrize("backend", SLOW_ON_GPU[1:])
def test_long_transforms_keep_six_digits(backend, tmp_path):
    cases = {"smooth": dft((1, 3**10, 1), onesided=1), "prime": dft((1, 65537, 1), (1, 50021, 1), onesided=1)}
    for name, case in cases.items():
        case.save(tmp_path / name)
        write_data(tmp_path / name, [run.values() for run in case.runs], case.results(), 0, 5e-6)
    outcomes = kiln_test([tmp_path], backend)
    assert [outcome.verdict for outcome in outcomes.values()] == ["ok", "ok"], outcomes
