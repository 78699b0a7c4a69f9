"""Runs ONNX models on any GPU through WebGPU, behind the API of onnxruntime: `import kiln_onnx as ort`."""

from importlib.metadata import version

from kiln_onnx._core import Conversation, Error, Profile, Report, Token, Verification
from kiln_onnx._decoder import Decoder
from kiln_onnx._metadata import ModelMetadata, NodeArg
from kiln_onnx._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from kiln_onnx._providers import FallbackWarning, get_all_providers, get_available_providers, get_device
from kiln_onnx._session import InferenceSession

__version__ = version("kiln-onnx")
__all__ = [
    "Conversation",
    "Decoder",
    "Error",
    "ExecutionMode",
    "FallbackWarning",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "Profile",
    "Report",
    "RunOptions",
    "SessionOptions",
    "Token",
    "Verification",
    "__version__",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
