import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike

from kiln_onnx import _core
from kiln_onnx._arrays import array_of, tensors_of
from kiln_onnx._metadata import ModelMetadata, NodeArg, metadata_of, node_arg, type_name
from kiln_onnx._options import RunOptions, SessionOptions, core_options
from kiln_onnx._providers import CPU, GPU, Providers, wants_gpu, warn_of_fallbacks

Feed: TypeAlias = Mapping[str, ArrayLike]


class InferenceSession:
    """A loaded model, with the methods of onnxruntime's class. Any thread may use it."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        enable_fallback: bool = True,
        **ignored: Any,
    ) -> None:
        """Takes the GPU unless `providers` starts with the CPU's, and warns where the CPU has to stand in."""
        self._model = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes).absolute()
        self._options = sess_options or SessionOptions()
        self._falls_back = bool(enable_fallback)
        self._latest_feed: Feed | None = None
        self._load(wants_gpu(providers))

    def _load(self, on_gpu: bool) -> None:
        options = core_options(self._options, on_gpu, self._falls_back)
        if isinstance(self._model, bytes):
            self._core = _core.Session.from_bytes(np.frombuffer(self._model, np.uint8), options)
        else:
            self._core = _core.Session.from_file(self._model, options)
        self._inputs = [*self._core.inputs, *self._core.overridable]
        self._outputs = {output.name: output for output in self._core.outputs}
        self._on_gpu = on_gpu
        self._notice_fallback()

    def _notice_fallback(self) -> None:
        if self._on_gpu and not self._core.is_on_gpu():
            self._on_gpu = False
            warn_of_fallbacks(self._core)

    @cached_property
    def _proto(self) -> onnx.ModelProto:
        """Without its weights."""
        model = onnx.load_from_string(self._model if isinstance(self._model, bytes) else self._model.read_bytes())
        graph = onnx.GraphProto(name=model.graph.name, doc_string=model.graph.doc_string, output=model.graph.output)
        model.ClearField("graph")
        outline = onnx.ModelProto(graph=graph)
        outline.MergeFrom(model)
        return outline

    def _key_type(self, name: str) -> int:
        """Of the maps that a ZipMap gives."""
        declared = next(output for output in self._proto.graph.output if output.name == name)
        return int(declared.type.sequence_type.elem_type.map_type.key_type)

    def _result(self, name: str, tensor: _core.Tensor) -> Any:
        array, keys = array_of(tensor), self._outputs[name].keys
        if not keys:
            return array
        labels = [int(key) for key in keys] if self._key_type(name) == onnx.TensorProto.INT64 else keys
        return [dict(zip(labels, row)) for row in array.reshape(-1, len(keys)).tolist()]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feed, run_options: RunOptions | None = None
    ) -> list[Any]:
        """Gives the named outputs, or all, as arrays. What only the others need is not computed."""
        if run_options and run_options.terminate:
            raise _core.Error("the run was aborted")
        names = list(output_names or self._outputs)
        is_aborted = (lambda: run_options.terminate) if run_options else None
        results = self._core.run(tensors_of(input_feed, self._inputs), names, is_aborted)
        self._notice_fallback()
        if self._options.enable_profiling:
            self._latest_feed = dict(input_feed)
        return [self._result(name, results[name]) for name in names]

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(value) for value in self._core.inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [node_arg(value) for value in self._core.overridable]

    def get_outputs(self) -> list[NodeArg]:
        return [
            NodeArg(value.name, f"seq(map({type_name(self._key_type(value.name))},tensor(float)))", [])
            if value.keys
            else node_arg(value)
            for value in self._core.infer_outputs()
        ]

    def get_modelmeta(self) -> ModelMetadata:
        return metadata_of(self._proto)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        """The first is the one that runs the model."""
        return [GPU, CPU] if self._on_gpu else [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Loads the model again."""
        self._load(wants_gpu(providers))

    def end_profiling(self) -> str:
        """Profiles the latest run's inputs, and gives the name of the file with the trace; "" if there is none."""
        if self._latest_feed is None:
            return ""
        path = Path(f"{self._options.profile_file_prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S}.json")
        path.write_text(self.profile(self._latest_feed).to_trace(), encoding="utf-8")
        self._latest_feed = None
        return str(path)

    def report(self, *, sources: bool = False) -> _core.Report:
        """What ran the latest run, and with which kernels. With `sources`, it has the plan and the shaders."""
        return self._core.report(sources)

    def verify(
        self,
        *frames: Feed,
        state: Mapping[str, str] | None = None,
        seed: int = 0,
        runs: int | None = None,
        tolerance: float | None = None,
    ) -> _core.Verification:
        """Compares runs with the CPU's, and names the node where they differ.

        Each frame has the inputs of a run; those left out are made up. `state` feeds outputs back to inputs.
        """
        return self._core.verify(_core.Trial(self._frames(frames), state or {}, seed, runs, tolerance))

    def profile(
        self, *frames: Feed, state: Mapping[str, str] | None = None, seed: int = 0, runs: int | None = None
    ) -> _core.Profile:
        """Times each kernel, on inputs as for `verify`. It prints as a table, and shows as a chart in a notebook."""
        return self._core.profile(_core.Trial(self._frames(frames), state or {}, seed, runs, None))

    def _frames(self, frames: Sequence[Feed]) -> list[dict[str, _core.Tensor]]:
        return [tensors_of(frame, self._inputs) for frame in frames]
