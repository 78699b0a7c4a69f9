import os
from collections.abc import Mapping
from typing import Literal

from numpy.typing import ArrayLike

from kiln_onnx import _core
from kiln_onnx._arrays import tensors_of
from kiln_onnx._metadata import NodeArg, node_arg
from kiln_onnx._options import SessionOptions, core_options
from kiln_onnx._providers import Providers, wants_gpu, warn_of_fallbacks


class Decoder:
    """A language model, whose inputs and caches Kiln fills itself."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        *,
        encoder: str | os.PathLike[str] | None = None,
        embeddings: str | os.PathLike[str] | None = None,
        context_length: int | None = None,
        kv_cache: Literal["model", "int8"] = "model",
    ) -> None:
        """`encoder` is the model that it attends to, as in Whisper. `embeddings` is the one that makes its inputs."""
        if kv_cache not in ("model", "int8"):
            raise ValueError(f"kv_cache: expected 'model' or 'int8', got {kv_cache!r}")
        options = core_options(sess_options or SessionOptions(), wants_gpu(providers), falls_back=True)
        self._core = _core.Decoder.from_file(path, options, encoder, embeddings, context_length, kv_cache == "int8")
        warn_of_fallbacks(self._core.session)

    @property
    def context_length(self) -> int | None:
        """The most tokens in a conversation, if there is a limit."""
        return self._core.context_length

    def get_inputs(self) -> list[NodeArg]:
        """What a conversation may be given, such as the encoder's inputs."""
        return [node_arg(value) for value in self._core.inputs]

    def conversation(self, inputs: Mapping[str, ArrayLike] | None = None) -> _core.Conversation:
        return self._core.conversation(tensors_of(inputs or {}, self._core.inputs))

    def report(self, *, sources: bool = False) -> _core.Report:
        return self._core.session.report(sources)
