#include "npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <filesystem>

#include "../terminal.h"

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
  throw Error("expected an array of bools, integers, floats or strings, got the type " +
              std::string(quoted.substr(0, 20)));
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

/// The letters of each string, if `description` starts like '<U5'.
std::optional<size_t> parse_string_length(std::string_view description) {
  size_t length = 0;
  if (description.size() < 3 || description[2] != 'U') return std::nullopt;
  std::from_chars(description.data() + 3, description.data() + description.size(), length);
  if (length == 0 || length > INT32_MAX) throw Error("the type in the .npy header is malformed");
  return length;
}

/// The standard library converts between UTF-8 and UTF-32 only by way of a path.
template <class Action>
auto recoded(const Action& action) {
  try {
    return action();
  } catch (const std::system_error&) {
    throw Error("a string is no valid Unicode");
  }
}

/// NumPy's strings are UTF-32, padded with zeros.
std::vector<std::string> decode_strings(std::span<const std::byte> data, size_t length) {
  std::vector<std::string> strings;
  for (; data.size() / 4 >= length; data = data.subspan(4 * length)) {
    std::u32string letters(length, 0);
    std::memcpy(letters.data(), data.data(), 4 * length);
    letters.erase(letters.find_last_not_of(U'\0') + 1);
    if (std::ranges::any_of(letters, [](char32_t letter) { return letter >= 0xd800 && letter < 0xe000; }))
      throw Error("a string has a surrogate, which UTF-8 cannot hold");
    strings.push_back(recoded([&] { return std::filesystem::path(letters).string(); }));
  }
  return strings;
}

/// The type's code, and the data.
std::pair<std::string, std::string> encode_strings(const std::vector<std::string>& strings) {
  std::vector<std::u32string> all;
  size_t length = 1;
  for (const std::string& string : strings)
    length =
        std::max(length, all.emplace_back(recoded([&] { return std::filesystem::path(string).u32string(); })).size());
  std::string data;
  for (std::u32string& letters : all) {
    letters.resize(length);
    data.append(reinterpret_cast<const char*>(letters.data()), 4 * length);
  }
  return {'U' + std::to_string(length), data};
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

std::pair<std::string, std::string> encode_numbers(const Tensor& tensor) {
  const Tensor array = widened(tensor);
  const auto* const type =
      std::find_if(kTypes.begin(), kTypes.end(), [&](const TypeCode& entry) { return entry.dtype == array.dtype(); });
  if (type == kTypes.end()) throw Error("NumPy has no type for " + type_text(tensor));
  return {std::string(type->code), {reinterpret_cast<const char*>(array.data().data()), array.data().size()}};
}

}  // namespace

Tensor decode_npy(std::string_view file) {
  const std::string_view header = take_header(file);
  const std::string_view description = value_of(header, "descr");
  const std::optional<size_t> length = parse_string_length(description);
  const DType dtype = length ? DType::Uint32 : parse_type(description);
  const auto width = static_cast<size_t>(bits_of(dtype) / 8);
  const auto bytes = std::as_bytes(std::span(file));
  std::vector<std::byte> data(bytes.begin(), bytes.end());
  if (description[1] == '>') {
    for (size_t i = 0; i + width <= data.size(); i += width) std::reverse(&data[i], &data[i] + width);
  }
  const std::vector<int64_t> shape = parse_shape(value_of(header, "shape"));
  const bool is_column_major = value_of(header, "fortran_order").starts_with("True");
  if (length) {
    Tensor tensor = Tensor::from_strings(shape, decode_strings(data, *length));
    if (!is_column_major) return tensor;
    data.resize(tensor.strings().size() * 4 * *length);
    return Tensor::from_strings(shape, decode_strings(to_row_major(data, shape, 4 * *length), *length));
  }
  Tensor tensor(dtype, shape, std::move(data));
  if (!is_column_major) return tensor;
  return {dtype, tensor.shape(), to_row_major(tensor.data(), tensor.shape(), width)};
}

std::string encode_npy(const Tensor& tensor) {
  const auto [code, data] = tensor.dtype() == DType::String ? encode_strings(tensor.strings()) : encode_numbers(tensor);
  std::string header = "{'descr': '<" + code + "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : tensor.shape()) header += std::to_string(size) + ',';
  header += ")}";
  std::string file = std::string(kMagic) + std::string{1, 0};
  constexpr size_t kAlignment = 64;
  while ((file.size() + 2 + header.size() + 1) % kAlignment != 0) header += ' ';
  header += '\n';
  file += {static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  file += header;
  file += data;
  return file;
}

}  // namespace kiln::cli
