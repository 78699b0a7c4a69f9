"""Between NumPy's arrays and Kiln's tensors."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from kiln_onnx import _core

# NumPy takes a byte for each element of these, and ONNX packs them.
PACKED = {TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT4E2M1, TensorProto.INT2, TensorProto.UINT2}


def tensor_of(array: NDArray[Any]) -> _core.Tensor:
    if array.dtype.kind in "OSTU":
        strings = [item.decode() if isinstance(item, bytes) else item for item in array.ravel().tolist()]
        if not all(isinstance(item, str) for item in strings):
            raise ValueError("expected numbers or strings, got an array of other objects")
        return _core.Tensor.from_strings(array.shape, strings)
    if array.dtype.kind == "c":
        raise ValueError(f"expected real numbers, got {array.dtype}")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    if element_type in PACKED:
        data = np.frombuffer(numpy_helper.from_array(array).raw_data, np.uint8)
    else:
        data = array.ravel().view(np.uint8)
    return _core.Tensor.from_bytes(element_type, array.shape, data)


def array_of(tensor: _core.Tensor) -> NDArray[Any]:
    """A copy, which the caller may change."""
    if tensor.element_type == TensorProto.STRING:
        return np.array(tensor.strings(), object).reshape(tensor.shape)
    if tensor.element_type in PACKED:
        proto = TensorProto(data_type=tensor.element_type, dims=tensor.shape, raw_data=tensor.data().tobytes())
        return numpy_helper.to_array(proto)
    return tensor.data().copy().view(helper.tensor_dtype_to_np_dtype(tensor.element_type)).reshape(tensor.shape)


def tensors_of(feed: Mapping[str, ArrayLike], declared: Iterable[_core.ValueInfo]) -> dict[str, _core.Tensor]:
    """As in onnxruntime, an array must have its input's type, and a list or a number is converted to that."""
    types = {value.name: value.element_type for value in declared}
    tensors = {}
    for name, value in feed.items():
        converts = (
            types.get(name) and isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic)
        )
        try:
            tensors[name] = tensor_of(
                np.asarray(value, helper.tensor_dtype_to_np_dtype(types[name]) if converts else None)
            )
        except (OverflowError, TypeError, ValueError) as error:
            raise _core.Error(f"input {name!r}: {error}") from error
    return tensors
