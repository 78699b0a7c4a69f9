"""What a model says of itself, as onnxruntime gives it."""

from dataclasses import dataclass

import onnx

from kiln_onnx import _core


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A dynamic size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def type_name(element_type: int) -> str:
    return str(onnx.TensorProto.DataType.Name(element_type)).lower()


def node_arg(value: _core.ValueInfo) -> NodeArg:
    shape = [dimension.name or None if dimension.size is None else dimension.size for dimension in value.shape or []]
    return NodeArg(value.name, f"tensor({type_name(value.element_type)})", shape)


def metadata_of(model: onnx.ModelProto) -> ModelMetadata:
    return ModelMetadata(
        producer_name=model.producer_name,
        graph_name=model.graph.name,
        domain=model.domain,
        description=model.doc_string,
        graph_description=model.graph.doc_string,
        version=model.model_version,
        custom_metadata_map={entry.key: entry.value for entry in model.metadata_props},
    )
