"""Makes the precisions that transformers.js offers, with ONNX Runtime's quantisers."""

from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel


def convert(source: Path, target: Path, precision: str) -> None:
    if precision in ("int8", "uint8"):
        weight_type = QuantType.QInt8 if precision == "int8" else QuantType.QUInt8
        quantize_dynamic(source, target, weight_type=weight_type, per_channel=True, reduce_range=True)
        return
    model = onnx.load(source)
    if precision in ("q4", "q4f16", "bnb4"):
        quantizer = (
            MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, block_size=64)
            if precision == "bnb4"
            else MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
        )
        quantizer.process()
        model = quantizer.model.model
    if precision in ("fp16", "q4f16"):
        model = convert_float_to_float16(model, keep_io_types=True)
    OnnxModel(model).topological_sort()
    onnx.save(model, target)
