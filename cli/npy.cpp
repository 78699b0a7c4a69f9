#include "npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "terminal.h"

namespace kiln::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr std::array<TypeCode, 12> kTypes{{
    {"b1", DType::Bool},
    {"i1", DType::Int8},
    {"u1", DType::Uint8},
    {"i2", DType::Int16},
    {"u2", DType::Uint16},
    {"i4", DType::Int32},
    {"u4", DType::Uint32},
    {"i8", DType::Int64},
    {"u8", DType::Uint64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
}};

std::string_view take(std::string_view& file, size_t count) {
  if (file.size() < count) throw Error("the .npy file is cut short");
  const std::string_view taken = file.substr(0, count);
  file.remove_prefix(count);
  return taken;
}

/// Takes what comes before the data, and returns its Python dictionary.
std::string_view take_header(std::string_view& file) {
  if (!file.starts_with(kMagic)) throw Error("it does not start as a .npy file does");
  const char version = take(file, kMagic.size() + 2)[kMagic.size()];
  if (version < 1 || version > 3) throw Error("expected .npy version 1 to 3, got " + std::to_string(version));
  uint32_t length = 0;
  const std::string_view field = take(file, version == 1 ? 2 : 4);
  std::memcpy(&length, field.data(), field.size());
  return take(file, length);
}

/// The header from where the key's value starts.
std::string_view value_of(std::string_view header, const std::string& key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) throw Error("the .npy header has no " + key);
  return header.substr(start);
}

/// `description` starts like '<f4'.
DType parse_type(std::string_view description) {
  const std::string_view quoted = description.substr(1, description.find(description.front(), 1) - 1);
  for (const auto& [code, dtype] : kTypes) {
    if (quoted.size() == 3 && quoted.substr(1) == code) return dtype;
  }
  throw Error("expected an array of bools, integers or floats, got the type " + std::string(quoted.substr(0, 20)));
}

std::vector<int64_t> parse_shape(std::string_view tuple) {
  std::vector<int64_t> shape;
  while (true) {
    tuple.remove_prefix(std::min(tuple.find_first_not_of("(, L"), tuple.size()));
    if (tuple.starts_with(')')) return shape;
    const auto [end, error] = std::from_chars(tuple.data(), tuple.data() + tuple.size(), shape.emplace_back());
    if (error != std::errc()) throw Error("the shape in the .npy header is malformed");
    tuple.remove_prefix(static_cast<size_t>(end - tuple.data()));
  }
}

std::vector<std::byte> to_row_major(std::span<const std::byte> column_major, const std::vector<int64_t>& shape,
                                    size_t width) {
  std::vector<std::byte> result(column_major.size());
  for (size_t from = 0; from * width < result.size(); ++from) {
    size_t to = 0;
    size_t rest = from;
    for (const int64_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::copy_n(&column_major[from * width], width, &result[to * width]);
  }
  return result;
}

template <class Element>
Tensor converted(const Tensor& tensor, DType dtype) {
  const std::vector<double> values = tensor.to_doubles();
  const std::vector<Element> elements(values.begin(), values.end());
  return {dtype, tensor.shape(), std::as_bytes(std::span(elements))};
}

Tensor widened(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::Bfloat16: return converted<float>(tensor, DType::Float32);
    case DType::Int4:
    case DType::Int2: return converted<int8_t>(tensor, DType::Int8);
    case DType::Uint4:
    case DType::Uint2: return converted<uint8_t>(tensor, DType::Uint8);
    default: return tensor;
  }
}

}  // namespace

Tensor decode_npy(std::string_view file) {
  const std::string_view header = take_header(file);
  const std::string_view description = value_of(header, "descr");
  const DType dtype = parse_type(description);
  const auto width = static_cast<size_t>(bits_of(dtype) / 8);
  const auto bytes = std::as_bytes(std::span(file));
  std::vector<std::byte> data(bytes.begin(), bytes.end());
  if (description[1] == '>') {
    for (size_t i = 0; i + width <= data.size(); i += width) std::reverse(&data[i], &data[i] + width);
  }
  Tensor tensor(dtype, parse_shape(value_of(header, "shape")), std::move(data));
  if (!value_of(header, "fortran_order").starts_with("True")) return tensor;
  return {dtype, tensor.shape(), to_row_major(tensor.data(), tensor.shape(), width)};
}

std::string encode_npy(const Tensor& tensor) {
  const Tensor array = widened(tensor);
  const auto* const type =
      std::find_if(kTypes.begin(), kTypes.end(), [&](const TypeCode& entry) { return entry.dtype == array.dtype(); });
  if (type == kTypes.end()) throw Error("NumPy has no type for " + type_text(tensor));

  std::string header = "{'descr': '<" + std::string(type->code) + "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : array.shape()) header += std::to_string(size) + ',';
  header += ")}";
  std::string file = std::string(kMagic) + std::string{1, 0};
  constexpr size_t kAlignment = 64;
  while ((file.size() + 2 + header.size() + 1) % kAlignment != 0) header += ' ';
  header += '\n';
  file += {static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  file += header;
  file.append(reinterpret_cast<const char*>(array.data().data()), array.data().size());
  return file;
}

}  // namespace kiln::cli
