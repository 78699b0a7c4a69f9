#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace kiln {
namespace {

enum class Family : uint8_t { None, Bool, String, Signed, Unsigned, Float, Minifloat };

struct Traits {
  std::string_view name;
  int bits = 0;
  Family family = Family::None;
};

// Indexed by ONNX's code. The gaps are complex numbers.
constexpr std::array<Traits, 29> kTraits{{
    {},
    {"float32", 32, Family::Float},
    {"uint8", 8, Family::Unsigned},
    {"int8", 8, Family::Signed},
    {"uint16", 16, Family::Unsigned},
    {"int16", 16, Family::Signed},
    {"int32", 32, Family::Signed},
    {"int64", 64, Family::Signed},
    {"string", 32, Family::String},
    {"bool", 8, Family::Bool},
    {"float16", 16, Family::Float},
    {"float64", 64, Family::Float},
    {"uint32", 32, Family::Unsigned},
    {"uint64", 64, Family::Unsigned},
    {},
    {},
    {"bfloat16", 16, Family::Float},
    {"float8e4m3fn", 8, Family::Minifloat},
    {"float8e4m3fnuz", 8, Family::Minifloat},
    {"float8e5m2", 8, Family::Minifloat},
    {"float8e5m2fnuz", 8, Family::Minifloat},
    {"uint4", 4, Family::Unsigned},
    {"int4", 4, Family::Signed},
    {"float4e2m1", 4, Family::Minifloat},
    {"float8e8m0", 8, Family::Minifloat},
    {"uint2", 2, Family::Unsigned},
    {"int2", 2, Family::Signed},
    {"float6e2m3", 8, Family::Minifloat},
    {"float6e3m2", 8, Family::Minifloat},
}};

const Traits& traits_of(DType dtype) { return kTraits.at(static_cast<size_t>(dtype)); }

uint64_t read_bits(int bits, const std::byte* data, int64_t position) {
  uint64_t raw = 0;
  if (bits >= 8) {
    std::memcpy(&raw, data + position * (bits / 8), bits / 8);
    return raw;
  }
  raw = std::to_integer<uint64_t>(data[position * bits / 8]);
  return (raw >> (position * bits % 8)) & ((1U << bits) - 1);
}

void write_bits(int bits, std::byte* data, int64_t position, uint64_t raw) {
  if (bits >= 8) {
    std::memcpy(data + position * (bits / 8), &raw, bits / 8);
    return;
  }
  const auto shift = position * bits % 8;
  const auto mask = static_cast<std::byte>(((1U << bits) - 1) << shift);
  std::byte& target = data[position * bits / 8];
  target = (target & ~mask) | (static_cast<std::byte>(raw << shift) & mask);
}

}  // namespace

std::string_view name_of(DType dtype) { return traits_of(dtype).name; }
int bits_of(DType dtype) { return traits_of(dtype).bits; }

std::optional<DType> dtype_from_onnx(int64_t code) {
  if (code < 0 || code >= std::ssize(kTraits) || kTraits[code].family == Family::None) return std::nullopt;
  return static_cast<DType>(code);
}

bool is_float(DType dtype) { return traits_of(dtype).family == Family::Float; }
bool is_minifloat(DType dtype) { return traits_of(dtype).family == Family::Minifloat; }
bool is_signed_integer(DType dtype) { return traits_of(dtype).family == Family::Signed; }
bool is_integer(DType dtype) { return is_signed_integer(dtype) || traits_of(dtype).family == Family::Unsigned; }

int64_t byte_size(DType dtype, int64_t count) { return (count * bits_of(dtype) + 7) / 8; }

uint16_t to_float16_bits(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = std::max(std::ilogb(magnitude), -14);
  // A mantissa that rounds up to 2048 carries into the exponent, as it should.
  const auto mantissa = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + mantissa);
}

uint16_t to_bfloat16_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

float from_float16_bits(uint16_t bits) {
  const uint32_t rest = bits & 0x7fffU;
  const float magnitude =
      rest >= 0x7c00 ? std::bit_cast<float>((rest << 13) | 0x7f800000U) : std::bit_cast<float>(rest << 13) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

float from_bfloat16_bits(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

Scalar read_element(DType dtype, const std::byte* data, int64_t position) {
  const int bits = bits_of(dtype);
  const uint64_t raw = read_bits(bits, data, position);
  switch (dtype) {
    case DType::Float32: return {.real = std::bit_cast<float>(static_cast<uint32_t>(raw))};
    case DType::Float64: return {.real = std::bit_cast<double>(raw)};
    case DType::Float16: return {.real = from_float16_bits(raw)};
    case DType::Bfloat16: return {.real = from_bfloat16_bits(raw)};
    case DType::Bool: return {.integer = raw != 0 ? 1 : 0};
    default: break;
  }
  const int unused = is_signed_integer(dtype) ? 64 - bits : 0;
  return {.integer = static_cast<int64_t>(raw << unused) >> unused};
}

void write_element(DType dtype, std::byte* data, int64_t position, Scalar value) {
  const auto raw = [&]() -> uint64_t {
    switch (dtype) {
      case DType::Float32: return std::bit_cast<uint32_t>(static_cast<float>(value.real));
      case DType::Float16: return to_float16_bits(value.real);
      case DType::Bfloat16: return to_bfloat16_bits(static_cast<float>(value.real));
      default: return std::bit_cast<uint64_t>(value);
    }
  }();
  write_bits(bits_of(dtype), data, position, raw);
}

}  // namespace kiln
