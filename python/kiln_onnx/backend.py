"""Kiln behind ONNX's backend interface, as for `onnx.backend.test.BackendTest(kiln_onnx.backend)`."""

from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep

from kiln_onnx._providers import CPU, GPU, find_adapter
from kiln_onnx._session import InferenceSession

# ONNX has one name for a GPU.
PROVIDERS = {"CPU": CPU, "CUDA": GPU}


class KilnBackendRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is one array, a list in the model's order, or a dictionary."""
        if not isinstance(inputs, dict):
            arrays = [inputs] if isinstance(inputs, np.ndarray) else inputs
            inputs = {value.name: array for value, array in zip(self.session.get_inputs(), arrays, strict=True)}
        return tuple(self.session.run(None, inputs))


class KilnBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU" or (device == "CUDA" and find_adapter() is not None)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> KilnBackendRep:
        if not cls.supports_device(device):
            raise ValueError(f"device: expected 'CPU', or 'CUDA' where there is a GPU of any make, got {device!r}")
        session = InferenceSession(model.SerializeToString(), providers=[PROVIDERS[device]], enable_fallback=False)
        return KilnBackendRep(session)


is_compatible = KilnBackend.is_compatible
prepare = KilnBackend.prepare
run_model = run = KilnBackend.run_model
supports_device = KilnBackend.supports_device
