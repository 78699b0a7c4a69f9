"""onnxruntime's options, and Kiln's own beside them."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from kiln_onnx import _core


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    """The most threads for the CPU back end. With 0, one for each core."""
    enable_profiling: bool = False
    """Keeps the latest run's inputs, for `InferenceSession.end_profiling`."""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    """Turns `tune` off."""

    dimensions: dict[str, int] = field(default_factory=dict)
    """Sizes for named dynamic dimensions."""
    default_limits: bool = False
    """Works within WebGPU's default limits and without optional features, as the weakest device would."""
    device_profile: str = ""
    """The family of GPUs to compile for, such as "adreno". By default, the adapter's own."""
    precision: Literal["model", "float16"] = "model"
    """With "float16", products on a GPU may round their float32 factors to that."""
    seed: int | None = None
    """Makes the model's random numbers repeatable."""
    tune: bool = True
    """Uses and adds to the faster schedules that tuning has found on this GPU."""

    # These steer parts of onnxruntime that Kiln does not have, and change nothing.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.dimensions[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions:
    terminate: bool = False
    """Set from another thread, it ends the runs that have these options in an error."""

    # These change nothing.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


def set_default_logger_severity(severity: int) -> None:
    """Changes nothing: Kiln keeps no log, and warns through Python's `warnings`."""


def core_options(options: SessionOptions, on_gpu: bool, falls_back: bool) -> _core.Options:
    if options.precision not in ("model", "float16"):
        raise ValueError(f"precision: expected 'model' or 'float16', got {options.precision!r}")
    return _core.Options(
        on_gpu=on_gpu,
        falls_back=falls_back,
        default_limits=options.default_limits,
        dimensions=options.dimensions,
        threads=options.intra_op_num_threads,
        seed=options.seed,
        device_profile=options.device_profile,
        tune=options.tune and not options.use_deterministic_compute,
        rounds_to_float16=options.precision == "float16",
    )
