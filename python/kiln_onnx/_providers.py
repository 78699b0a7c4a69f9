"""From onnxruntime's execution providers to Kiln's two back ends."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from kiln_onnx import _core

GPU = "WebGpuExecutionProvider"
CPU = "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]


class FallbackWarning(UserWarning):
    """A session that could have had a GPU runs on the CPU back end."""


# Held, so that it stays open from one session to the next.
open_gpu = cache(_core.open_gpu)


def find_adapter() -> _core.AdapterInfo | None:
    device = open_gpu()
    return device.adapter if device else None


def has_gpu() -> bool:
    adapter = find_adapter()
    return adapter is not None and not adapter.software


def get_all_providers() -> list[str]:
    return [GPU, CPU]


def get_available_providers() -> list[str]:
    """A software adapter is left out, since the CPU back end is far faster."""
    return [GPU, CPU] if has_gpu() else [CPU]


def get_device() -> str:
    return "GPU" if has_gpu() else "CPU"


def wants_gpu(providers: Providers | None) -> bool:
    """Any provider but the CPU's, such as CUDA's, stands for the GPU. Only Kiln's own takes a software adapter."""
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers or []]
    if not all(name.endswith("ExecutionProvider") for name in names):
        raise ValueError(f"providers: expected a list of names such as {GPU!r} and {CPU!r}, got {providers!r}")
    if names[:1] == [CPU]:
        return False
    adapter = find_adapter()
    if adapter and (not adapter.software or GPU in names):
        return True
    found = f"only a software adapter, {adapter.name}, was found" if adapter else "no GPU was found"
    warnings.warn(f"Kiln uses its CPU back end: {found}", FallbackWarning, stacklevel=3)
    return False


def warn_of_fallbacks(session: _core.Session) -> None:
    for fallback in session.report(sources=False).fallbacks:
        warnings.warn(f"Kiln uses its CPU back end: {fallback.reason!r}", FallbackWarning, stacklevel=3)
