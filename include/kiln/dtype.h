#pragma once

#include <cstdint>
#include <string_view>

namespace kiln {

/// Element types, numbered as in ONNX. Types of fewer than 8 bits are packed, low bits first.
enum class DType : std::uint8_t {
  Float32 = 1,
  Uint8 = 2,
  Int8 = 3,
  Uint16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,  // a run holds each as its 32-bit code in a vocabulary
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  Uint32 = 12,
  Uint64 = 13,
  Bfloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  Uint4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  Uint2 = 25,
  Int2 = 26,
  Float6E2M3 = 27,  // in memory, these two take the low bits of a byte each
  Float6E3M2 = 28,
};

/// The type's name in lower case, such as "float32".
std::string_view name_of(DType dtype);

/// The bits that one element takes; a bool takes 8.
int bits_of(DType dtype);

}  // namespace kiln
