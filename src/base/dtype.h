#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kiln/dtype.h"

namespace kiln {

std::optional<DType> dtype_from_onnx(int64_t code);

/// Float16, bfloat16, float32 and float64: the types with arithmetic.
bool is_float(DType dtype);
/// Float8, float6 and float4, which only casts and quantisation interpret. Everything else moves their raw bits.
bool is_minifloat(DType dtype);
/// Files pack these in six bits. In memory each takes a byte.
inline bool is_float6(DType dtype) { return dtype == DType::Float6E2M3 || dtype == DType::Float6E3M2; }
bool is_integer(DType dtype);
bool is_signed_integer(DType dtype);

int64_t byte_size(DType dtype, int64_t count);

/// Both round to the nearest value, ties to even.
uint16_t to_float16_bits(double value);
uint16_t to_bfloat16_bits(float value);
float from_float16_bits(uint16_t bits);
float from_bfloat16_bits(uint16_t bits);

/// One element: `real` for the types of is_float, else `integer` (a uint64 keeps its bits).
union Scalar {
  int64_t integer;
  double real;
};

Scalar read_element(DType dtype, const std::byte* data, int64_t position);
void write_element(DType dtype, std::byte* data, int64_t position, Scalar value);

}  // namespace kiln
